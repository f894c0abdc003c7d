package lbtest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tg123/go-htpasswd"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
)

// A passage takes one request through its rules. A test checks it against real HAProxy.
type passage struct {
	rules.Set
	Answer   Answer
	balancer *Balancer
	request  *http.Request
	client   netip.Addr
}

// follow applies the rules in HAProxy's order, and returns the status of the first that answers, or 0.
func (p *passage) follow() int {
	path := route.SentPath(p.request.URL)
	newPath := p.NewPath(route.Path(path))
	if rules.IsDisguised(path) || rules.IsDisguised(newPath) {
		p.Access = p.And(p.Guard)
	}
	defer p.ResponseHeaders.Apply(p.Answer.Header)
	p.CORS.Apply(p.request.Method, p.request.Header, p.Answer.Header)
	for _, step := range []func() int{p.admit, p.limit, p.logIn, p.verify} {
		if status := step(); status != 0 {
			return status
		}
	}

	if newPath != "" {
		p.request.URL.RawPath = newPath
		p.request.URL.Path, _ = url.PathUnescape(newPath)
	}
	if p.Redirect != nil {
		return p.redirect(*p.Redirect)
	}
	p.RequestHeaders.Apply(p.request.Header)
	p.request.Host = cmp.Or(p.request.Header.Get("Host"), p.request.Host)
	p.request.Header.Del("Host")
	if fixed := p.Set.Answer; fixed != nil {
		p.Answer.Body = fixed.Body
		rules.Headers{"content-type": fixed.ContentType}.Apply(p.Answer.Header)
		return fixed.Status
	}
	return 0
}

func (p *passage) admit() int {
	switch m := p.Maintenance; {
	case p.Allow != nil && !p.Allow.Has(p.client), p.Deny != nil && p.Deny.Has(p.client):
		return http.StatusForbidden
	case p.RedirectHTTPS && p.request.URL.Scheme == "http":
		return p.redirectToHTTPS()
	case m != nil && (m.Except == nil || !m.Except.Has(p.client)):
		return http.StatusServiceUnavailable
	default:
		return 0
	}
}

func (p *passage) limit() int {
	exceeded := false
	for _, l := range p.Counted() {
		counted := cmp.Or(p.request.Header.Get(l.Header), p.client.String())
		exceeded = p.balancer.count(fmt.Sprint(l, counted), l.Per) > l.Requests || exceeded
	}
	switch {
	case exceeded:
		return http.StatusTooManyRequests
	case p.MaxBody > 0 && p.request.ContentLength > p.MaxBody:
		return http.StatusRequestEntityTooLarge
	case p.CORS != nil && rules.IsPreflight(p.request.Method, p.request.Header):
		return http.StatusNoContent
	default:
		return 0
	}
}

// count notes a request, and returns how many have had its key within a period.
func (b *Balancer) count(key string, period time.Duration) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	recent := slices.DeleteFunc(b.counts[key], func(at time.Time) bool { return time.Since(at) >= period })
	b.counts[key] = append(recent, time.Now())
	return len(b.counts[key])
}

func (p *passage) logIn() int {
	name, password, _ := p.request.BasicAuth()
	for _, login := range p.Logins {
		users, err := htpasswd.NewFromReader(strings.NewReader(login.LineOf(name)), htpasswd.DefaultSystems, nil)
		if err != nil || !users.Match(name, password) {
			return http.StatusUnauthorized
		}
	}
	return 0
}

func (p *passage) verify() int {
	credentials := p.request.Header.Clone()
	maps.DeleteFunc(credentials, func(name string, _ []string) bool { return !rules.IsCredential(name) })
	for _, name := range slices.Concat(p.Vouched, p.Copied()) {
		p.request.Header.Del(name)
	}
	for _, v := range p.Verifiers {
		reply := p.ask(v, credentials)
		switch status := reply.Code; {
		case status >= http.StatusInternalServerError:
			return http.StatusServiceUnavailable
		case status == http.StatusUnauthorized && v.SignIn != "":
			p.Answer.Header.Set("Location", v.SignInFor(p.request.URL))
			return http.StatusFound
		case status >= http.StatusMultipleChoices:
			maps.Copy(p.Answer.Header, reply.Header())
			return status
		}
		for _, name := range v.Copy {
			for _, value := range reply.Header().Values(name) {
				p.request.Header.Add(name, value)
			}
		}
	}
	return 0
}

func (p *passage) ask(v rules.Verifier, credentials http.Header) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	verifier := p.balancer.verifier.Load()
	if verifier == nil {
		reply.Code = http.StatusServiceUnavailable
		return reply
	}
	r := p.request
	question := httptest.NewRequestWithContext(r.Context(), http.MethodGet, v.URL, nil)
	maps.Copy(question.Header, credentials)
	maps.Copy(question.Header, r.Header)
	rules.Headers{
		"x-forwarded-for": p.client.String(), "x-forwarded-proto": r.URL.Scheme, "x-forwarded-host": r.Host,
		"x-forwarded-uri": r.URL.RequestURI(), "x-forwarded-method": r.Method, "x-original-url": r.URL.String(),
	}.Apply(question.Header)
	(*verifier).ServeHTTP(reply, question)
	return reply
}

func (p *passage) redirectToHTTPS() int {
	return p.redirect(rules.Redirect{Scheme: "https", Status: http.StatusPermanentRedirect})
}

func (p *passage) redirect(r rules.Redirect) int {
	to := *p.request.URL
	port := to.Port()
	if r.Scheme != "" && r.Scheme != to.Scheme {
		to.Scheme, port = r.Scheme, ""
	}
	if r.Port != 0 {
		port = fmt.Sprint(r.Port)
	}
	to.Host = cmp.Or(r.Host, strings.TrimSuffix(to.Host, ":"+to.Port()))
	if port != "" && port != map[string]string{"http": "80", "https": "443"}[to.Scheme] {
		to.Host += ":" + port
	}
	p.Answer.Header.Set("Location", to.String())
	return r.Status
}
