package lb_test

import (
	"net"
	"strings"
	"testing"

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
		Services: []lb.Service{site(t, "shop", lb.Route{}, lb.Route{Path: "/pay", Rules: lb.Rules{RedirectHTTPS: true}})},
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
		{behind, proxy, "inner:8080", "Host: y", "80", "https://y"},
		{behind, proxy, "x", "Proto: https", "443", ""},
		{behind, proxy, "inner:8080", "Host: y|Proto: https", "443", ""},
		{behind, proxy, "inner:8080", "Host: y:9443|Proto: https", "9443", ""},
	} {
		request := traffic.Request{Host: tc.host}
		for header := range strings.FieldsFuncSeq(tc.said, func(r rune) bool { return r == '|' }) {
			request.Header = append(request.Header, "X-Forwarded-"+header)
		}
		request.Path = "/dump"
		response, err := from(t, tc.source, tc.listener, request, "")
		require.NoError(t, err)
		assert.Contains(t, response.Body, "X-Forwarded-Port: "+tc.port+"\r\n", "%+v", tc)

		request.Path = "/pay"
		response, err = from(t, tc.source, tc.listener, request, "")
		require.NoError(t, err)
		assert.Equal(t, tc.location, strings.TrimSuffix(response.Header.Get("Location"), "/pay"), "%+v", tc)
	}
	assert.Empty(t, b.Status().Problems)
}

func TestAnIPv4ClientOfAnIPv6SocketHasItsPlainAddress(t *testing.T) {
	a, _ := twoApps(t)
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
		forceReload(b, "a")
	}
	for given, want := range map[string]string{"::ffff:10.1.1.1": "10.1.1.1", "2002:a01:101::1": "2002:a01:101::1"} {
		response, err := from(t, "127.0.0.1", proxied, traffic.Request{Path: "/dump"}, "PROXY TCP6 "+given+" ::1 5555 443\r\n")
		require.NoError(t, err)
		assert.Contains(t, response.Body, "X-Forwarded-For: "+want+"\r\n")
	}
}
