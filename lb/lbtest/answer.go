package lbtest

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"

	"github.com/lbctl/lbctl/internal/inspect"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/lb"
)

// Answer is what becomes of a request.
type Answer struct {
	// Status is HAProxy's own, or 200 if the request goes to an endpoint.
	Status int
	// Header has the headers that the rules give the response, and Body is the body of a [lb.Respond].
	Header http.Header
	Body   string

	// Request is what an endpoint would get, less the X-Forwarded headers, and Addresses has each that could. Both may be nil.
	Request   *http.Request
	Addresses []string
}

// Do applies the routes and rules to a request, such as one from [net/http/httptest.NewRequest]. Its RemoteAddr is the
// client, and its ContentLength the size of its body. A rate limit counts these calls.
// A split has the rules of its first service.
func (b *Balancer) Do(r *http.Request) Answer {
	b.t.Helper()
	b.Settle()
	u := *r.URL
	u.Scheme = cmp.Or(u.Scheme, "http")
	u.Host = cmp.Or(r.Host, u.Host)
	client, _ := netip.ParseAddrPort(r.RemoteAddr)

	target := u.Scheme + "://" + u.Host + route.SentPath(&u) + "?" + u.RawQuery
	found, err := inspect.New(lb.StoreOf(b.Controller)).Trace(lb.Request{URL: target, Method: r.Method, Header: r.Header})
	if err != nil {
		b.t.Fatalf("lbtest: %v", err)
	}
	p := &passage{balancer: b, request: r.Clone(r.Context()), client: client.Addr(), Answer: Answer{Header: http.Header{}}}
	p.request.URL, p.request.Host = &u, u.Host
	switch {
	case found.Listener.Name == "":
		b.t.Fatalf("lbtest: no listener takes %s", &u)
	case found.Redirected:
		p.Answer.Status = p.redirectToHTTPS()
	case found.Decision == nil:
		p.Answer.Status = http.StatusNotFound
	default:
		p.Set = found.Decision.Rules
		if p.Answer.Status = p.follow(); p.Answer.Status == 0 {
			p.Answer.Status = p.reach(found.Decision.Services)
		}
	}
	return p.Answer
}

// SetVerifier has a handler answer for every forward_auth. Without one, such requests get 503.
func (b *Balancer) SetVerifier(h http.Handler) { b.verifier.Store(&h) }

func (p *passage) reach(services []string) int {
	for _, service := range services {
		p.Answer.Addresses = append(p.Answer.Addresses, p.balancer.haproxy.Serving(service)...)
	}
	if len(p.Answer.Addresses) == 0 {
		return http.StatusServiceUnavailable
	}
	p.Answer.Addresses = slices.Compact(slices.Sorted(slices.Values(p.Answer.Addresses)))
	p.Answer.Request = p.request
	return http.StatusOK
}
