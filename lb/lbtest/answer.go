package lbtest

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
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

	// Request is what an endpoint would get, less the listener's X-Forwarded headers.
	// Addresses has each endpoint that could get it. Both may be nil.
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
	request := lb.Request{URL: target, Method: r.Method, Header: r.Header, Client: client.Addr()}
	p, err := inspect.New(lb.StoreOf(b.Controller)).Follow(request, r.ContentLength, world{b})
	if err != nil {
		b.t.Fatalf("lbtest: %v", err)
	}
	if p.Status < 0 {
		b.t.Fatalf("lbtest: no listener takes %s", &u)
	}
	answer := Answer{Status: p.Status, Header: http.Header(p.Response), Body: p.Body}
	if p.Status != 0 {
		return answer
	}

	for _, service := range p.Services {
		answer.Addresses = append(answer.Addresses, b.haproxy.Serving(service)...)
	}
	if len(answer.Addresses) == 0 {
		answer.Status = http.StatusServiceUnavailable
		return answer
	}
	answer.Status = http.StatusOK
	answer.Addresses = slices.Compact(slices.Sorted(slices.Values(answer.Addresses)))
	u.RawPath = p.Path
	u.Path, _ = url.PathUnescape(p.Path)
	answer.Request = r.Clone(r.Context())
	answer.Request.URL, answer.Request.Header = &u, http.Header(p.Header)
	answer.Request.Host = cmp.Or(p.Header.Get("Host"), u.Host)
	answer.Request.Header.Del("Host")
	return answer
}

// SetVerifier has a handler answer for every forward_auth. Without one, such requests get 503.
func (b *Balancer) SetVerifier(h http.Handler) { b.verifier.Store(&h) }
