package rules_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

// An outcome is all that a client and an endpoint can see of what became of a request.
type outcome struct {
	Status int
	// Endpoint got the request, and saw its path and headers as Seen has them.
	Endpoint, Seen string
	Response       string
}

func listHeaders(h http.Header, names ...string) (text string) {
	for _, name := range names {
		text += fmt.Sprint(name, h.Values(name))
	}
	return text
}

func seenOf(r *http.Request) string {
	return r.URL.EscapedPath() + " " + listHeaders(r.Header, "X-One", "X-Two", "Remote-User", "X-Forwarded-Prefix")
}

func responseOf(h http.Header) string {
	return listHeaders(h, "X-One", "X-Two", "Location", "Access-Control-Allow-Origin", "Access-Control-Allow-Methods")
}

func checkTicket(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("X-Ticket") == "" {
		w.WriteHeader(http.StatusTeapot)
		return
	}
	w.Header().Set("Remote-User", "ada")
}

// A trio is real HAProxy, "why" and lbtest, with the same services.
type trio struct {
	t         *testing.T
	real      *testbed.Balancer
	memory    *lbtest.Balancer
	endpoints []lb.Endpoint
	login     lb.Service
}

func newTrio(t *testing.T) trio {
	all := trio{t: t, real: testbed.Serve(t), memory: lbtest.New(t, lb.Config{AuditInterval: time.Second})}
	for _, id := range []string{"p", "q", "r"} {
		all.endpoints = append(all.endpoints, testbed.ServeHTTP(t, id, nil, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Endpoint", id)
			w.Header().Set("Seen", seenOf(r))
		}))
	}
	all.login = lb.Service{Name: "login", Health: lb.Health{Type: lb.HealthNone}}
	all.login.Endpoints = []lb.Endpoint{testbed.ServeHTTP(t, "login", nil, checkTicket)}
	all.memory.SetVerifier(http.HandlerFunc(checkTicket))
	return all
}

func (all trio) put(services []lb.Service) {
	for _, c := range []*lb.Controller{all.real.Controller, all.memory.Controller} {
		revision, err := c.Owner("team").ReplaceContext(all.t.Context(), lb.Snapshot{Services: append(services, all.login)})
		require.NoError(all.t, err)
		_ = c.Wait(testbed.Context(all.t), revision) // a route that has lost to its twin is reported, and the rest is live
	}
	all.real.Settle()
}

func (all trio) onHAProxy(c testbed.Call) outcome {
	r := c.To(all.real)
	return outcome{Status: r.Status, Endpoint: r.Header.Get("Endpoint"), Seen: r.Header.Get("Seen"), Response: responseOf(r.Header)}
}

func (all trio) parse(c testbed.Call) *http.Request {
	request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(c.Head())))
	require.NoError(all.t, err)
	request.RemoteAddr = c.Source + ":1"
	return request
}

func (all trio) inMemory(c testbed.Call) outcome {
	answer := all.memory.Do(all.parse(c))
	o := outcome{Status: answer.Status, Response: responseOf(answer.Header)}
	if answer.Request != nil {
		i := slices.IndexFunc(all.endpoints, func(e lb.Endpoint) bool { return e.Address == answer.Addresses[0] })
		o.Endpoint, o.Seen = all.endpoints[i].ID, seenOf(answer.Request)
	}
	return o
}

// requireWhy holds "why" to an outcome. It neither counts nor asks, so it must only name the rules that do.
func (all trio) requireWhy(c testbed.Call, o outcome) {
	scene := fmt.Sprintf("%+v", c)
	r := all.parse(c)
	question := lb.Request{URL: "http://" + r.Host + r.RequestURI, Method: r.Method, Header: r.Header, Client: netip.MustParseAddr(c.Source)}
	found, err := all.real.ExplainRequest(all.t.Context(), question)
	require.NoError(all.t, err)
	why, text := found[0], fmt.Sprint(found[0].Steps, found[0].Caveat)
	switch o.Status {
	case http.StatusOK:
		require.True(all.t, why.OK && strings.HasSuffix(why.Steps[1].Detail, o.Endpoint), "why says %s of %s", text, scene)
	case http.StatusTeapot:
		require.Contains(all.t, text, "forward_auth", scene)
	case http.StatusForbidden, http.StatusNotFound:
		require.False(all.t, why.OK, "why says %s of %s", text, scene)
		fallthrough
	default:
		require.Contains(all.t, text, strconv.Itoa(o.Status), scene)
	}
}

// agree sends a request, and requires that all three say the same of it.
func (all trio) agree(c testbed.Call) outcome {
	o := all.onHAProxy(c)
	require.Equal(all.t, o, all.inMemory(c), "HAProxy's and lbtest's, for %+v", c)
	all.requireWhy(c, o)
	return o
}

func describe(services []lb.Service) (text string) {
	for _, s := range services {
		rules, _ := json.Marshal(s.Rules)
		text += fmt.Sprintf("\n%s %s", s.Name, rules)
		for _, r := range s.Routes {
			r.Created = time.Time{}
			route, _ := json.Marshal(r)
			text += fmt.Sprintf("\n  %s", route)
		}
	}
	return text
}

func withPath(c testbed.Call, change func(string) string) testbed.Call {
	front, rest, _ := strings.Cut(c.Line, "/")
	path, query, _ := strings.Cut(rest, "?")
	c.Line = strings.TrimSuffix(front+change("/"+path)+"?"+query, "?")
	return c
}

// Each seed's services take the place of those before, so HAProxy has some of them by a reload and some by its socket.
func TestHAProxyWhyAndLbtestAgreeOnRandomRequests(t *testing.T) {
	t.Parallel()
	first, seeds := uint64(0), uint64(16)
	_, _ = fmt.Sscan(os.Getenv("LBCTL_SEEDS"), &first, &seeds)
	all := newTrio(t)
	statuses := map[int]int{}
	var scene string
	defer func() { t.Log(statuses, scene) }()
	for seed := first; seed < first+seeds; seed++ {
		d := dice{Rand: rand.New(rand.NewPCG(25, seed)), intricate: seed%2 == 1}
		services := d.services(fmt.Sprint("s", seed), all.endpoints)
		scene = fmt.Sprint("seed ", seed, describe(services))
		all.put(services)
		for range 40 {
			c := d.call()
			plain := all.agree(c)
			disguised := withPath(c, d.disguise)
			if all.agree(disguised).Endpoint != "" && !d.intricate {
				require.NotContains(t, []int{308, 401, 403, 413, 418}, plain.Status, "%+v gets around what refuses %+v", disguised, c)
			}
			statuses[all.agree(withPath(disguised, d.distort)).Status]++
			statuses[plain.Status]++
		}
	}
	require.GreaterOrEqual(t, len(statuses), 10, "the requests must meet most kinds of rule")
}
