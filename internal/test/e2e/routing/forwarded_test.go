package routing_test

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestRedirectsAndTheForwardedPortFollowWhatTheClientUsed(t *testing.T) {
	t.Parallel()
	const client, proxy = "127.0.0.7", "127.0.0.20"
	plain, behind, secure := testbed.Address(), testbed.Address(), testbed.Address()
	_, httpsPort, _ := net.SplitHostPort(secure)
	b := testbed.Run(t, lb.Config{
		Services: []lb.Service{testbed.Site(t, "shop", lb.Route{}, lb.Route{Path: "/pay", Rules: lb.Rules{RedirectHTTPS: true}})},
		Listeners: []lb.Listener{
			{Name: "plain", Bind: plain},
			{Name: "behind", Bind: behind, TrustedProxies: []string{proxy}},
			{Name: "secure", Bind: secure, Protocol: lb.HTTPS},
		},
	})
	for _, tc := range []struct{ listener, source, host, said, port, location string }{
		{plain, client, "x", "", "80", "https://x"},
		{plain, client, "x:80", "", "80", "https://x"},
		{plain, client, "x:8080", "", "8080", "https://x:" + httpsPort},
		{plain, client, "[::1]", "", "80", "https://[::1]"},
		{plain, client, "[::1]:80", "", "80", "https://[::1]"},
		{plain, client, "[::1]:8080", "", "8080", "https://[::1]:" + httpsPort},
		{plain, client, "x:8080", "Host: y|Port: 80", "8080", "https://x:" + httpsPort},
		{behind, client, "x:8080", "Host: y|Port: 80|Proto: https", "8080", "https://x:" + httpsPort},
		{behind, proxy, "x:8080", "", "8080", "https://x:" + httpsPort},
		{behind, proxy, "x:8080", "Port: 80", "80", "https://x"},
		{behind, proxy, "x:8080", "Host: y", "80", "https://x"},
		{behind, proxy, "x", "Proto: https", "443", ""},
		{behind, proxy, "inner:8080", "Host: y|Proto: https", "443", ""},
		{behind, proxy, "inner:8080", "Host: y:9443|Proto: https", "9443", ""},
	} {
		request := traffic.Request{Host: tc.host}
		for header := range strings.FieldsFuncSeq(tc.said, func(r rune) bool { return r == '|' }) {
			request.Header = append(request.Header, "X-Forwarded-"+header)
		}
		request.Path = "/dump"
		response, err := testbed.From(t, tc.source, tc.listener, request, "")
		require.NoError(t, err)
		assert.Contains(t, response.Body, "X-Forwarded-Port: "+tc.port+"\r\n", "%+v", tc)

		request.Path = "/pay"
		response, err = testbed.From(t, tc.source, tc.listener, request, "")
		require.NoError(t, err)
		assert.Equal(t, tc.location, strings.TrimSuffix(response.Header.Get("Location"), "/pay"), "%+v", tc)
	}
	assert.Empty(t, b.Status().Problems)
}

func TestAnIPv4ClientOfAnIPv6SocketHasItsPlainAddress(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	free := testbed.StartAppAt(t, "free", "[::]:0")
	free.Kill()
	_, port, _ := net.SplitHostPort(free.Address)
	proxied := testbed.Address()
	b := testbed.Run(t, lb.Config{
		Services:  []lb.Service{testbed.Shop(a)},
		Listeners: []lb.Listener{{Name: "both", Bind: "[::]:" + port}, {Name: "proxied", Bind: proxied, AcceptProxy: true}},
	})

	client := traffic.Conn{Address: "127.0.0.1:" + port}
	defer client.Close()
	for range 2 { // the second is handed off
		response, err := client.Do(traffic.Request{Path: "/dump"})
		require.NoError(t, err)
		assert.Contains(t, response.Body, "X-Forwarded-For: 127.0.0.1\r\n")
		b.ForceReload("a")
	}
	for given, want := range map[string]string{"::ffff:10.1.1.1": "10.1.1.1", "2002:a01:101::1": "2002:a01:101::1"} {
		response, err := testbed.From(t, "127.0.0.1", proxied, traffic.Request{Path: "/dump"}, "PROXY TCP6 "+given+" ::1 5555 443\r\n")
		require.NoError(t, err)
		assert.Contains(t, response.Body, "X-Forwarded-For: "+want+"\r\n")
	}
}

func TestAListenerCanRequireHTTPS(t *testing.T) {
	t.Parallel()
	service := testbed.Site(t, "shop", lb.Route{}, lb.Route{Path: "/own", Rules: lb.Rules{ResponseHeaders: map[string]string{"Strict-Transport-Security": "max-age=5"}}})
	secure := lb.Listener{Name: "secure", Bind: testbed.Address(), Protocol: lb.HTTPS}
	b := testbed.Run(t, lb.Config{Listeners: append(testbed.Listening(lb.HTTP), secure), Services: []lb.Service{service}})
	assert.Equal(t, "shop", b.Who("shop.test", "/"))
	config := b.Config
	config.Listeners = slices.Clone(config.Listeners)
	config.Listeners[0].RedirectHTTPS = true
	config.Listeners[1].HSTS = 8760 * time.Hour
	b.Live(b.ConfigureContext(t.Context(), config))

	response := b.Do(traffic.Request{Host: "shop.test", Path: "/a?b", Header: []string{"X-Forwarded-Proto: https"}})
	assert.Equal(t, 308, response.Status)
	assert.Equal(t, "https://shop.test/a?b", response.Header.Get("Location"))
	assert.Equal(t, "shop", b.Who("shop.test", "/.well-known/acme-challenge/To_ken-1"))
	assert.Equal(t, "308", b.Who("shop.test", "/.well-known/acme-challenge/../../a"))
	found, err := b.Explain(t.Context(), "http://shop.test")
	require.NoError(t, err)
	assert.Contains(t, found[0].Steps[0].Detail, "redirects")

	client := testbed.OverTLS(t, secure.Bind, "shop.test")
	for range 2 { // the second is handed off
		for path, want := range map[string]string{"/": "max-age=31536000", "/own": "max-age=5"} {
			response, err := client.Do(traffic.Request{Path: path})
			require.NoError(t, err)
			assert.Equal(t, []string{want}, response.Header["Strict-Transport-Security"])
		}
		b.Put("other", testbed.Unusual("unusual"))
	}

	config.Listeners[0].HSTS = time.Hour
	config.Listeners[1].RedirectHTTPS = true
	require.ErrorContains(t, config.Validate(), "only from an https listener")
	require.ErrorContains(t, config.Validate(), "only an http listener can redirect")
}

func TestStrictForwardingBelievesOnlyATrustedProxy(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	listeners := append(testbed.Listening(lb.HTTP), lb.Listener{Name: "alone", Bind: testbed.Address()})
	listeners[0].TrustedProxies = []string{"127.0.0.20"}
	b := testbed.Run(t, lb.Config{Listeners: listeners, Services: []lb.Service{testbed.Shop(a)}})
	request := traffic.Request{Host: "shop.test", Path: "/dump", Header: []string{
		"X-Real-IP: 10.6.6.6", "X-Forwarded-For: 10.1.1.1", "X-Forwarded-Host: said.test", "Forwarded: for=10.1.1.1",
	}}
	for _, address := range []string{b.Address, listeners[1].Bind} {
		response, err := testbed.From(t, "127.0.0.7", address, request, "")
		require.NoError(t, err)
		assert.Contains(t, response.Body, "X-Real-Ip: 127.0.0.7\r\n")
		assert.Contains(t, response.Body, "X-Forwarded-Host: shop.test\r\n")
		assert.NotRegexp(t, `10\.[16]\.[16]\.|said`, response.Body)
	}
	response, err := testbed.From(t, "127.0.0.20", b.Address, request, "")
	require.NoError(t, err)
	for _, line := range []string{"X-Real-Ip: 10.1.1.1", "X-Forwarded-Host: said.test", "Forwarded: for=10.1.1.1"} {
		assert.Contains(t, response.Body, line+"\r\n")
	}
}

func TestNoHeaderInWhichAClientLiesAboutItselfReachesTheApp(t *testing.T) {
	t.Parallel()
	var lies []string
	for name := range strings.FieldsSeq(`X-Real-IP X_Real_IP X-Forwarded-For X_Forwarded_For X-Forwarded-Host X-Forwarded-Proto X-Forwarded-Port
		X-Forwarded-Prefix X-Forwarded-Ssl X-Forwarded-Scheme X-Forwarded-Server X-Scheme Forwarded Proxy Client-IP X-Client-IP True-Client-IP X-Cluster-Client-IP`) {
		lies = append(lies, name+": lie")
	}
	testbed.Throughout(t, []lb.Service{testbed.Site(t, "shop", lb.Route{})}, func(b *testbed.Balancer, _ bool) {
		seen := b.Reply("x/dump", append(lies, "X-Forwarded-Other: kept")...)
		assert.NotContains(t, seen, "lie")
		assert.Contains(t, seen, "X-Forwarded-Other: kept")
	})

	listeners := testbed.Listening(lb.HTTP)
	listeners[0].StrictForwarding = new(false)
	b := testbed.Run(t, lb.Config{Listeners: listeners, Services: []lb.Service{testbed.Site(t, "shop", lb.Route{})}})
	assert.Contains(t, b.Reply("x/dump", lies...), "X-Real-Ip: lie")
}

func TestTheClientIsTheLastAddressThatIsNotTrusted(t *testing.T) {
	t.Parallel()
	const proxy = "127.0.0.20"
	listeners := testbed.Listening(lb.HTTP)
	listeners[0].TrustedProxies = []string{proxy, "10.9.0.0/16", "fd00:9::/32"}
	b := testbed.Run(t, lb.Config{Listeners: listeners, Services: []lb.Service{testbed.Site(t, "shop", lb.Route{},
		lb.Route{Path: "/private", Rules: lb.Rules{Allow: []string{"127.0.0.0/8", "10.0.0.0/8"}}},
		lb.Route{Path: "/anyone", Rules: lb.Rules{Allow: []string{"0.0.0.0/1", "128.0.0.0/1", "::/0"}}},
		lb.Route{Path: "/denied", Rules: lb.Rules{Deny: []string{"192.0.2.1"}}},
		lb.Route{Path: "/limited", Rules: lb.Rules{RateLimit: &lb.RateLimit{Requests: 1, Per: time.Hour}}},
		lb.Route{Path: "/pay", Rules: lb.Rules{RedirectHTTPS: true}},
	)}})
	send := func(path, header string) traffic.Response {
		return testbed.Call{Line: "x" + path, Source: proxy, Header: strings.Split(header, "|")}.To(b)
	}
	const unreadable = "0.0.0.0"
	for header, client := range (testbed.Pairs{
		"X-Forwarded-For: 192.0.2.1":                                        "192.0.2.1",
		"X-Forwarded-For: 192.0.2.1:5678":                                   "192.0.2.1",
		"X-Forwarded-For: ::ffff:192.0.2.1":                                 "192.0.2.1",
		"X-Forwarded-For: 10.1.1.1, 192.0.2.1, 10.9.0.1":                    "192.0.2.1",
		"X-Forwarded-For: 192.0.2.1,10.9.0.1:80|X-Forwarded-For: fd00:9::1": "192.0.2.1",
		"X-Forwarded-For: 2001:db8::1":                                      "2001:db8::1",
		"X-Forwarded-For: [2001:db8::1]":                                    "2001:db8::1",
		"X-Forwarded-For: [2001:db8::1]:5678, [fd00:9::1]:80":               "2001:db8::1",
		"X-Forwarded-For: 10.9.0.2, 10.9.0.1":                               "10.9.0.2",
		"X-Real-IP: 192.0.2.1":                                              "192.0.2.1",
		`Forwarded: for=10.1.1.1, proto=https;for="[2001:db8::1]:5678"`:     "2001:db8::1",
		"Forwarded: for=192.0.2.1;by=10.9.0.1":                              "192.0.2.1",
		"Accept: */*":                                                       proxy,
		"X-Forwarded-For: unknown":                                          unreadable,
		"X-Forwarded-For: 10.1.1.1, _hidden, 10.9.0.1":                      unreadable,
		"Forwarded: for=unknown":                                            unreadable,
		"X-Forwarded-For: 192.0.2.1" + strings.Repeat(", 10.9.0.1", 7):      "192.0.2.1",
		"X-Forwarded-For: 192.0.2.1" + strings.Repeat(", 10.9.0.1", 8):      unreadable,
	}) {
		assert.Contains(t, send("/dump", header).Body, "X-Real-Ip: "+client+"\r\n", header)
		isPrivate := client == proxy || strings.HasPrefix(client, "10.")
		assert.Equal(t, isPrivate, send("/private", header).Status == 200, header)
		assert.Equal(t, client != unreadable, send("/anyone", header).Status == 200, header)
		assert.Equal(t, client != unreadable && client != "192.0.2.1", send("/denied", header).Status == 200, header)
	}

	var statuses []int
	for _, client := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.1"} {
		statuses = append(statuses, send("/limited", "X-Forwarded-For: "+client+", 10.9.0.1").Status)
	}
	assert.Equal(t, []int{200, 200, 429}, statuses)
	for scheme, status := range map[string]int{"wss": 200, "HTTPS": 200, "ws": 308, "http": 308} {
		assert.Equal(t, status, send("/pay", "X-Forwarded-Proto: "+scheme).Status, scheme)
	}
}
