package tls_test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestCertificateFilesAreFollowedWithoutAReload(t *testing.T) {
	t.Parallel()
	dir := testbed.Dir(t)
	write := func(name, text string) { testbed.Write(t, filepath.Join(dir, name), text) }
	first := testbed.NewCert(t, "first", "first.test")
	pair := testbed.NewCert(t, "pair", "*.pair.test")
	bot := testbed.NewCert(t, "bot", "bot.test")
	write("a.pem", "Bag Attributes\r\n\r\n"+strings.ReplaceAll(first.Key+"\n"+first.Chain, "\n", "\r\n"))
	write("b.crt", pair.Chain)
	write("b.key", pair.Key)
	write("bot.test/fullchain.pem", bot.Chain)
	write("bot.test/privkey.pem", bot.Key)
	write("broken.pem", first.Chain+pair.Key)
	b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.HTTPS, dir)})
	worker := b.Worker()
	await := func(host, label string) {
		t.Helper()
		testbed.Eventually(t, host+" gets "+label, func() bool { return testbed.Served(b.Address, host) == label })
	}
	for host, label := range map[string]string{"first.test": "first", "x.pair.test": "pair", "BOT.test": "bot", "other.test": "first"} {
		assert.Equal(t, label, testbed.Served(b.Address, host))
	}
	assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, "private key does not match")
	require.NoError(t, os.Remove(filepath.Join(dir, "broken.pem")))

	renewed := testbed.NewCert(t, "renewed", "bot.test", "more.test")
	write("bot.test/fullchain.pem", renewed.Chain) // and its key is yet to come
	write("c.pem", testbed.NewCert(t, "added", "added.test").PEM())
	await("added.test", "added")
	assert.Equal(t, "bot", testbed.Served(b.Address, "bot.test"), "the last good version")
	write("bot.test/privkey.pem", renewed.Key)
	await("bot.test", "renewed")
	await("more.test", "renewed")

	require.NoError(t, os.Remove(filepath.Join(dir, "a.pem")))
	await("first.test", "pair")
	assert.Empty(t, b.Status().Problems)
	assert.Equal(t, worker, b.Worker())

	var files []string
	testbed.Eventually(t, "old keys are deleted", func() bool {
		files, _ = filepath.Glob(filepath.Join(b.Config.StateDir, "certs/web/*.pem"))
		list := b.File("certs/web/list")
		return len(files) == 4 && strings.Contains(list, "more.test") && !strings.Contains(list, "first.test")
	})
	for _, file := range append(files, filepath.Join(b.Config.StateDir, "state.db")) {
		info, err := os.Stat(file)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	}
	status, err := json.Marshal(b.Status())
	require.NoError(t, err)
	assert.NotContains(t, string(status)+b.Log.String()+b.File("haproxy.log"), strings.Split(renewed.Key, "\n")[1])
}

func TestCertificatesFromTheLibrary(t *testing.T) {
	t.Parallel()
	config := testbed.Complete(t, lb.Config{Listeners: testbed.Listening(lb.HTTPS), HAProxy: lb.HAProxy{KeepRunning: true}})
	b := testbed.Run(t, config)
	worker := b.Worker()
	assert.Contains(t, testbed.Served(b.Address, "shop.test"), "no certificate")
	put := func(list ...lb.Certificate) (lb.Revision, error) {
		return b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Certificates: list})
	}
	shop := lb.Certificate{Name: "shop", PEM: testbed.NewCert(t, "one", "shop.test").PEM()}
	fallback := lb.Certificate{Name: "fallback", PEM: testbed.NewCert(t, "fallback", "fallback.test").PEM(), Default: true}
	b.Live(put(shop, fallback))
	assert.Equal(t, "one", testbed.Served(b.Address, "shop.test"))
	assert.Equal(t, "fallback", testbed.Served(b.Address, "other.test"))

	shop.PEM = testbed.NewCert(t, "two", "shop.test").PEM()
	b.Live(put(shop, fallback))
	_, err := put(lb.Certificate{Name: "shop", PEM: shop.PEM[:200]}, fallback)
	require.ErrorIs(t, err, lb.ErrRejected)
	b.Stop()
	b = testbed.Run(t, config)
	assert.Equal(t, "two", testbed.Served(b.Address, "shop.test"))
	b.Live(put(fallback))
	assert.Equal(t, "fallback", testbed.Served(b.Address, "shop.test"))
	assert.Equal(t, worker, b.Worker(), "neither the changes nor the restart reloaded")

	hosts := make([]string, 500)
	for i := range hosts {
		hosts[i] = fmt.Sprintf("host-with-a-long-name-%d.test", i)
	}
	b.Live(put(lb.Certificate{Name: "large", PEM: testbed.NewCert(t, "large", hosts...).PEM()}))
	assert.Equal(t, "large", testbed.Served(b.Address, hosts[499]))
	assert.Contains(t, b.Records(lb.KindReloaded)[0].Message, "too large for the socket")

	old := testbed.AnyCert("shop.test")
	old.MinVersion = tls.VersionTLS10
	old.MaxVersion = tls.VersionTLS11
	_, err = testbed.DialTLS(b.Address, old)
	require.Error(t, err)
}

func TestTheHandOffKeepsWhatIsKnownOfTheClientAndAppliesRulesOnce(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	listeners := testbed.Listening(lb.HTTPS)
	listeners[0].Snippet = "http-request add-header Facts %[ssl_fc],%[ssl_fc_sni]\nhttp-response add-header Seen yes"
	b := testbed.Run(t, lb.Config{Listeners: listeners, Services: []lb.Service{testbed.Shop(a)}})
	client := testbed.OverTLS(t, b.Address, "shop.test")
	for range 2 {
		response, err := client.Do(traffic.Request{Path: "/dump", Header: []string{"X-Forwarded-For: 10.1.1.1", "X-Forwarded-Proto: gopher", "X-Forwarded-Port: 1"}})
		require.NoError(t, err)
		assert.Contains(t, response.Body, "Facts: 1,shop.test\r\nX-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Host: shop.test\r\nX-Forwarded-Port: 443\r\nX-Forwarded-Proto: https\r\n")
		assert.Equal(t, 1, strings.Count(response.Body, "Facts"))
		assert.Equal(t, []string{"yes"}, response.Header["Seen"])
		b.ForceReload("a")
	}
}

func TestGRPCStreamsOverHTTP2FromEndToEnd(t *testing.T) {
	t.Parallel()
	echo := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Protocol", r.Proto)
		w.Header().Set("Trailer", "Grpc-Status")
		message := make([]byte, 5)
		for _, err := io.ReadFull(r.Body, message); err == nil; _, err = io.ReadFull(r.Body, message) {
			_, _ = w.Write(message)
			_ = http.NewResponseController(w).Flush()
		}
		w.Header().Set("Grpc-Status", "0")
	}
	cert := testbed.NewCert(t, "inner", "inner.test")
	ca := filepath.Join(testbed.Dir(t), "ca.pem")
	testbed.Write(t, ca, cert.Chain)
	services := []lb.Service{
		{Name: "plain", Protocol: lb.GRPC, Routes: []lb.Route{{Path: "/plain"}}, Health: lb.Health{Path: "/"}},
		{Name: "secure", Protocol: lb.HTTP2, Routes: []lb.Route{{Path: "/secure"}}, Health: lb.Health{Path: "/"}, TLS: &lb.EndpointTLS{ServerName: "inner.test", CAFile: ca}},
	}
	b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.HTTPS), Services: services})
	worker := b.Worker()
	transport := &http.Transport{TLSClientConfig: testbed.AnyCert("shop.test"), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	for name, config := range map[string]*tls.Config{"plain": nil, "secure": cert.Server(t)} {
		b.Send(lb.Event{Type: lb.Add, Service: name, ID: "a", Address: testbed.ServeHTTP(t, "a", config, echo).Address})
		b.Await(lb.Serving, name+"/a")
		body, send := io.Pipe()
		request, err := http.NewRequestWithContext(testbed.Context(t), http.MethodPost, "https://"+b.Address+"/"+name, body)
		require.NoError(t, err)
		request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
		go func() { _, _ = io.WriteString(send, "first") }()
		response, err := transport.RoundTrip(request)
		require.NoError(t, err)
		_, err = io.ReadFull(response.Body, make([]byte, 5)) // before the request has ended
		require.NoError(t, err)
		go func() { _, _ = io.WriteString(send, "again"); _ = send.Close() }()
		rest, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, []string{"again", "HTTP/2.0", "HTTP/2.0", "0"}, []string{string(rest), response.Proto, response.Header.Get("Protocol"), response.Trailer.Get("Grpc-Status")})
	}
	assert.Equal(t, worker, b.Worker())
}

func TestTLSToEndpointsIsVerifiedByDefault(t *testing.T) {
	t.Parallel()
	cert := testbed.NewCert(t, "inner", "inner.test")
	ca := filepath.Join(testbed.Dir(t), "ca.pem")
	testbed.Write(t, ca, cert.Chain)
	endpoint := testbed.ServeHTTP(t, "a", cert.Server(t), func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, "sni "+r.TLS.ServerName) })
	want := map[string]string{"trusted": "sni inner.test", "misnamed": "503", "unknown": "503", "insecure": "sni "}
	var services []lb.Service
	for name, config := range map[string]*lb.EndpointTLS{
		"trusted": {ServerName: "inner.test", CAFile: ca}, "misnamed": {ServerName: "other.test", CAFile: ca},
		"unknown": {ServerName: "inner.test"}, "insecure": {Insecure: true},
	} {
		services = append(services, lb.Service{
			Name: name, TLS: config, Routes: []lb.Route{{Host: name}}, Retries: new(int), Health: lb.Health{Type: lb.HealthNone}, Endpoints: []lb.Endpoint{endpoint},
		})
	}
	b := testbed.Serve(t, services...)
	for name, answer := range want {
		assert.Equal(t, answer, b.Who(name, "/"), name)
	}
	assert.Empty(t, b.Status().Problems)
}

func TestTLSAndSNIListenersRouteByServerName(t *testing.T) {
	t.Parallel()
	for _, protocol := range []lb.Protocol{lb.TLS, lb.SNI} {
		var services []lb.Service
		for name, host := range map[string]string{"exact": "a.shop.test", "wild": "*.shop.test", "rest": ""} {
			var config *tls.Config
			if protocol == lb.SNI {
				config = testbed.NewCert(t, "of "+name).Server(t)
			}
			endpoint := testbed.ServeHTTP(t, name, config, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) })
			services = append(services, lb.Service{Name: name, Routes: []lb.Route{{Listener: "web", Host: host}}, Health: lb.Health{Type: lb.HealthNone}, Endpoints: []lb.Endpoint{endpoint}})
		}
		b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(protocol), Services: services})
		for host, name := range map[string]string{"A.shop.test": "exact", "b.shop.test": "wild", "other.test": "rest", "127.0.0.1": "rest"} {
			response, err := testbed.OverTLS(t, b.Address, host).Do(traffic.Request{})
			require.NoError(t, err)
			assert.Equal(t, name, response.Body)
			assert.Equal(t, protocol == lb.SNI, testbed.Served(b.Address, host) == "of "+name)
		}

		// A client that has connected, and has yet to say hello, is handed off too.
		silent := testbed.Dial(t, b.Address)
		testbed.Served(b.Address, "later.test") // so the first has been accepted
		b.Put("team", lb.Service{Name: "more"})
		late := &traffic.Conn{Address: "x", Dial: func() (net.Conn, error) { return tls.Client(silent, testbed.AnyCert("a.shop.test")), nil }}
		_ = silent.SetDeadline(time.Now().Add(testbed.Patience))
		response, err := late.Do(traffic.Request{})
		require.NoError(t, err)
		assert.Equal(t, "exact", response.Body)
	}
}

func TestAWebSocketReachesAnHTTP2ServiceOverHTTP1(t *testing.T) {
	t.Parallel()
	app := testbed.StartApp(t, "app")
	services := []lb.Service{
		{Name: "plain", Protocol: lb.HTTP2, Routes: []lb.Route{{Host: "plain"}}},
		{Name: "secure", Protocol: lb.HTTP2, Routes: []lb.Route{{Host: "secure"}}, TLS: &lb.EndpointTLS{Insecure: true}},
		{Name: "checked", Protocol: lb.HTTP2, Routes: []lb.Route{{Host: "checked"}}, TLS: &lb.EndpointTLS{Insecure: true}, Health: lb.Health{Path: "/"}},
	}
	b := testbed.Serve(t, services...)
	inner := testbed.NewCert(t, "inner")
	for name, config := range map[string]*tls.Config{"plain": nil, "secure": inner.Server(t), "checked": inner.Server(t)} {
		endpoint := testbed.ServeHTTP(t, "a", config, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Protocol", r.Proto)
			app.ServeHTTP(w, r)
		})
		b.Send(lb.Event{Type: lb.Add, Service: name, ID: "a", Address: endpoint.Address})
		b.Await(lb.Serving, name+"/a")
		for range 2 { // each kind of request then follows a connection of the other kind
			assert.Equal(t, "HTTP/2.0", b.Do(traffic.Request{Host: name}).Header.Get("Protocol"), name)
			assert.True(t, testbed.Upgrade(t, testbed.Dial(t, b.Address), name).Alive(), name)
		}
		b.Send(lb.Event{Type: lb.Stop, Service: name, ID: "a"}, lb.Event{Type: lb.Start, Service: name, ID: "a"})
		b.Settle()
		b.Await(lb.Serving, name+"/a")
		assert.True(t, testbed.Upgrade(t, testbed.Dial(t, b.Address), name).Alive(), name)
		assert.Equal(t, "HTTP/2.0", b.Do(traffic.Request{Host: name}).Header.Get("Protocol"), name)
	}
}

func TestTheUsersStricterTLSDefaultsHold(t *testing.T) {
	t.Parallel()
	const aes128, aes256 = tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384
	for _, tc := range []struct {
		line   string
		inBase bool
		// takes has the ciphers with which TLS 1.2 works.
		takes []uint16
	}{
		{"# ssl-default-bind-options ssl-min-ver TLSv1.3", false, []uint16{aes128, aes256}},
		{"ssl-default-bind-options no-tls-tickets ssl-min-ver TLSv1.3", false, nil},
		{"ssl-default-bind-options force-tlsv13", false, nil},
		{"ssl-default-bind-options ssl-min-ver TLSv1.3", true, nil},
		{"ssl-default-bind-ciphers ECDHE-ECDSA-AES256-GCM-SHA384", false, []uint16{aes256}},
	} {
		config := lb.Config{Listeners: testbed.Listening(lb.HTTPS)}
		if tc.inBase {
			config.HAProxy.BaseConfig = filepath.Join(testbed.Dir(t), "base.cfg")
			testbed.Write(t, config.HAProxy.BaseConfig, "global\n  "+tc.line+"\n")
		} else {
			config.Snippets.Global = tc.line
		}
		b := testbed.Run(t, config)
		assert.Contains(t, testbed.Served(b.Address, "shop.test"), "no certificate", tc.line)

		var takes []uint16
		for _, cipher := range []uint16{aes128, aes256, tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA} {
			client := testbed.AnyCert("shop.test")
			client.MaxVersion = tls.VersionTLS12
			client.CipherSuites = []uint16{cipher}
			if conn, err := testbed.DialTLS(b.Address, client); err == nil {
				takes = append(takes, cipher)
				require.NoError(t, conn.Close())
			}
		}
		assert.Equal(t, tc.takes, takes, tc.line)
		b.Stop()
	}
}

func TestEndpointsAreVerifiedAndShownACertificateFromBytes(t *testing.T) {
	t.Parallel()
	inner, ours := testbed.NewCert(t, "inner", "inner.test"), testbed.NewCert(t, "balancer", "balancer.test")
	server := inner.Server(t)
	server.ClientAuth = tls.RequireAnyClientCert
	endpoint := func(id string) lb.Endpoint {
		return testbed.ServeHTTP(t, id, server, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, id+" "+r.TLS.PeerCertificates[0].Subject.CommonName)
		})
	}
	shop := lb.Service{
		Name: "shop", Routes: []lb.Route{{}}, Retries: new(0),
		TLS: &lb.EndpointTLS{ServerName: "inner.test", CA: inner.Chain, Certificate: ours.PEM()},
	}
	b := testbed.Run(t, lb.Config{})
	b.Put("test", shop)
	for _, id := range []string{"a", "b"} {
		shop.Endpoints = []lb.Endpoint{endpoint(id)}
		b.Put("test", shop)
		b.AwaitAnswering(id + " balancer")
	}
	shop.TLS.CA = ours.Chain
	b.Put("test", shop)
	assert.Equal(t, "503", b.Who("", "/"))
	assert.NotContains(t, b.Log.String(), "PRIVATE KEY")

	shop.TLS.CA = "junk"
	_, err := b.Owner("test").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{shop}})
	assert.ErrorContains(t, err, "tls.ca: it has no PEM certificate")
}

func TestANewRouteWaitsUntilItsListenerAdmitsFewerClients(t *testing.T) {
	t.Parallel()
	const deny = "http-request deny if { req.hdr(host) staff.test }"
	for name, tc := range map[string]struct {
		edit   func(*lb.Config)
		status int
	}{
		"client certificates": {func(c *lb.Config) { c.Listeners[0].ClientCA = testbed.NewCert(t, "ada").Chain }, http.StatusNotFound},
		"its own snippet":     {func(c *lb.Config) { c.Listeners[0].Snippet = deny }, http.StatusNotFound},
		"a defaults snippet":  {func(c *lb.Config) { c.Snippets.Defaults = "maxconn 10" }, http.StatusNotFound},
		"the PROXY protocol":  {func(c *lb.Config) { c.Listeners[0].AcceptProxy = true }, http.StatusNotFound},
		"HSTS keeps none out": {func(c *lb.Config) { c.Listeners[0].HSTS = time.Hour }, http.StatusOK},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := testbed.TwoApps(t)
			config := lb.Config{ReloadInterval: time.Hour, Listeners: testbed.Listening(lb.HTTPS), Services: []lb.Service{testbed.Shop(a)}}
			config.Services[0].Routes = []lb.Route{{Host: "old.test"}}
			balancer := testbed.Run(t, config)

			config = balancer.Config
			tc.edit(&config)
			config.Services[0].Routes = []lb.Route{{Host: "old.test"}, {Host: "staff.test"}}
			_, err := balancer.ConfigureContext(t.Context(), config)
			require.NoError(t, err)
			balancer.Send(testbed.Add(b)) // so the loop has had the change
			require.NotEmpty(t, balancer.Status().HAProxy.PendingReload)

			answer, err := testbed.OverTLS(t, balancer.Address, "staff.test").Do(traffic.Request{Host: "staff.test"})
			require.NoError(t, err)
			assert.Equal(t, tc.status, answer.Status)
		})
	}
}
