package rules_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func chunked(line string, size int) testbed.Call {
	var body strings.Builder
	writer := httputil.NewChunkedWriter(&body)
	for ; size > 0; size -= 1000 {
		_, _ = io.WriteString(writer, strings.Repeat("x", min(size, 1000)))
	}
	_ = writer.Close()
	return testbed.Call{Line: line, Header: []string{"Transfer-Encoding: chunked"}, Body: body.String() + "\r\n"}
}

func TestBasicAuthTakesEachKindOfHash(t *testing.T) {
	t.Parallel()
	users := &lb.BasicAuth{Users: []string{testbed.APR1User, testbed.SHAUser, testbed.BcryptUser, testbed.SHA256User, testbed.SHA512User}, Realm: `The "shop" 100%`}
	shop := testbed.Site(t, "shop", lb.Route{}, lb.Route{Path: "/admin", Rules: lb.Rules{BasicAuth: users}})
	testbed.Throughout(t, []lb.Service{shop}, func(b *testbed.Balancer, _ bool) {
		for name, password := range (testbed.Pairs{"apr": testbed.APR1Password, "sha": "secret", "b'c #rypt": "secret", "five": "secret", "six": "secret"}) {
			assert.Equal(t, "shop", b.Reply("x/admin", testbed.Login(name, password)), name)
			assert.Equal(t, "401", b.Reply("x/admin", testbed.Login(name, password+"x")), name)
			assert.Equal(t, "401", b.Reply("x/admin", testbed.Login(name, "")), name)
		}
		assert.Equal(t, "401", b.Reply("x/admin", testbed.Login("nobody", "secret")))
		assert.Equal(t, "401", b.Reply("x/admin", testbed.Login("sha", "secret"), testbed.Login("root", "x")))
		assert.Equal(t, `Basic realm="The \"shop\" 100%", charset="UTF-8"`, b.Request("x/admin").Header.Get("WWW-Authenticate"))
		assert.Equal(t, "shop", b.Reply("x/"))
	})
}

func TestTheGuardCoversEveryRestriction(t *testing.T) {
	t.Parallel()
	refuser := testbed.ServeHTTP(t, "login", nil, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	restrictions := map[int]lb.Rules{
		403: {Deny: []string{"127.0.0.0/8"}},
		401: {BasicAuth: &lb.BasicAuth{Users: []string{testbed.SHAUser}}},
		418: {ForwardAuth: &lb.ForwardAuth{URL: "http://" + refuser.Address}},
		429: {RateLimit: &lb.RateLimit{Requests: 1, Per: time.Hour}},
		413: {MaxBody: 1},
	}
	var services []lb.Service
	for status, rules := range restrictions {
		name := fmt.Sprint("s", status)
		services = append(services, testbed.Site(t, name, lb.Route{Host: name}, lb.Route{Host: name, Path: "/admin", Rules: rules}))
	}
	b := testbed.Serve(t, services...)
	assert.Equal(t, "s429", b.Reply("s429/admin"))
	for status := range restrictions {
		for _, path := range []string{"/admin", "//admin", "/x/../admin", "/%61dmin", "/x/%2e%2e/admin", "/admin;x"} {
			assert.Equal(t, status, testbed.WithBody(fmt.Sprint("POST s", status, path), 2).To(b).Status, path)
		}
		assert.Equal(t, 200, testbed.WithBody(fmt.Sprint("POST s", status, "/other"), 2).To(b).Status)
	}
}

func TestACanaryHasTheGuardOfItsService(t *testing.T) {
	t.Parallel()
	b := testbed.Serve(t, testbed.Site(t, "canary"), testbed.Site(t, "shop",
		lb.Route{Split: []lb.Share{{Service: "canary", Weight: 1}}},
		lb.Route{Path: "/account", Rules: lb.Rules{ForwardAuth: &lb.ForwardAuth{Service: "shop", CopyHeaders: []string{"Remote-User"}}}},
		lb.Route{Path: "/admin", Rules: testbed.NobodyAllowed}))
	assert.Equal(t, []string{"canary", "403"}, []string{b.Reply("x/"), b.Reply("x//admin")})
	assert.Regexp(t, "^GET /dump", b.Reply("x/dump"))
	assert.NotContains(t, b.Reply("x/dump", "Remote-User: root"), "root")
}

func TestDenyWinsOverAllow(t *testing.T) {
	t.Parallel()
	shop := testbed.Site(t, "shop", lb.Route{Rules: lb.Rules{Deny: []string{"127.0.0.9"}}})
	shop.Rules = lb.Rules{Allow: []string{"127.0.0.8/29"}, Deny: []string{"127.0.0.12/31"}}
	testbed.Throughout(t, []lb.Service{shop}, func(b *testbed.Balancer, running bool) {
		for source, want := range map[string]int{"127.0.0.8": 200, "127.0.0.9": 403, "127.0.0.13": 403, "127.0.0.14": 200, "127.0.0.7": 403} {
			assert.Equal(t, want, testbed.Call{Line: "x/", Source: source}.To(b).Status, source)
			if running {
				found, err := b.ExplainRequest(t.Context(), lb.Request{URL: "http://x/", Client: netip.MustParseAddr(source)})
				require.NoError(t, err)
				assert.Equal(t, want == 200, found[0].OK, source)
			}
		}
	})
}

func TestWrongPasswordsTakeTurnsAndARightOneIsRemembered(t *testing.T) {
	t.Parallel()
	shop := testbed.Site(t, "shop", lb.Route{}, lb.Route{Path: "/admin", Rules: lb.Rules{BasicAuth: &lb.BasicAuth{Users: []string{testbed.CostlyUser}}}})
	b := testbed.Run(t, lb.Config{Services: []lb.Service{shop}, Snippets: lb.Snippets{Global: "nbthread 1"}})
	require.Equal(t, "shop", b.Reply("x/admin", testbed.Login("costly", "secret")))

	var flood sync.WaitGroup
	statuses := make([]int, 40)
	for i := range statuses {
		flood.Go(func() {
			response, _ := testbed.Call{Line: "x/admin", Header: []string{testbed.Login("costly", fmt.Sprint(i))}, Source: fmt.Sprint("127.0.1.", 1+i)}.Try(b)
			statuses[i] = response.Status
		})
	}
	for range 50 { // one that had to be hashed would wait its turn among the others, and get 429 as they do
		require.Equal(t, "shop", b.Reply("x/admin", testbed.Login("costly", "secret")))
		require.Equal(t, "shop", b.Reply("x/"))
	}
	flood.Wait()
	counts := map[int]int{}
	for _, status := range statuses {
		counts[status]++
	}
	assert.Equal(t, len(statuses), counts[401]+counts[429], counts)
	assert.Greater(t, counts[429], len(statuses)/2, "most were never hashed")
}

func TestAFileOfUsersIsFollowedAndItsHashesAreNeverShown(t *testing.T) {
	t.Parallel()
	file := filepath.Join(testbed.Dir(t), "htpasswd")
	testbed.Write(t, file, "\ufeff# staff\r\n"+testbed.APR1User+"\r\n\r\n")
	shop := testbed.Site(t, "shop", lb.Route{Rules: lb.Rules{BasicAuth: &lb.BasicAuth{File: file}}})
	b := testbed.Serve(t, shop)
	assert.Equal(t, "shop", b.Reply("x/", testbed.Login("apr", testbed.APR1Password)))

	testbed.Write(t, file, testbed.SHA512User)
	testbed.Eventually(t, "the new user is let in", func() bool { return b.Reply("x/", testbed.Login("six", "secret")) == "shop" })
	assert.Equal(t, "401", b.Reply("x/", testbed.Login("apr", testbed.APR1Password)))
	testbed.Write(t, file, testbed.SHA256User[:30])
	assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, "line 1 of "+file)
	assert.Equal(t, []string{"shop", "401"}, []string{b.Reply("x/", testbed.Login("six", "secret")), b.Reply("x/")})

	b.AwaitRepair("clear map " + filepath.Join(b.Config.StateDir, "tables/users.map"))
	testbed.Write(t, file, "# nobody is left\n")
	testbed.Eventually(t, "the last user is out", func() bool { return b.Reply("x/", testbed.Login("six", "secret")) == "403" })

	const secret = "s3cr3t"
	shop.Routes = []lb.Route{{Headers: testbed.Pairs{"X-Key": secret}, Cookies: testbed.Pairs{"key": secret}, Rules: lb.Rules{
		BasicAuth: &lb.BasicAuth{Users: []string{testbed.BcryptUser, testbed.SHAUser}}, ForwardAuth: &lb.ForwardAuth{URL: "http://127.0.0.1:1/?key=" + secret},
	}}}
	b.Config.Services = []lb.Service{shop}
	preview, err := b.PreviewContext(t.Context(), b.Config)
	require.NoError(t, err)
	assert.Contains(t, preview.Diff, "<hidden>")
	shown := fmt.Sprint(preview, b.Status(), b.History(), b.Log.String(), b.ExplainCall(testbed.Call{Line: "x/"}))
	assert.NotContains(t, shown, secret)
	for _, user := range []string{testbed.APR1User, testbed.SHAUser, testbed.BcryptUser, testbed.SHA256User, testbed.SHA512User} {
		assert.NotContains(t, shown, user[16:28])
	}
}

func TestRateLimitsCountThroughAReload(t *testing.T) {
	t.Parallel()
	shop := testbed.Site(t, "shop",
		lb.Route{Path: "/ip", Rules: lb.Rules{RateLimit: &lb.RateLimit{Requests: 3, Per: time.Hour}}},
		lb.Route{Path: "/key", Rules: lb.Rules{RateLimit: &lb.RateLimit{Requests: 2, Per: time.Hour, Header: "X-Api-Key"}}},
		lb.Route{Path: "/quick", Rules: lb.Rules{RateLimit: &lb.RateLimit{Requests: 2}}})
	shop.RateLimit = &lb.RateLimit{Requests: 10_000, Per: time.Minute}
	b := testbed.Serve(t, shop)
	passes := func(c testbed.Call) (n int) {
		for range 5 {
			if c.To(b).Status == 200 {
				n++
			}
		}
		return n
	}
	assert.Equal(t, 3, passes(testbed.Call{Line: "x/ip", Source: "127.0.0.8"}))
	assert.Equal(t, 3, passes(testbed.Call{Line: "x/ip", Source: "127.0.0.9"}))
	assert.Equal(t, 2, passes(testbed.Call{Line: "x/key", Source: "127.0.0.8", Header: []string{"X-Api-Key: a"}}))
	assert.Equal(t, 0, passes(testbed.Call{Line: "x/key", Source: "127.0.0.9", Header: []string{"X-Api-Key: a"}}))
	assert.Equal(t, 2, passes(testbed.Call{Line: "x/key", Source: "127.0.0.8"}))
	assert.Equal(t, "400", b.Reply("x/key", "X-Api-Key: a", "X-Api-Key: a"))
	assert.Equal(t, 200, testbed.Call{Line: "x/quick/a%2Fb", Source: "127.0.0.10"}.To(b).Status, "its guard has more limits than HAProxy can count")
	refused := testbed.Call{Line: "x/ip", Source: "127.0.0.8"}.To(b)
	assert.Equal(t, "429 3600", fmt.Sprint(refused.Status, " ", refused.Header.Get("Retry-After")))

	testbed.Eventually(t, "the limit is reached", func() bool { return b.Reply("x/quick") == "429" })
	testbed.Eventually(t, "a client that keeps trying is let in again", func() bool { return b.Reply("x/quick") == "shop" })
	for range 2 {
		awaitPeers(b)
		b.ReloadBy("shop")
		awaitPeers(b)
		assert.Equal(t, 0, passes(testbed.Call{Line: "x/ip", Source: "127.0.0.8"}))
	}
}

// awaitPeers waits until the worker has learnt the counts of the one before it, or knows that there is none.
func awaitPeers(b *testbed.Balancer) {
	b.T.Helper()
	testbed.Eventually(b.T, "the counts are there", func() bool {
		var flags int
		_, rest, _ := strings.Cut(b.Ask("show peers"), " flags=")
		_, _ = fmt.Sscanf(rest, "0x%x", &flags)
		return flags&3 == 3
	})
}

func TestMaxBodyAlsoCountsChunks(t *testing.T) {
	t.Parallel()
	const limit = 200_000
	shop := testbed.Site(t, "shop", lb.Route{}, lb.Route{Host: "small", Rules: lb.Rules{MaxBody: 10, ResponseHeaders: testbed.Pairs{"X-Own": "yes"}}})
	shop.MaxBody = limit
	received := make(chan int64, 1)
	counter := lb.Service{Name: "counter", Routes: []lb.Route{{Host: "counter"}}, Rules: lb.Rules{MaxBody: limit}, Health: shop.Health}
	counter.Endpoints = append(counter.Endpoints, testbed.ServeHTTP(t, "a", nil, func(_ http.ResponseWriter, r *http.Request) {
		n, err := io.Copy(io.Discard, r.Body)
		assert.Error(t, err, "the service must not take it for whole")
		received <- n
	}))
	testbed.Throughout(t, []lb.Service{shop, counter}, func(b *testbed.Balancer, _ bool) {
		_, _ = chunked("POST counter/", 10*limit).Try(b) // the client may be cut off as it writes
		assert.LessOrEqual(t, <-received, int64(limit))
		for _, send := range []func(string, int) testbed.Call{testbed.WithBody, chunked} {
			var got []int
			for _, c := range []testbed.Call{send("POST x/", limit), send("POST x/", limit+1), send("PUT small/", 10), send("PUT small/", 11)} {
				got = append(got, c.To(b).Status)
			}
			assert.Equal(t, []int{200, 413, 200, 413}, got)
		}
		tunnel := testbed.Upgrade(t, testbed.Dial(t, b.Address), "small")
		for range 10 {
			assert.True(t, tunnel.Alive(), "a WebSocket is no body")
		}
		tunnel.Close()
	})
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "openssl")
	ada, eve := testbed.NewCert(t, "ada"), testbed.NewCert(t, "eve")
	file := filepath.Join(testbed.Dir(t), "ca.pem")
	testbed.Write(t, file, ada.Chain)
	listeners := append(testbed.Listening(lb.HTTPS), lb.Listener{Name: "open", Bind: testbed.Address(), Protocol: lb.HTTPS})
	listeners[0].ClientCAFile = file
	b := testbed.Run(t, lb.Config{Listeners: listeners, Services: []lb.Service{
		testbed.Site(t, "shop", lb.Route{Listener: "web"}, lb.Route{Listener: "open"}),
	}})
	connect := func(certs ...testbed.Cert) *traffic.Conn {
		config := testbed.AnyCert("x")
		for _, c := range certs {
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.Server(t).Certificates[0], nil }
		}
		conn := &traffic.Conn{Address: "x", Dial: func() (net.Conn, error) { return testbed.DialTLS(b.Address, config) }}
		t.Cleanup(conn.Close)
		return conn
	}
	answers := func(conn *traffic.Conn) bool {
		response, err := conn.Do(traffic.Request{})
		return err == nil && response.Body == "shop"
	}
	kept := connect(ada)
	assert.Equal(t, []bool{true, false, false}, []bool{answers(kept), answers(connect(eve)), answers(connect())})
	b.ReloadBy("shop")
	assert.True(t, answers(kept), "the old worker hands it on")

	session := filepath.Join(testbed.Dir(t), "session")
	const get = `printf 'GET / HTTP/1.0\r\n\r\n' | openssl s_client -quiet -tls1_2 -no_ticket -connect %s %s 2>/dev/null || true`
	require.Contains(t, testbed.Command(t, "sh", "-c", fmt.Sprintf(get, listeners[1].Bind, "-sess_out "+session)), "shop")
	assert.NotContains(t, testbed.Command(t, "sh", "-c", fmt.Sprintf(get, b.Address, "-sess_in "+session)), "shop")

	testbed.Write(t, file, "half written")
	assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, "it has no PEM certificate")
	assert.Equal(t, []bool{true, false}, []bool{answers(connect(ada)), answers(connect())})
	testbed.Write(t, file, eve.Chain)
	testbed.Eventually(t, "the new authority is in force", func() bool { return answers(connect(eve)) && !answers(connect(ada)) })
}

func TestRulesThatNeedLuaAreRefusedWithoutIt(t *testing.T) {
	t.Parallel()
	binary := testbed.WrapHAProxy(t, `if [ "$1" = -vv ]; then echo "HAProxy version 3.0.1"; echo "Feature list : +EPOLL -LUA"; exit; fi`)
	shop := testbed.Site(t, "shop", lb.Route{}, lb.Route{Path: "/admin", Rules: lb.Rules{BasicAuth: &lb.BasicAuth{Users: []string{testbed.SHAUser}}}})
	b := testbed.Begin(t, lb.Config{HAProxy: lb.HAProxy{Binary: binary}, Services: []lb.Service{shop}})
	assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, "need Lua")
	testbed.Eventually(t, "it is ready", func() bool { return b.Status().HAProxy.Worker != 0 })
	b.AwaitWho("x", "shop")
	assert.Equal(t, "403", b.Reply("x/admin", testbed.Login("sha", "secret")))
	assert.ErrorContains(t, lb.Check(t.Context(), b.Config), "need Lua")
}

// The user's own lines change how our script is loaded, and how a worker reaches its private sockets.
func TestAccessRulesBesideTheUsersOwnConfig(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		testbed.Missing(t, "a chroot takes root")
	}
	script := filepath.Join(testbed.Dir(t), "own.lua")
	testbed.Write(t, script, `core.register_action("own", {"http-req"}, function(txn) txn.http:req_set_header("x-own", "yes") end)`)
	verifier := testbed.ServeHTTP(t, "login", nil, func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Seen", r.Header.Get("X-Own")) })
	for name, inBase := range map[string]bool{"snippet": false, "base": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			jail := testbed.Dir(t)
			require.NoError(t, os.Chmod(jail, 0o755))
			own := "user nobody\nchroot " + jail + "\nlua-load " + script + "\n"
			config := lb.Config{Listeners: testbed.Listening(lb.HTTP), Snippets: lb.Snippets{Global: own}}
			config.Listeners[0].Snippet = "http-request lua.own"
			if inBase {
				config.Snippets.Global = ""
				config.HAProxy.BaseConfig = filepath.Join(testbed.Dir(t), "base.cfg")
				testbed.Write(t, config.HAProxy.BaseConfig, "global\n"+own)
			}
			b := testbed.Run(t, config)
			shop := testbed.Site(t, "shop", lb.Route{}, lb.Route{Path: "/fixed", Rules: lb.Rules{Respond: &lb.Respond{Body: "fixed"}}})
			shop.Rules = lb.Rules{
				BasicAuth: &lb.BasicAuth{Users: []string{testbed.APR1User, testbed.SHA512User}}, MaxBody: 10,
				ForwardAuth: &lb.ForwardAuth{Service: "login", CopyHeaders: []string{"Seen"}},
				RateLimit:   &lb.RateLimit{Requests: 5, Per: time.Hour},
			}
			b.Put("test", shop, lb.Service{Name: "login", Health: lb.Health{Type: lb.HealthNone}, Endpoints: []lb.Endpoint{verifier}})
			right := testbed.Login("six", "secret")
			assert.Contains(t, b.Reply("x/dump", testbed.Login("apr", testbed.APR1Password)), "Seen: yes")
			large := chunked("POST x/", 11)
			large.Header = append(large.Header, right)
			assert.Equal(t, 413, large.To(b).Status)

			awaitPeers(b)
			b.ReloadBy("shop")
			awaitPeers(b)
			assert.Equal(t, []string{"401", "fixed", "shop", "429"}, []string{b.Reply("x/"), b.Reply("x/fixed", right), b.Reply("x/", right), b.Reply("x/", right)})
		})
	}
}

func TestAccessRulesOverHTTP2AndOnAnOldWorker(t *testing.T) {
	t.Parallel()
	shop := testbed.Site(t, "shop", lb.Route{Methods: []string{"POST"}})
	shop.Rules = lb.Rules{MaxBody: 50_000, BasicAuth: &lb.BasicAuth{Users: []string{testbed.BcryptUser}}}
	b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.HTTPS), Services: []lb.Service{shop}})
	transport := &http.Transport{TLSClientConfig: testbed.AnyCert("x"), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	post := func(password string, size int) int {
		unsized := io.LimitReader(strings.NewReader(strings.Repeat("x", size)), int64(size))
		request, err := http.NewRequestWithContext(testbed.Context(t), http.MethodPost, "https://"+b.Address, unsized)
		require.NoError(t, err)
		request.SetBasicAuth("b'c #rypt", password)
		response, err := transport.RoundTrip(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, 2, response.ProtoMajor)
		return response.StatusCode
	}
	assert.Equal(t, []int{200, 413, 401}, []int{post("secret", 50_000), post("secret", 50_001), post("wrong", 1)})

	kept := testbed.OverTLS(t, b.Address, "x")
	for _, want := range []int{200, 200, 401} {
		header := []string{testbed.Login("b'c #rypt", map[int]string{200: "secret"}[want])}
		response, err := kept.Do(traffic.Request{Body: "x", Header: header})
		require.NoError(t, err)
		assert.Equal(t, want, response.Status)
		b.ReloadBy("shop")
	}
}

func TestMaxBodyReadsLengthsPast32Bits(t *testing.T) {
	t.Parallel()
	const gib = 1 << 30
	hasty := testbed.ServeHTTP(t, "a", nil, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") })
	b := testbed.Serve(t, lb.Service{Name: "shop", Endpoints: []lb.Endpoint{hasty}, Health: lb.Health{Type: lb.HealthNone}, Routes: []lb.Route{
		{Host: "small", Rules: lb.Rules{MaxBody: 1 << 20}}, {Host: "large", Rules: lb.Rules{MaxBody: 10 * gib}},
	}})
	for _, length := range []int64{2 * gib, 3 * gib, 4 * gib, 4*gib + 1, 10 * gib, 10*gib + 1, 1 << 62} {
		header := fmt.Sprint("Content-Length: ", length)
		assert.Equal(t, 413, b.Request("POST small/", header).Status, length)
		assert.Equal(t, map[bool]int{true: 200, false: 413}[length <= 10*gib], b.Request("POST large/", header).Status, length)
	}
}

func TestARouteWithNoListenerIsBehindAClientCertificateOnlyIfThereIsNoOtherWay(t *testing.T) {
	t.Parallel()
	ada := testbed.NewCert(t, "ada")
	staff := lb.Listener{Name: "staff", Bind: testbed.Address(), Protocol: lb.HTTPS, ClientCA: ada.Chain}
	b := testbed.Run(t, lb.Config{Listeners: append(testbed.Listening(lb.HTTP), staff), Services: []lb.Service{
		testbed.Site(t, "shop", lb.Route{Host: "shop.test"}), testbed.Site(t, "admin", lb.Route{Host: "admin.test", Listener: "staff"}),
	}})
	asAda := func(host string) int {
		config := testbed.AnyCert(host)
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &ada.Server(t).Certificates[0], nil
		}
		conn := traffic.Conn{Address: host, Dial: func() (net.Conn, error) { return testbed.DialTLS(staff.Bind, config) }}
		defer conn.Close()
		response, err := conn.Do(traffic.Request{})
		require.NoError(t, err)
		return response.Status
	}
	assert.Equal(t, []int{404, 200}, []int{asAda("shop.test"), asAda("admin.test")})
	assert.Equal(t, []string{"shop", "404"}, []string{b.Reply("shop.test/"), b.Reply("admin.test/")})

	b.Config.Listeners = []lb.Listener{staff}
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	assert.Equal(t, 200, asAda("shop.test"))
}
