package rules_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestRedirectsRewritesAndFixedAnswers(t *testing.T) {
	t.Parallel()
	redirect := func(path string, r lb.Redirect) lb.Route { return lb.Route{Path: path, Rules: lb.Rules{Redirect: &r}} }
	rewrite := func(path string, r lb.Rewrite) lb.Route { return lb.Route{Path: path, Rules: lb.Rules{Rewrite: r}} }
	regex := func(r lb.Route) lb.Route {
		r.Match = lb.Regex
		return r
	}
	body := "User-agent: *\n" + testbed.Awkward + "\r\n+ü\n"
	services := []lb.Service{
		testbed.Site(t, "shop",
			rewrite("/v1", lb.Rewrite{Prefix: "/api/v1", Host: "api.internal"}),
			rewrite("/whole", lb.Rewrite{Path: "/a%20b/dump"}),
			rewrite("/café", lb.Rewrite{Prefix: "/"}),
			regex(rewrite(`/u/(\d+)/(.*)`, lb.Rewrite{Path: "/users/$1/$2"})),
			lb.Route{Path: "/add", Rules: lb.Rules{
				RequestHeaders: testbed.Pairs{"X-Set": "set"}, AddRequestHeaders: testbed.Pairs{"X-Set": "more", "X-Add": testbed.Awkward},
				AddResponseHeaders: testbed.Pairs{"Content-Language": "de", "Date": "later"},
			}}),
		{Name: "fixed", Routes: []lb.Route{
			redirect("/host", lb.Redirect{Host: "New.test", Status: 301}),
			redirect("/scheme", lb.Redirect{Scheme: "https", Status: 308}),
			redirect("/port", lb.Redirect{Port: 81, Status: 307}),
			redirect("/all", lb.Redirect{Scheme: "https", Host: "::1", Port: 443, Prefix: "/new/", Status: 303}),
			regex(redirect(`/old/(\w+)`, lb.Redirect{Path: "/new/$1.html"})),
			{Path: "/robots.txt", Rules: lb.Rules{Respond: &lb.Respond{Body: body}, ResponseHeaders: testbed.Pairs{"X-Own": "yes"}}},
			{Path: "/gone", Rules: lb.Rules{Respond: &lb.Respond{Status: 410, Body: "{}", ContentType: "application/json"}}},
			{Path: "/empty", Rules: lb.Rules{Respond: &lb.Respond{Status: 204}}},
		}},
	}
	testbed.Throughout(t, services, func(b *testbed.Balancer, running bool) {
		for line, want := range (testbed.Pairs{
			"x.test/host/a?b=%20": "301 http://new.test/host/a?b=%20", "x.test:8080/host": "301 http://new.test:8080/host",
			"x.test:8080/scheme": "308 https://x.test/scheme", "x.test:8080/port": "307 http://x.test:81/port",
			"x.test/all/a?b": "303 https://[::1]/new/a?b", "x.test:80/old/a?b": "302 http://x.test/new/a.html?b",
		}) {
			response := b.Request(line)
			assert.Equal(t, want, fmt.Sprint(response.Status, " ", response.Header.Get("Location")), line)
		}
		for line, want := range (testbed.Pairs{
			"x/v1/a%2fb/dump?q": "GET /api/v1/a%2fb/dump?q HTTP/1.1\r\nHost: api.internal\r\n", "x/whole/x?q": "GET /a%20b/dump?q ",
			"x/caf%c3%a9/dump": "GET /dump ", "x/u/12/a/dump?q": "GET /users/12/a/dump?q ",
		}) {
			assert.Contains(t, b.Reply(line), want)
		}

		response := b.Request("x/add/dump", "X-Add: client", "X-Set: client")
		assert.Contains(t, response.Body, "X-Add: client\r\nX-Add: "+testbed.Awkward+"\r\n")
		assert.Contains(t, response.Body, "X-Set: set\r\nX-Set: more\r\n")
		assert.Len(t, response.Header.Values("Date"), 2)

		response = b.Request("x/robots.txt")
		assert.Equal(t, []string{body, "text/plain; charset=utf-8", "yes"}, []string{response.Body, response.Header.Get("Content-Type"), response.Header.Get("X-Own")})
		response = b.Request("x/gone")
		assert.Equal(t, "410 application/json {}", fmt.Sprint(response.Status, " ", response.Header.Get("Content-Type"), " ", response.Body))
		assert.Equal(t, []string{"204", ""}, []string{b.Reply("x/empty"), b.Reply("HEAD x/robots.txt")})
		if running {
			x := b.ExplainCall(testbed.Call{Line: "x/gone"})
			assert.True(t, x.OK)
			assert.Equal(t, "respond answers 410, with 2 bytes", x.Steps[len(x.Steps)-1].Detail)
		}
	})
}

func TestCORS(t *testing.T) {
	t.Parallel()
	policy := &lb.CORS{
		Origins: []string{"https://App.test:443/", "https://*.eu.test"}, Methods: []string{"put"}, Headers: []string{"*"},
		ExposeHeaders: []string{"X-Total"}, Credentials: true, MaxAge: time.Hour,
	}
	shop := testbed.Site(t, "shop",
		lb.Route{Rules: lb.Rules{CORS: policy, BasicAuth: &lb.BasicAuth{Users: []string{testbed.SHAUser}}}},
		lb.Route{Path: "/public", Rules: lb.Rules{CORS: &lb.CORS{Origins: []string{"*"}}}})
	told := func(b *testbed.Balancer, line string, header ...string) string {
		response := b.Request(line, header...)
		words := []string{fmt.Sprint(response.Status)}
		for _, name := range []string{"Allow-Origin", "Allow-Credentials", "Expose-Headers", "Allow-Methods", "Allow-Headers", "Max-Age"} {
			words = append(words, response.Header.Values("Access-Control-"+name)...)
		}
		assert.Equal(t, "Origin", response.Header.Get("Vary"))
		return strings.Join(words, " ")
	}
	testbed.Throughout(t, []lb.Service{shop}, func(b *testbed.Balancer, _ bool) {
		preflight := []string{"Access-Control-Request-Method: PUT", "Access-Control-Request-Headers: x-a,x-b"}
		assert.Equal(t, "204 https://app.test true X-Total PUT x-a,x-b 3600", told(b, "OPTIONS x/", append(preflight, "Origin: https://app.test")...))
		assert.Equal(t, "204", told(b, "OPTIONS x/", append(preflight, "Origin: https://evil.test")...))
		assert.Equal(t, "200 https://a.eu.test true X-Total", told(b, "x/", "Origin: https://a.eu.test", testbed.Login("sha", "secret")))
		assert.Equal(t, "401 https://app.test true X-Total", told(b, "OPTIONS x/", "Origin: https://app.test"))
		assert.Equal(t, "401", told(b, "x/", "Origin: https://a.eu.test.evil"))
		assert.Equal(t, "200 *", told(b, "x/public", "Origin: https://evil.test"))
		assert.Equal(t, "200", told(b, "x/public"))
	})
}

func TestAPreflightUsesUpNoLimitAndFindsTheRouteOfItsRequest(t *testing.T) {
	t.Parallel()
	policy := &lb.CORS{Origins: []string{"https://app.test"}, Methods: []string{"*"}, ExposeHeaders: []string{"*"}, Credentials: true}
	shop := testbed.Site(t, "shop", lb.Route{
		Methods: []string{"PUT"}, Headers: testbed.Pairs{"X-Beta": "yes"},
		Rules: lb.Rules{CORS: policy, RateLimit: &lb.RateLimit{Requests: 1, Per: time.Hour}},
	})
	b := testbed.Serve(t, shop)
	const origin = "Origin: https://app.test"
	for _, status := range []int{200, 429} {
		preflight := b.Request("OPTIONS x/", origin, "Access-Control-Request-Method: PUT", "Access-Control-Request-Headers: x-beta")
		assert.Equal(t, "204 PUT", fmt.Sprint(preflight.Status, " ", preflight.Header.Get("Access-Control-Allow-Methods")))

		response := b.Request("PUT x/", origin, "X-Beta: yes")
		assert.Equal(t, status, response.Status)
		assert.Equal(t, "https://app.test", response.Header.Get("Access-Control-Allow-Origin"))
		assert.Contains(t, response.Header.Get("Access-Control-Expose-Headers"), "content-type", "with credentials, a star is a name")
	}
	assert.Equal(t, "404", b.Reply("OPTIONS x/", origin, "Access-Control-Request-Method: DELETE"))
}

func TestStripPrefixSaysWhatItTookAndWinsOverItsTwinsRewrite(t *testing.T) {
	t.Parallel()
	shop := testbed.Site(t, "shop",
		lb.Route{Host: "x"},
		lb.Route{Host: "x", Path: "/v1/", Rules: lb.Rules{StripPrefix: true}},
		lb.Route{Host: "twins", Listener: "web", Path: "/v1", Rules: lb.Rules{StripPrefix: true}},
		lb.Route{Host: "twins", Path: "/v1", Rules: lb.Rules{Rewrite: lb.Rewrite{Prefix: "/lost"}}})
	testbed.Throughout(t, []lb.Service{shop}, func(b *testbed.Balancer, _ bool) {
		const claim = "X-Forwarded-Prefix: /mine"
		for _, host := range []string{"x", "twins"} {
			dump := b.Reply(host+"/v1/dump", claim)
			assert.Regexp(t, `(?s)^GET /dump .*X-Forwarded-Prefix: /v1\r`, dump)
			assert.NotContains(t, dump, "mine")
		}
		assert.NotContains(t, b.Reply("x/dump", claim), "Prefix")
	})
}

func TestCompression(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("the same words again\n", 5000)
	endpoint := testbed.ServeHTTP(t, "shop", nil, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", r.URL.RawQuery)
		_, _ = io.WriteString(w, text)
	})
	shop := lb.Service{Name: "shop", Routes: []lb.Route{{}}, Compress: true, Rules: lb.Rules{MaxBody: 100}, Endpoints: []lb.Endpoint{endpoint}}
	testbed.Throughout(t, []lb.Service{shop}, func(b *testbed.Balancer, _ bool) {
		packed := b.Reply("x/?application/json", "Accept-Encoding: gzip")
		assert.Less(t, len(packed), len(text)/10)
		reader, err := gzip.NewReader(strings.NewReader(packed))
		require.NoError(t, err)
		unpacked, err := io.ReadAll(reader)
		require.NoError(t, err)
		assert.Equal(t, text, string(unpacked))
		assert.Equal(t, text, b.Reply("x/?application/json"))
		assert.Equal(t, text, b.Reply("x/?text/event-stream", "Accept-Encoding: gzip"))
	})
}

func TestTheValuesOfRulesChangeWithNoReload(t *testing.T) {
	t.Parallel()
	shop := testbed.Site(t, "shop")
	version := func(n int) lb.Service {
		shop.Routes = []lb.Route{
			{Path: "/respond", Rules: lb.Rules{Respond: &lb.Respond{Status: 420 + n, ContentType: fmt.Sprint("text/", n)}}},
			{Path: "/redirect", Rules: lb.Rules{Redirect: &lb.Redirect{Port: n, Status: 300 + n}}},
			{Path: "/(rewrite)", Match: lb.Regex, Rules: lb.Rules{Rewrite: lb.Rewrite{Path: fmt.Sprint("/$1/", n, "/dump")}}},
			{Path: "/login", Rules: lb.Rules{BasicAuth: &lb.BasicAuth{Users: []string{fmt.Sprint(n, testbed.APR1User)}}}},
			{Path: "/limits", Rules: lb.Rules{MaxBody: lb.Size(n), RateLimit: &lb.RateLimit{Requests: 100 * n, Per: time.Minute}}},
		}
		return shop
	}
	b := testbed.Serve(t)
	b.Put("test", version(1))
	worker := b.Worker()
	for n := 2; n <= 3; n++ {
		b.Put("test", version(n))
		assert.Equal(t, []string{fmt.Sprint(420 + n), fmt.Sprint(300 + n)}, []string{b.Reply("x/respond"), b.Reply("x/redirect")})
		assert.Contains(t, b.Reply("x/rewrite"), fmt.Sprint("GET /rewrite/", n))
		assert.Equal(t, "shop", b.Reply("x/login", testbed.Login(fmt.Sprint(n, "apr"), testbed.APR1Password)))
		assert.Equal(t, "401", b.Reply("x/login", testbed.Login(fmt.Sprint(n-1, "apr"), testbed.APR1Password)))
		assert.Equal(t, 200, testbed.WithBody("POST x/limits", n).To(b).Status)
		assert.Equal(t, 413, testbed.WithBody("POST x/limits", n+1).To(b).Status)
	}
	assert.Equal(t, worker, b.Worker())
}

func TestOriginsWithTwoStars(t *testing.T) {
	t.Parallel()
	allowing := func(path, origin string) lb.Route {
		return lb.Route{Path: path, Rules: lb.Rules{CORS: &lb.CORS{Origins: []string{origin}, Credentials: true}}}
	}
	b := testbed.Serve(t, testbed.Site(t, "shop", allowing("/deep", "https://**.eu.test"), allowing("/any", "**")))
	told := func(path, origin string) string {
		return b.Request("x"+path, "Origin: "+origin).Header.Get("Access-Control-Allow-Origin")
	}
	for _, origin := range []string{"https://a.eu.test", "https://a.b.c.d.eu.test"} {
		assert.Equal(t, origin, told("/deep", origin))
	}
	for _, origin := range []string{"https://eu.test", "http://a.eu.test", "https://a.eu.test.evil", "https://aeu.test"} {
		assert.Empty(t, told("/deep", origin))
		assert.Equal(t, origin, told("/any", origin))
	}
}
