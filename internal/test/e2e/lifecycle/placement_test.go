package lifecycle_test

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestFiftyServicesOfEachKindComeAndGoWithNoReload(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	listeners := append(testbed.Listening(lb.HTTP), lb.Listener{Name: "raw", Bind: testbed.Address(), Protocol: lb.TCP})
	b := testbed.Run(t, lb.Config{Listeners: listeners, ReloadInterval: time.Hour})
	worker := b.Worker()
	checks := map[string]lb.Health{"none": {Type: lb.HealthNone}, "tcp": {}, "http": {Path: "/healthz"}}

	for round := range 2 { // the second finds the spares of the first
		var services []lb.Service
		for kind, check := range checks {
			for i := range 50 {
				web := testbed.Hosted(fmt.Sprintf("web-%s-%d-%d", kind, round, i), a.Endpoint())
				web.Health = check
				if i%10 == 9 { // these belong to each server, and not to its backend
					web.MaxConn = i
					web.SlowStart = time.Duration(i) * time.Millisecond
					web.Health.Interval = time.Duration(i) * time.Second
					web.Health.Fall = i
				}
				raw := lb.Service{Name: "raw" + web.Name, Health: check, Routes: []lb.Route{{Listener: "raw"}}, Endpoints: web.Endpoints}
				services = append(services, web, raw)
			}
		}
		_, _ = b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: services}) // only one can have the TCP listener
		for _, s := range services {
			b.Await(lb.Serving, s.Name+"/a")
			if host := s.Routes[0].Host; host != "" {
				b.AwaitWho(host, "a")
			}
		}
		testbed.Front{T: t, Address: listeners[1].Bind}.AwaitAnswering("a")
		b.Put("team")
		assert.Equal(t, "404", b.Who(services[0].Routes[0].Host, "/"))
	}
	testbed.Eventually(t, "their backends are empty", func() bool { return !strings.Contains(b.Ask("show stat -1 4 -1"), ",a,") })
	assert.Equal(t, worker, b.Worker())
	assert.Empty(t, b.Status().HAProxy.PendingReload)
	assert.Empty(t, b.Records(lb.KindRepaired))
}

func TestANewServiceIsCheckedAtItsOwnPathAndHost(t *testing.T) {
	t.Parallel()
	const path = `/a'b"c%20d;e?f=$g&h=%[src]\1<<`
	b := testbed.Serve(t)
	worker := b.Worker()
	for name, check := range map[string]lb.Health{"plain": {Path: "/up"}, "awkward": {Path: path, Host: "other.test"}} {
		asked := make(chan string, 100)
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", testbed.Address())
		require.NoError(t, err)
		defer func() { _ = listener.Close() }()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				request := make([]byte, 1024)
				n, _ := conn.Read(request)
				asked <- string(request[:n])
				_ = conn.Close()
			}
		}()
		service := testbed.Hosted(name, lb.Endpoint{ID: "a", Address: listener.Addr().String()})
		service.Health = check
		b.Put(name, service)
		host := map[string]string{"plain": "plain", "awkward": "other.test"}[name]
		assert.Contains(t, <-asked, "GET "+check.Path+" HTTP/1.1\r\nhost: "+host+"\r\n")
	}
	assert.Equal(t, worker, b.Worker())
}

func TestAServiceLikeOneThatIsLoadedNeedsNoReloadAndKeepsItsClients(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	like := func(name string) lb.Service {
		s := testbed.Hosted(name, a.Endpoint(), other.Endpoint())
		s.Balance = lb.LeastConn
		s.Sticky.Cookie = "visit"
		s.Timeouts.Response = 7 * time.Second
		return s
	}
	b := testbed.Serve(t, like("shop"))
	worker := b.Worker()
	b.Put("team", like("blog"))
	b.Await(lb.Serving, "blog/a", "blog/b")
	assert.Equal(t, worker, b.Worker())

	first := b.Do(traffic.Request{Host: "blog.test"})
	cookie, err := http.ParseSetCookie(first.Header.Get("Set-Cookie"))
	require.NoError(t, err)
	for range 2 {
		for range 10 {
			again := b.Do(traffic.Request{Host: "blog.test", Header: []string{"Cookie: visit=" + cookie.Value}})
			assert.Equal(t, first.Body, again.Body)
			assert.Empty(t, again.Header.Get("Set-Cookie"))
		}
		b.ForceReload("a")
	}
}

func TestThePreviewAndTheLogSayWhyANewServiceNeedsAReload(t *testing.T) {
	t.Parallel()
	spares := testbed.Branch(t) < "3.4"
	for reason, tc := range map[string]struct {
		edit   func(*lb.Config, *lb.Service)
		always bool
	}{
		"it has a snippet": {func(_ *lb.Config, s *lb.Service) { s.Snippet = "description x" }, true},
		"HAProxy has loaded no other with its settings": {func(_ *lb.Config, s *lb.Service) { s.Balance = lb.LeastConn }, true},
		"there is a defaults snippet":                   {func(c *lb.Config, _ *lb.Service) { c.Snippets.Defaults = "retries 1" }, true},
		"a snippet names it": {func(c *lb.Config, _ *lb.Service) {
			c.Listeners[0].Snippet = "http-request deny if { str(blog),nbsrv gt 9 }"
		}, true},
		"listener web may need its name": {func(c *lb.Config, _ *lb.Service) { c.Listeners[0].Snippet = "description x" }, false},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			config := lb.Config{Listeners: testbed.Listening(lb.HTTP)}
			blog := testbed.Hosted("blog", testbed.StartApp(t, "a").Endpoint())
			tc.edit(&config, &blog)
			b := testbed.Run(t, config)
			preview, err := b.Owner("team").PreviewContext(t.Context(), lb.Snapshot{Services: []lb.Service{blog}})
			require.NoError(t, err)
			b.Put("team", blog)
			b.AwaitWho("blog.test", "a")
			assert.Equal(t, []string{"a"}, b.Servers("blog"), "it has its own name at once")

			var logged, want []string
			for _, r := range b.Records(lb.KindReloaded) {
				logged = append(logged, r.Message)
			}
			if tc.always || spares {
				want = []string{"backend blog is new, and " + reason}
			}
			assert.Equal(t, want, logged)
			assert.ElementsMatch(t, want, preview.Reload)
		})
	}
}

func TestAReloadRefillsTheSpares(t *testing.T) {
	t.Parallel()
	b := testbed.Serve(t)
	var services []lb.Service
	for i := range 201 { // those with no check and with a TCP check have the same spares
		services = append(services, testbed.Hosted(fmt.Sprint("s", i)))
		b.Put("team", services...)
	}
	if testbed.Branch(t) >= "3.4" {
		assert.Empty(t, b.Records(lb.KindReloaded))
		return
	}
	require.Len(t, b.Records(lb.KindReloaded), 1)
	assert.Equal(t, "backend s100 is new, and no spare backend with its settings is left", b.Records(lb.KindReloaded)[0].Message)
}

func TestANewServiceIsDrainedAcrossTheReloadThatGivesItItsName(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.PlacedShop(t, lb.Config{}, a)
	answer := b.HoldRequest(a)
	b.Send(testbed.Add(other))
	b.Await(lb.Serving, "shop/b")
	result := b.BeginDrain("a", lb.DrainOptions{})

	b.ForceReload("b")
	assert.Equal(t, []string{"a", "b"}, b.Servers("shop"))
	b.AwaitAudit()
	assert.Empty(t, result, "its request is still in the old worker's spare")
	a.Release()
	assert.Equal(t, "a", <-answer)
	assert.Equal(t, drain.Finished, (<-result).Outcome)
}

func TestANewServiceIsAuditedAdoptedAndReloadedByOthers(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.PlacedShop(t, lb.Config{HAProxy: lb.HAProxy{KeepRunning: true}}, a, other)
	stop := b.Load()
	backend := "shop"
	if fields := strings.Fields(b.Ask("show map " + filepath.Join(b.Config.StateDir, "tables/spares.map"))); len(fields) == 3 {
		backend = fields[2]
	}
	assert.Equal(t, testbed.Branch(t) < "3.4", backend != "shop")
	b.AwaitRepair("set server " + backend + "/a weight 0")
	assert.Equal(t, "repaired shop/a: was weight 0; now weight 100", b.Records(lb.KindRepaired)[0].String())

	worker := b.Worker()
	b.Stop()
	tap := tapSocket(b)
	tap.attach()
	b = testbed.Run(t, b.Config)
	testbed.Eventually(t, "the audit has run", func() bool { return strings.Count(tap.sent.String(), "servers state "+backend) > 2 })
	assert.NotRegexp(t, `(?m)^(add|set (server|map)|del|enable|publish) `, tap.sent.String())
	assert.Equal(t, worker, b.Worker())
	b.Await(lb.Serving, "shop/a", "shop/b")

	testbed.ReloadCauses["someone else's"](b)
	b.Send(testbed.Event(lb.Hold, "a"))
	assert.Equal(t, []string{"b"}, b.Answering())
	assert.Zero(t, b.Status().HAProxy.Reloads)
	stop()
}

func TestARemovedServiceFinishesItsRequestsAndLeavesNothingToTheNext(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.PlacedShop(t, lb.Config{}, a)
	answer := b.HoldRequest(a)
	b.Put("team", testbed.Hosted("blog", other.Endpoint()))
	b.AwaitWho("blog.test", "b")
	assert.Equal(t, map[string]int{"b": 20}, b.Spread("blog.test", 20))
	assert.Equal(t, "404", b.Who("", "/"))

	a.Release()
	assert.Equal(t, "a", <-answer)
	b.Put("others", testbed.Hosted("wiki"))
	assert.Equal(t, "503", b.Who("wiki.test", "/"))
	assert.Zero(t, b.Status().HAProxy.Reloads)
}

func TestTheAccessLogAndTheTrafficFiguresNameANewService(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	log := testbed.StartSyslog(t)
	b := testbed.PlacedShop(t, lb.Config{AccessLog: log.Address}, a)

	b.Who("", "/page")
	testbed.Eventually(t, "it is logged", func() bool { return strings.Contains(log.Text.String(), "GET /page ") })
	assert.Regexp(t, `\] lbctl:web shop/a \d+/\d+/\d+/\d+/\d+ 200 \d+ - - ---- 1/1/\d/\d/0 0/0 "GET /page HTTP/1.1"`, log.Text.String())
	figures, err := b.Traffic(t.Context(), "shop")
	require.NoError(t, err)
	assert.EqualValues(t, 1, figures[0].Total)
	assert.NotContains(t, b.Log.String(), "spare")
}
