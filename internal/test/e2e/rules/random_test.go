package rules_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// dice makes routes, rules and requests from so few words that they often meet.
type dice struct {
	*rand.Rand
	// intricate adds rewrites, and routes whose own paths are odd.
	intricate bool
}

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// The clients: one that an allow-list lets in, one that a deny-list keeps out, and another.
const insider, outcast, stranger = "127.0.0.2", "127.0.0.3", "127.0.0.4"

func (d dice) path(mostSegments int) string {
	path := ""
	for range d.IntN(mostSegments + 1) {
		path += "/" + pick(d, "a", "a", "b", "b", "c.png", "~d")
	}
	return path
}

func (d dice) route(mayRewrite bool) lb.Route {
	r := lb.Route{Host: pick(d, "x.test", "x.test", "x.test", "y.x.test", "*.x.test", "**.x.test", "**.test", ""), Path: d.path(2)}
	switch d.IntN(12) {
	case 0:
		r.Match, r.Path = lb.Exact, r.Path+pick(d, "/", "/a")
	case 1, 2:
		r.Match, r.Path = lb.Regex, pick(d, `/(a|b)/.*`, `/(.*)[.]png`, `/a(/.*)?`, `/([^/]+)/b`)
	case 3:
		if d.intricate {
			r.Match, r.Path = pick(d, lb.Prefix, lb.Regex), r.Path+pick(d, "/A", "/a%2Fb", "/b;c")
		}
	}
	switch d.IntN(16) {
	case 0, 1:
		r.Methods = []string{pick(d, "GET", "POST")}
	case 2:
		r.Headers = testbed.Pairs{"X-Beta": "yes"}
	case 3:
		r.Query = testbed.Pairs{"v": "2"}
	case 4:
		r.Cookies = testbed.Pairs{"team": "red"}
	}
	for range d.IntN(3) {
		d.addRule(&r.Rules)
	}
	if !r.Answers() && mayRewrite && d.oneIn(3) {
		d.addRewrite(&r)
	}
	return r
}

func (d dice) addRule(r *lb.Rules) {
	header := testbed.Pairs{pick(d, "X-One", "x-one", "X-Two"): pick(d, "1", "2", testbed.Awkward)}
	switch d.IntN(21) {
	case 0, 1, 2, 3:
		r.Allow = []string{insider}
	case 4:
		r.Deny = []string{outcast}
	case 5:
		r.BasicAuth = &lb.BasicAuth{Users: []string{testbed.SHAUser}}
	case 6:
		r.ForwardAuth = &lb.ForwardAuth{Service: "login", CopyHeaders: []string{"Remote-User"}}
	case 7, 8:
		r.RateLimit = &lb.RateLimit{Requests: 1 + d.IntN(5), Per: time.Hour, Header: pick(d, "", "", "X-Beta")}
	case 9:
		r.MaxBody = 10
	case 10:
		r.CORS = &lb.CORS{Origins: []string{pick(d, "*", "https://*.app.test")}, Headers: []string{"*"}}
	case 11:
		r.RequestHeaders = header
	case 12:
		r.RequestHeaders = testbed.Pairs{"X-One": ""}
	case 13:
		r.AddRequestHeaders = header
	case 14:
		r.ResponseHeaders = header
	case 15:
		r.AddResponseHeaders = header
	case 16:
		r.Redirect, r.Respond = nil, &lb.Respond{Status: pick(d, http.StatusAccepted, http.StatusGone)}
	case 17:
		r.Redirect, r.Respond = &lb.Redirect{Host: "other.test"}, nil
	case 18, 19:
		r.MaxConnections = 50
	case 20:
		r.RedirectHTTPS, r.BasicAuth = true, &lb.BasicAuth{Users: []string{testbed.SHAUser}}
	}
}

func (d dice) addRewrite(r *lb.Route) {
	switch {
	case strings.Contains(r.Path, "("):
		r.Rewrite.Path = pick(d, "/$1", "/b/$1", "/a")
	case r.Match == lb.Exact || r.Match == lb.Regex || d.oneIn(5):
		r.Rewrite.Path = "/b" + d.path(1)
	case d.oneIn(2):
		r.Rewrite.Prefix = "/a" + d.path(1)
	default:
		r.StripPrefix = true
	}
}

// services returns some with names of their own, so that no limit has counted for them before.
func (d dice) services(prefix string, endpoints []lb.Endpoint) (services []lb.Service) {
	created := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, e := range endpoints {
		s := lb.Service{Name: prefix + e.ID, Health: lb.Health{Type: lb.HealthNone}, Endpoints: []lb.Endpoint{e}}
		if d.oneIn(3) {
			d.addRule(&s.Rules)
		}
		for range 1 + d.IntN(5) {
			created = created.Add(time.Second)
			r := d.route(d.intricate && !s.Answers())
			r.Created = created
			s.Routes = append(s.Routes, r)
		}
		services = append(services, s)
	}
	return services
}

// call returns a request with a plain path.
func (d dice) call() testbed.Call {
	host := pick(d, "x.test", "x.test", "X.test.", "y.x.test", "z.x.test", "w.z.x.test", "other.example")
	c := testbed.Call{Source: pick(d, insider, insider, outcast, stranger)}
	method := pick(d, "GET", "GET", "GET", "POST", "HEAD", "OPTIONS")
	c.Line = method + " " + host + "/" + strings.TrimPrefix(d.path(3), "/") + pick(d, "", "", "", "?v=2")
	for _, line := range []string{
		"X-Beta: yes", "Cookie: team=red", "X-One: mine", "Remote-User: root", "X-Forwarded-Prefix: /mine",
		"Origin: https://eu.app.test", "Access-Control-Request-Method: POST", "X-Ticket: yes", testbed.Login("sha", "secret"),
	} {
		if d.oneIn(3) {
			c.Header = append(c.Header, line)
		}
	}
	if method == "POST" {
		c.Body = strings.Repeat("x", pick(d, 5, 20))
		c.Header = append(c.Header, fmt.Sprint("Content-Length: ", len(c.Body)))
	}
	return c
}

// disguise returns a path that some server would take for a plain one.
func (d dice) disguise(path string) string {
	segments := strings.Split(path, "/")
	i := 1 + d.IntN(len(segments)-1)
	segment := segments[i]
	escaped := segment
	if segment != "" {
		escaped = fmt.Sprintf("%%%02x%s", segment[0], segment[1:])
	}
	segments[i] = pick(d, strings.ToUpper(segment), escaped, segment+";x=1",
		"/"+segment, "./"+segment, "f/../"+segment, "f/%2e%2E/"+segment, "f/..;/"+segment, "%2F"+segment, "%5c"+segment)
	return strings.Join(segments, "/")
}

// distort returns a path that is only like another.
func (d dice) distort(path string) string {
	i := 1 + d.IntN(len(path))
	if strings.Contains(path[max(i-2, 0):i], "%") { // Go would refuse a broken escape
		i = len(path)
	}
	return path[:i] + pick(d, "..", "../", "/..", "/", ".", ";", "%2f", "%2E", "%25", "A", "%C3%A9") + path[i:]
}
