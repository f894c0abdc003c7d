package rules_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestForwardAuth(t *testing.T) {
	t.Parallel()
	verifier := testbed.ServeHTTP(t, "login", nil, func(w http.ResponseWriter, r *http.Request) {
		var seen []string
		for _, name := range []string{"Method", "Proto", "Host", "Uri", "For"} {
			seen = append(seen, r.Header.Values("X-Forwarded-"+name)...)
		}
		w.Header().Set("Seen", r.RequestURI+" "+strings.Join(seen, " ")+r.Header.Get("Remote-User"))
		w.Header()["Set-Cookie"] = []string{"a=1; Path=/", "b=2"}
		switch r.Header.Get("Cookie") {
		case "session=ada":
			w.Header().Set("Remote-User", "ada")
		case "session=guest":
		case "session=broken":
			w.WriteHeader(http.StatusInternalServerError)
		case "session=large":
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, strings.Repeat("x", 100_000))
		default:
			http.Redirect(w, r, "https://login.test/?rd=x", http.StatusFound)
		}
	})
	guarded := func(path string, a lb.ForwardAuth) lb.Route {
		a.CopyHeaders = []string{"Remote-User", "Seen"}
		return lb.Route{Path: path, Rules: lb.Rules{ForwardAuth: &a, ResponseHeaders: testbed.Pairs{"X-Own": "yes"}}}
	}
	services := []lb.Service{
		testbed.Site(t, "shop", lb.Route{},
			guarded("/service", lb.ForwardAuth{Service: "login", Path: "/verify?x=1"}),
			guarded("/url", lb.ForwardAuth{URL: "http://" + verifier.Address + "/verify?x=1"}),
			guarded("/down", lb.ForwardAuth{Service: "empty"})),
		{Name: "login", Health: lb.Health{Type: lb.HealthNone}, Endpoints: []lb.Endpoint{verifier}},
		{Name: "empty"},
	}
	testbed.Throughout(t, services, func(b *testbed.Balancer, _ bool) {
		lies := []string{"Remote-User: root", "Remote_User: root", "X-Forwarded-Host: other.test", "X-Forwarded-Uri: /", "X-Lbctl-Service: shop"}
		for _, path := range []string{"/service", "/url"} {
			c := testbed.WithBody("POST shop.test"+path+"/dump?q", 100_000)
			c.Source = "127.0.0.9"
			c.Header = append(append(c.Header, "Cookie: session=ada"), lies...)
			response := c.To(b)
			assert.Contains(t, response.Body, "Remote-User: ada\r\nSeen: /verify?x=1 POST http shop.test "+path+"/dump?q 127.0.0.9\r\n")
			assert.NotContains(t, response.Body, "root")
			assert.Equal(t, []string{"a=1; Path=/", "b=2"}, response.Header.Values("Set-Cookie"))
			assert.NotContains(t, b.Reply("x"+path+"/dump", append(lies, "Cookie: session=guest")...), "Remote")

			response = b.Request("x"+path, lies...)
			assert.Equal(t, "302 https://login.test/?rd=x yes", fmt.Sprint(response.Status, " ", response.Header.Get("Location"), " ", response.Header.Get("X-Own")))
			assert.Len(t, response.Header.Values("Set-Cookie"), 2)
			assert.Len(t, b.Request("x"+path, "Cookie: session=large").Body, 100_000)
			assert.Equal(t, "503", b.Reply("x"+path, "Cookie: session=broken"))
		}
		assert.Equal(t, "503", b.Reply("x/down"))
		assert.NotContains(t, b.Reply("x/dump", lies...), "root", "the service believes the header on its open routes too")
	})
}

func TestSignInTakesThePlaceOfA401(t *testing.T) {
	t.Parallel()
	verifier := testbed.ServeHTTP(t, "login", nil, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.Header.Get("Cookie"))
		w.WriteHeader(status)
	})
	auth := &lb.ForwardAuth{URL: "http://" + verifier.Address, SignIn: "https://{host}/start?rd={scheme}://{host}{escaped_uri}"}
	testbed.Throughout(t, []lb.Service{testbed.Site(t, "shop", lb.Route{Rules: lb.Rules{ForwardAuth: auth}})}, func(b *testbed.Balancer, _ bool) {
		answer := b.Request("x/a?b=%1&c", "Cookie: 401")
		assert.Equal(t, 302, answer.Status)
		assert.Equal(t, "https://x/start?rd=http://x%2Fa%3Fb%3D%251%26c", answer.Header.Get("Location"))
		assert.Equal(t, []int{200, 403}, []int{b.Request("x/", "Cookie: 200").Status, b.Request("x/", "Cookie: 403").Status})
	})
}

// guardedBy returns a service that has a login server in front of it.
func guardedBy(t *testing.T, url string, copied ...string) lb.Service {
	return testbed.Site(t, "shop", lb.Route{Rules: lb.Rules{ForwardAuth: &lb.ForwardAuth{URL: url, CopyHeaders: copied}}})
}

func TestTheLoginServerSeesACredentialThatOnlyItMayPassOn(t *testing.T) {
	t.Parallel()
	verifier := testbed.ServeHTTP(t, "login", nil, func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("Authorization") + r.Header.Get("Remote-User") {
		case "Bearer outer":
			w.Header().Set("Authorization", "Bearer inner")
		case "Bearer guest":
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	b := testbed.Serve(t, guardedBy(t, "http://"+verifier.Address, "Authorization", "Remote-User"))
	assert.Contains(t, b.Reply("x/dump", "Authorization: Bearer outer", "Remote-User: root"), "Authorization: Bearer inner\r\n")
	assert.Regexp(t, "^GET", b.Reply("x/dump", "Authorization: Bearer guest"))
	assert.NotContains(t, b.Reply("x/dump", "Authorization: Bearer guest"), "Bearer")
	assert.Equal(t, "401", b.Reply("x/"))
}

func TestRenewedCookiesAllArriveOrTheRequestFails(t *testing.T) {
	t.Parallel()
	verifier := testbed.ServeHTTP(t, "login", nil, func(w http.ResponseWriter, r *http.Request) {
		count, _ := strconv.Atoi(r.Header.Get("Cookies"))
		for i := range count {
			w.Header().Add("Set-Cookie", fmt.Sprintf("c%d=%s", i, strings.Repeat("c", 3900)))
		}
	})
	shop := guardedBy(t, "http://"+verifier.Address)
	shop.Endpoints = []lb.Endpoint{testbed.ServeHTTP(t, "a", nil, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "200000")
		_, _ = io.WriteString(w, strings.Repeat("x", 200_000))
	})}
	b := testbed.Serve(t, shop)
	failed := 0
	for i := range 70 {
		count := 1 + i%7
		response := b.Request("x/", fmt.Sprint("Cookies: ", count))
		if response.Status >= 500 && count > 4 {
			failed++
			continue
		}
		require.Equal(t, 200, response.Status, count)
		require.Len(t, response.Header.Values("Set-Cookie"), count)
	}
	require.Positive(t, failed)
	testbed.Eventually(t, "the cause is logged", func() bool { return strings.Contains(b.File("haproxy.log"), "fit in HAProxy's buffer") })
}

func TestTheLoginServersNameIsResolvedAsAnEndpointsIs(t *testing.T) {
	t.Parallel()
	verifier := testbed.StartAppAt(t, "login", "127.0.0.1:0")
	_, port, _ := net.SplitHostPort(verifier.Address)
	testbed.Throughout(t, []lb.Service{guardedBy(t, "http://localhost:"+port)}, func(b *testbed.Balancer, _ bool) {
		assert.Equal(t, "shop", b.Reply("x/"))
	})
}

func TestTheLoginServersCertificateIsVerified(t *testing.T) {
	t.Parallel()
	authority := filepath.Join(testbed.Dir(t), "ca.pem")
	var services []lb.Service
	var chains string
	for name, host := range (testbed.Pairs{"right": "localhost", "misnamed": "other.test", "stranger": "localhost"}) {
		cert := testbed.NewCert(t, name, host)
		if name != "stranger" {
			chains += cert.Chain
		}
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		server.TLS, server.Config.ErrorLog = cert.Server(t), testbed.Discard
		server.StartTLS()
		defer server.Close()
		auth := &lb.ForwardAuth{URL: strings.Replace(server.URL, "127.0.0.1", "localhost", 1)}
		services = append(services, testbed.Site(t, name, lb.Route{Host: name, Rules: lb.Rules{ForwardAuth: auth}}))
	}
	testbed.Write(t, authority, chains)
	b := testbed.Run(t, lb.Config{Services: services, Snippets: lb.Snippets{Global: "httpclient.ssl.ca-file " + authority}})
	assert.Equal(t, []string{"right", "503", "503"}, []string{b.Reply("right/"), b.Reply("misnamed/"), b.Reply("stranger/")})
	b.Config.Snippets.Global = "httpclient.ssl.verify none"
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	assert.Equal(t, "stranger", b.Reply("stranger/"))
}

func TestAHungLoginServerIsAskedOnceAndThenLeft(t *testing.T) {
	t.Parallel()
	var asked, open atomic.Int32
	verifier := testbed.ServeHTTP(t, "login", nil, func(_ http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		open.Add(1)
		<-r.Context().Done()
		open.Add(-1)
	})
	b := testbed.Serve(t, guardedBy(t, "http://"+verifier.Address))
	for range 5 {
		conn := testbed.Dial(t, b.Address)
		before := asked.Load()
		_, err := io.WriteString(conn, "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
		require.NoError(t, err)
		testbed.Eventually(t, "it is asked", func() bool { return asked.Load() > before })
		require.NoError(t, conn.Close())
	}
	for range 2 { // the second begins when the others have timed out
		assert.Equal(t, "503", b.Reply("x/"))
	}
	assert.LessOrEqual(t, open.Load(), int32(1))
	assert.Equal(t, int32(7), asked.Load())
}
