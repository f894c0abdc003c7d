package rules_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func echoTarget(t *testing.T, name string) lb.Service {
	s := testbed.Shop()
	s.Name = name
	s.Endpoints = []lb.Endpoint{testbed.ServeHTTP(t, name, nil, func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(r.RequestURI))
	})}
	return s
}

// beforeAndAfterAReload also checks a service as it is made at run time, where HAProxy can do that.
func beforeAndAfterAReload(b *testbed.Balancer, check func()) {
	check()
	require.NoError(b.T, b.Reload(b.T.Context()))
	check()
}

func TestANewPathMayHaveAQuery(t *testing.T) {
	t.Parallel()
	shop := echoTarget(t, "shop")
	rewrite := func(path string) lb.Rules { return lb.Rules{Rewrite: lb.Rewrite{Path: path}} }
	shop.Routes = []lb.Route{
		{Host: "group", Path: "/(.*)", Match: lb.Regex, Rules: rewrite("/index.php?p=$1")},
		{Host: "dropped", Rules: rewrite("/new?")},
		{Host: "moved", Rules: lb.Rules{Redirect: &lb.Redirect{Path: "/new?a=1?"}}},
	}
	b := testbed.Serve(t, shop)
	beforeAndAfterAReload(b, func() {
		assert.Equal(t, "/index.php?p=a/b", b.Reply("group/a/b"))
		assert.Equal(t, "/index.php?p=a&c=d", b.Reply("group/a?c=d"))
		assert.Equal(t, "/new", b.Reply("dropped/a?c=d"))
		assert.Equal(t, "http://moved/new?a=1", testbed.Call{Line: "moved/?c=d"}.To(b).Header.Get("Location"))
	})
}

func TestALimitPassesOverTheUnlimited(t *testing.T) {
	t.Parallel()
	shop := echoTarget(t, "shop")
	limited := lb.Rules{RateLimit: &lb.RateLimit{Requests: 1, Per: time.Hour}, Unlimited: []string{office}}
	shop.Routes = []lb.Route{{Host: "shop"}, {Host: "shop", Path: "/api", Rules: limited}}
	b := testbed.Serve(t, shop)
	assert.Equal(t, 200, statusFrom(b, outsider, "shop/api"))
	beforeAndAfterAReload(b, func() {
		for _, line := range []string{"shop/api", "shop/api", "shop/x/../api", "shop/x/../api"} {
			assert.Equal(t, 200, statusFrom(b, office, line), line)
		}
		statusFrom(b, outsider, "shop/api") // a count may not have come through the reload yet
		assert.Equal(t, 429, statusFrom(b, outsider, "shop/api"))
		assert.Equal(t, 429, statusFrom(b, outsider, "shop/x/../api"))
	})
}

func TestTheURLsOfALoginHaveTheRequestsParts(t *testing.T) {
	t.Parallel()
	var asked atomic.Value
	login := testbed.ServeHTTP(t, "login", nil, func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.RequestURI)
		w.WriteHeader(http.StatusUnauthorized)
	})
	shop := echoTarget(t, "shop")
	shop.ForwardAuth = &lb.ForwardAuth{
		URL:    "http://" + login.Address + "/check?rd={scheme}://{host}{escaped_uri}",
		SignIn: "https://login.test/?rm={method}",
	}
	got := testbed.Call{Line: "DELETE shop/a?b=c&d"}.To(testbed.Serve(t, shop))
	assert.Equal(t, "https://login.test/?rm=DELETE", got.Header.Get("Location"))
	assert.Equal(t, "/check?rd=http://shop%2Fa%3Fb%3Dc%26d", asked.Load())
}

func TestAStickyCookieHasItsAttributesAndIsSecureOverHTTPS(t *testing.T) {
	t.Parallel()
	secure := testbed.Address()
	b := testbed.Run(t, lb.Config{Listeners: []lb.Listener{
		{Name: "web", Bind: testbed.Address(), TrustedProxies: []string{office}},
		{Name: "secure", Bind: secure, Protocol: lb.HTTPS},
	}})
	shop := echoTarget(t, "shop")
	shop.Sticky = lb.Sticky{Cookie: "shop", Path: "/shop", Domain: "shop.test", MaxAge: time.Hour, SameSite: lb.SameSiteLax}
	b.Put("team", shop)
	beforeAndAfterAReload(b, func() {
		cookieFor := func(source string) *http.Cookie {
			got := testbed.Call{Line: "shop.test/", Source: source, Header: []string{"X-Forwarded-Proto: https"}}.To(b)
			c, err := http.ParseSetCookie(got.Header.Get("Set-Cookie"))
			require.NoError(t, err)
			c.Value = ""
			return c
		}
		assert.Equal(t, "shop=; Path=/shop; Domain=shop.test; Max-Age=3600; HttpOnly; SameSite=Lax", cookieFor(outsider).String())
		assert.True(t, cookieFor(office).Secure, "a trusted proxy has ended the TLS")
		got, err := testbed.OverTLS(t, secure, "shop.test").Do(traffic.Request{Host: "shop.test"})
		require.NoError(t, err)
		assert.Contains(t, got.Header.Get("Set-Cookie"), "; Secure")
	})
}

func TestARequestOnAnotherSitesConnectionGets421(t *testing.T) {
	t.Parallel()
	shop := echoTarget(t, "shop")
	shop.ServerNames = []string{"**.shop.test", "!pay.shop.test"}
	b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.HTTPS), Services: []lb.Service{shop}})
	beforeAndAfterAReload(b, func() {
		for name, want := range map[string]int{"a.shop.test": 200, "b.c.shop.test": 200, "pay.shop.test": 421, "blog.test": 421} {
			got, err := testbed.OverTLS(t, b.Address, name).Do(traffic.Request{Host: "a.shop.test"})
			require.NoError(t, err)
			assert.Equal(t, want, got.Status, name)
		}
	})
}

func TestASilentEndpointIsRetriedOnlyIfThatIsAskedFor(t *testing.T) {
	t.Parallel()
	for retries, want := range map[bool]int{true: 200, false: 504} {
		var calls atomic.Int32
		shop := testbed.Shop()
		shop.RetryTimeouts, shop.Timeouts.Response = retries, 500*time.Millisecond
		shop.Endpoints = []lb.Endpoint{testbed.ServeHTTP(t, "shop", nil, func(_ http.ResponseWriter, r *http.Request) {
			if calls.Add(1) == 1 {
				<-r.Context().Done()
			}
		})}
		assert.Equal(t, want, testbed.Call{Line: "shop/"}.To(testbed.Serve(t, shop)).Status)
	}
}
