package rules_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestHeadersPrefixesAndRedirects(t *testing.T) {
	t.Parallel()
	service := testbed.Site(t, "shop",
		lb.Route{Path: "/"},
		lb.Route{Path: "/a.p(i)+/", Rules: lb.Rules{StripPrefix: true, RequestHeaders: map[string]string{"X-Who": "route"}}},
		lb.Route{Path: "/pay", Rules: lb.Rules{RedirectHTTPS: true}},
	)
	service.RequestHeaders = map[string]string{"X-Who": "service", "X-Text": testbed.Awkward, "X-Secret": ""}
	service.ResponseHeaders = map[string]string{"X-Text": testbed.Awkward}
	secure := testbed.Address()
	b := testbed.Run(t, lb.Config{Services: []lb.Service{service}, Listeners: append(testbed.Listening(lb.HTTP), lb.Listener{Name: "secure", Bind: secure, Protocol: lb.HTTPS})})

	response := b.Do(traffic.Request{Path: "/dump", Header: []string{"X-Secret: s", "X-Who: client"}})
	assert.Contains(t, response.Body, "X-Text: "+testbed.Awkward+"\r\nX-Who: service\r\n")
	assert.NotContains(t, response.Body, "X-Secret")
	assert.Equal(t, testbed.Awkward, response.Header.Get("X-Text"))
	assert.Regexp(t, `(?s)^GET /x/dump\?q=1 .*X-Who: route`, b.Who("", "/a.p(i)+/x/dump?q=1"))

	_, port, _ := net.SplitHostPort(secure)
	for host, location := range map[string]string{"shop.test": "https://shop.test/pay?a=1", "shop.test:8080": "https://shop.test:" + port + "/pay?a=1"} {
		response = b.Do(traffic.Request{Host: host, Path: "/pay?a=1", Header: []string{"X-Forwarded-Proto: https"}})
		assert.Equal(t, []string{"308", location}, []string{fmt.Sprint(response.Status), response.Header.Get("Location")})
	}
	response, err := testbed.OverTLS(t, secure, "shop.test").Do(traffic.Request{Path: "/pay"})
	require.NoError(t, err)
	assert.Equal(t, "shop", response.Body)
}

func TestAllowListsAndTrustedProxies(t *testing.T) {
	t.Parallel()
	many := []string{"127.0.0.8/30", "10.1.1.1"}
	for i := range 200 {
		many = append(many, fmt.Sprint("10.2.0.", i))
	}
	listeners := append(testbed.Listening(lb.HTTP), lb.Listener{Name: "raw", Bind: testbed.Address(), Protocol: lb.TCP})
	listeners[0].TrustedProxies = []string{"127.0.0.20"}
	raw := testbed.Site(t, "raw", lb.Route{Listener: "raw"})
	raw.Allow = many
	b := testbed.Run(t, lb.Config{Listeners: listeners, Services: []lb.Service{raw, testbed.Site(t, "shop", lb.Route{}, lb.Route{Path: "/admin", Rules: lb.Rules{Allow: many}})}})
	for _, tc := range []struct {
		source, path, forwarded string
		status                  int
	}{
		{"127.0.0.9", "/admin", "", 200}, {"127.0.0.7", "/", "", 200}, {"127.0.0.7", "/admin", "", 403},
		{"127.0.0.7", "/admin", "10.1.1.1", 403}, {"127.0.0.20", "/admin", "10.1.1.1", 200}, {"127.0.0.20", "/admin", "10.1.1.1, 10.9.9.9", 403},
		{"127.0.0.7", "/x/../admin", "", 403}, {"127.0.0.7", "//admin", "", 403}, {"127.0.0.7", "/%61dmin", "", 403}, {"127.0.0.7", "/a%20b", "", 200},
	} {
		response, err := testbed.From(t, tc.source, b.Address, traffic.Request{Path: tc.path, Header: []string{"X-Forwarded-For: " + tc.forwarded}}, "")
		require.NoError(t, err)
		assert.Equal(t, tc.status, response.Status, "%+v", tc)
	}
	response, err := testbed.From(t, "127.0.0.20", b.Address, traffic.Request{Path: "/dump", Header: []string{"X-Forwarded-For: 10.1.1.1", "X-Forwarded-Proto: https"}}, "")
	require.NoError(t, err)
	assert.Regexp(t, `X-Forwarded-For: 10.1.1.1\r\nX-Forwarded-For: 127.0.0.20\r\n.*\nX-Forwarded-Port: \d+\r\nX-Forwarded-Proto: https`, response.Body)

	_, err = testbed.From(t, "127.0.0.9", listeners[1].Bind, traffic.Request{}, "")
	require.NoError(t, err)
	_, err = testbed.From(t, "127.0.0.7", listeners[1].Bind, traffic.Request{}, "")
	require.Error(t, err)
}

func TestTheProxyProtocolInAndOutOnIPv6(t *testing.T) {
	t.Parallel()
	backend, err := new(net.ListenConfig).Listen(t.Context(), "tcp", testbed.Address())
	require.NoError(t, err)
	defer func() { _ = backend.Close() }()
	go func() {
		for conn, err := backend.Accept(); err == nil; conn, err = backend.Accept() {
			reader := bufio.NewReader(conn)
			line, _ := reader.ReadString('\n')
			if request, err := http.ReadRequest(reader); err == nil {
				_, _ = fmt.Fprintf(conn, "HTTP/1.0 200 OK\r\n\r\n%s%s %s", line, request.Header.Get("X-Forwarded-For"), request.Header.Get("X-Forwarded-Port"))
			}
			_ = conn.Close()
		}
	}()
	free := testbed.StartAppAt(t, "free", "[::1]:0")
	free.Kill()
	service := testbed.Shop()
	service.SendProxy = 1
	service.Health = lb.Health{Path: "/"}
	b := testbed.Run(t, lb.Config{Services: []lb.Service{service}, Listeners: []lb.Listener{{Name: "web", Bind: free.Address, AcceptProxy: true}}})
	b.Send(lb.Event{Type: lb.Add, Service: "shop", ID: "a", Address: backend.Addr().String()})
	b.Await(lb.Serving, "shop/a") // its check speaks the protocol too
	const line = "PROXY TCP4 10.1.1.1 10.2.2.2 5555 443\r\n"
	response, err := testbed.From(t, "::1", b.Address, traffic.Request{}, line)
	require.NoError(t, err)
	assert.Equal(t, line+"10.1.1.1 443", response.Body)
}

func TestASplitChangesWithoutAReloadAndKeepsTheServicesRules(t *testing.T) {
	t.Parallel()
	stable, canary, third := testbed.Site(t, "stable"), testbed.Site(t, "canary"), testbed.Site(t, "third")
	stable.RequestHeaders = map[string]string{"X-From": "stable"}
	b := testbed.Serve(t, canary, third)
	split := func(weights ...int) map[string]int {
		stable.Routes = []lb.Route{{Split: []lb.Share{
			{Service: "stable", Weight: weights[0]}, {Service: "canary", Weight: weights[1]}, {Service: "third", Weight: weights[2]}, {Service: "absent", Weight: 50},
		}}}
		b.Put("team", stable)
		return b.Spread("", 1000)
	}
	counts := split(70, 20, 10)
	worker := b.Worker()
	for name, share := range map[string]int{"stable": 700, "canary": 200, "third": 100} {
		assert.InDelta(t, share, counts[name], 80, name) // over five standard deviations
	}
	assert.Equal(t, map[string]int{"canary": 1000}, split(0, 1, 0))
	assert.Contains(t, b.Who("", "/dump"), "X-From: stable")
	assert.Equal(t, worker, b.Worker())
	assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, "split to absent")
}

func TestErrorPages(t *testing.T) {
	t.Parallel()
	page := "<h1>\n\n\t" + testbed.Awkward + ` \n` + " é</h1>\n" + strings.Repeat("x", 11_000)
	listeners := testbed.Listening(lb.HTTP)
	listeners[0].ErrorPages = map[int]string{404: "no route", 503: "listener"}
	own := lb.Route{Host: "both", Path: "/own", Rules: lb.Rules{ErrorPages: map[int]string{503: page}}}
	b := testbed.Run(t, lb.Config{Listeners: listeners, Services: []lb.Service{
		{Name: "plain", Routes: []lb.Route{{Host: "plain"}}},
		{Name: "paged", Routes: []lb.Route{{Host: "paged"}}, Rules: lb.Rules{ErrorPages: map[int]string{503: page}}},
		{Name: "both", Routes: []lb.Route{{Host: "both"}, own}, Rules: lb.Rules{ErrorPages: map[int]string{503: "service"}}},
	}})
	for _, tc := range [][4]string{{"none", "/", "404", "no route"}, {"plain", "/", "503", "listener"}, {"paged", "/", "503", page}, {"both", "/", "503", "service"}, {"both", "/own", "503", page}} {
		response := b.Do(traffic.Request{Host: tc[0], Path: tc[1]})
		assert.Equal(t, tc[2], fmt.Sprint(response.Status))
		assert.True(t, tc[3] == strings.TrimRight(response.Body, "\n"), "%s%s: %.100q", tc[0], tc[1], response.Body) //nolint:testifylint // a diff would be pages long
	}
}

func TestSnippetsAndTheAccessLog(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	log := testbed.StartSyslog(t)
	service := testbed.Shop(a)
	service.Snippet = "http-request auth if { path /private } !{ http_auth(staff) }\ndefault-server maxconn 7\nserver sorry 127.0.0.1:1 backup"
	b := testbed.Run(t, lb.Config{Services: []lb.Service{service}, AccessLog: log.Address, Snippets: lb.Snippets{
		Global: "description from the snippet\nuserlist staff\n  user ada insecure-password pw", Defaults: "option forwardfor header X-Client",
	}})
	assert.Contains(t, b.Ask("show info"), "from the snippet")
	assert.Equal(t, "401", b.Who("", "/private"))
	assert.Contains(t, b.Who("", "/dump"), "X-Client: 127.")
	b.AwaitAudit()
	assert.Equal(t, []string{"sorry", "a"}, b.Servers("shop"), "a snippet's server is the user's")

	idle := traffic.Conn{Address: b.Address}
	defer idle.Close()
	_, err := idle.Do(traffic.Request{})
	require.NoError(t, err)
	b.Send(testbed.Add(other))
	assert.Contains(t, b.Records(lb.KindReloaded)[0].Message, "a snippet has default-server")
	_, err = idle.Do(traffic.Request{Path: "/handed-off"})
	require.NoError(t, err)
	testbed.Eventually(t, "the old worker has gone", func() bool { return b.Status().HAProxy.OldWorkers == 0 })
	b.Who("", "/last")
	testbed.Eventually(t, "it is logged", func() bool { return strings.Contains(log.Text.String(), "GET /last ") })
	assert.Equal(t, 1, strings.Count(log.Text.String(), "GET /handed-off "))
	assert.NotContains(t, log.Text.String(), ":handoff")
}

func TestRoutesThatShareAKeyKeepEveryRestriction(t *testing.T) {
	t.Parallel()
	allow := func(ranges ...string) lb.Rules { return lb.Rules{Allow: ranges} }
	inner := allow("127.0.9.0/24")
	for name, tc := range map[string]struct {
		routes []lb.Route
		// The last bytes of the clients that get in, on each listener.
		web, spare string
	}{
		"one names the listener": {[]lb.Route{{Listener: "web", Host: "shop.test", Rules: inner}, {Host: "shop.test"}}, "9.1 9.200", "9.1 9.200 8.1"},
		"the other does":         {[]lb.Route{{Listener: "web", Host: "shop.test"}, {Host: "shop.test", Rules: inner}}, "9.1 9.200", "9.1 9.200"},
		"spelt differently":      {[]lb.Route{{Host: "shop.test"}, {Host: "SHOP.test.", Path: "/", Rules: inner}}, "9.1 9.200", "9.1 9.200"},
		"two lists":              {[]lb.Route{{Host: "shop.test", Rules: inner}, {Host: "shop.test", Rules: allow("127.0.9.128/25", "127.0.8.1")}}, "9.200", "9.200"},
		"with nothing in common": {[]lb.Route{{Host: "shop.test", Rules: inner}, {Listener: "web", Host: "shop.test", Rules: allow("127.0.8.1")}}, "", "9.1 9.200"},
		"one is split": {
			[]lb.Route{{Host: "shop.test", Split: []lb.Share{{Service: "canary", Weight: 1}}}, {Host: "shop.test", Rules: inner}}, "9.1 9.200", "9.1 9.200",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			listeners := append(testbed.Listening(lb.HTTP), lb.Listener{Name: "spare", Bind: testbed.Address()})
			b := testbed.Run(t, lb.Config{Listeners: listeners, Services: []lb.Service{testbed.Site(t, "shop", tc.routes...), testbed.Site(t, "canary")}})
			for i, want := range []string{tc.web, tc.spare} {
				var admitted []string
				for _, client := range []string{"9.1", "9.200", "8.1"} {
					response, err := testbed.From(t, "127.0."+client, listeners[i].Bind, traffic.Request{Host: "shop.test"}, "")
					require.NoError(t, err)
					if response.Status != http.StatusForbidden {
						admitted = append(admitted, client)
					}
				}
				assert.Equal(t, want, strings.Join(admitted, " "), listeners[i].Name)
			}
			assert.Empty(t, b.Status().Problems)
		})
	}
}
