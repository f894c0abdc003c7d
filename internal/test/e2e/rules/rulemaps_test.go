package rules_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestOnlyTheFirstRuleOfAKindReloads(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	b := testbed.PlacedShop(t, lb.Config{HAProxy: lb.HAProxy{KeepRunning: true}}, a)
	shop := testbed.Shop(a)
	shop.Health = lb.Health{}
	shop.RequestHeaders = map[string]string{"X-Text": testbed.Awkward, "X-Secret": ""}
	shop.ResponseHeaders = map[string]string{"X-Back": testbed.Awkward, "Content-Type": ""}
	shop.Routes = []lb.Route{
		{},
		{Path: "/api", Rules: lb.Rules{StripPrefix: true}},
		{Path: "/pay", Rules: lb.Rules{RedirectHTTPS: true}},
		{Path: "/admin", Rules: lb.Rules{Allow: []string{"10.0.0.0/9"}}},
	}
	preview, err := b.Owner("team").PreviewContext(t.Context(), lb.Snapshot{Services: []lb.Service{shop}})
	require.NoError(t, err)
	assert.Contains(t, preview.Reload, "service shop has its first allow")
	b.Put("team", shop)
	assert.Equal(t, 1, b.Status().HAProxy.Reloads)

	// Taking the rules off and putting them back needs none.
	bare := lb.Service{Name: "shop", Routes: []lb.Route{{}}, Endpoints: shop.Endpoints}
	b.Put("team", bare)
	assert.Equal(t, "a", b.Who("", "/admin"))
	preview, err = b.Owner("team").PreviewContext(t.Context(), lb.Snapshot{Services: []lb.Service{shop}})
	require.NoError(t, err)
	assert.Empty(t, preview.Reload)
	b.Put("team", shop)
	assert.Equal(t, 1, b.Status().HAProxy.Reloads)

	verify := func(when string) {
		response := b.Do(traffic.Request{Path: "/api/dump", Header: []string{"X-Secret: s", "X-Text: client"}})
		assert.Regexp(t, `^GET /dump `, response.Body, when)
		assert.Contains(t, response.Body, "X-Text: "+testbed.Awkward+"\r\n", when)
		assert.NotRegexp(t, "X-Secret|client", response.Body, when)
		assert.Equal(t, []string{testbed.Awkward}, response.Header.Values("X-Back"), when)
		assert.Empty(t, response.Header.Get("Content-Type"), when)
		assert.Equal(t, "308", b.Who("", "/pay"), when)
		refused := b.Do(traffic.Request{Path: "/admin"})
		assert.Equal(t, 403, refused.Status, when)
		assert.Equal(t, testbed.Awkward, refused.Header.Get("X-Back"), when)
	}
	verify("when they are back")
	worker := b.Worker()
	b.Stop()
	b = testbed.Run(t, b.Config)
	b.AwaitAudit()
	assert.Equal(t, worker, b.Worker())
	verify("after a restart of lbctl")
	b.ForceReload("a")
	verify("after a reload")

	b.Put("team", bare)
	assert.Equal(t, "a", b.Who("", "/admin"))
	assert.Empty(t, b.Do(traffic.Request{}).Header.Get("X-Back"))
	assert.Equal(t, 1, b.Status().HAProxy.Reloads)
}

func TestNoRequestSeesARouteWithoutItsRestrictionsInMidChange(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	b := testbed.Serve(t)
	version := func(n int) lb.Service {
		shop := testbed.Shop(a)
		restricted := lb.Rules{Allow: []string{"127.0.0.9", fmt.Sprint("10.0.0.", n%250)}, RequestHeaders: map[string]string{"X-N": fmt.Sprint(n)}}
		switch n % 3 { // the restriction moves between the service, a route and a narrower route
		case 0:
			shop.Rules = restricted
		case 1:
			shop.Routes[0].Rules = restricted
		default:
			shop.Routes = append(shop.Routes, lb.Route{Path: "/admin", Rules: restricted})
		}
		return shop
	}
	b.Put("team", version(2))
	reloads := b.Status().HAProxy.Reloads

	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	var clients sync.WaitGroup
	var sent atomic.Int64
	for source, want := range map[string]int{"127.0.0.7": 403, "127.0.0.9": 200} {
		clients.Go(func() {
			for ctx.Err() == nil {
				response, err := testbed.From(t, source, b.Address, traffic.Request{Path: "/admin/dump"}, "")
				sent.Add(1)
				if !assert.Equal(t, want, response.Status, "from %s: %v", source, err) {
					return
				}
				assert.Equal(t, want == 200, strings.Contains(response.Body, "X-N: "))
			}
		})
	}
	for n := 1; (n < 300 || sent.Load() < 1000) && ctx.Err() == nil && !t.Failed(); n++ {
		b.Put("team", version(n))
	}
	cancel()
	clients.Wait()
	assert.Equal(t, reloads, b.Status().HAProxy.Reloads)
}

func TestAMissingEntryRefusesUntilTheAuditRepairsIt(t *testing.T) {
	t.Parallel()
	for name, status := range map[string]string{"rules": "503", "ranges": "403"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shop := testbed.Site(t, "shop", lb.Route{})
			shop.Allow = []string{"127.0.0.0/8"}
			shop.ResponseHeaders = map[string]string{"X-Role": "shop"}
			b := testbed.Run(t, lb.Config{Services: []lb.Service{shop}, AuditInterval: time.Hour})
			require.Equal(t, "shop", b.Who("", "/"))
			b.Ask("clear map " + filepath.Join(b.Config.StateDir, "tables", name+".map"))
			testbed.Eventually(t, "it is refused", func() bool { return b.Who("", "/") == status })

			b.Config.AuditInterval = 50 * time.Millisecond
			b.Live(b.ConfigureContext(t.Context(), b.Config))
			b.AwaitAnswering("shop")
			testbed.Eventually(t, "it is on record", func() bool { return len(b.Records(lb.KindRepaired)) > 0 })
			assert.Zero(t, b.Status().HAProxy.Reloads)
		})
	}
}

var staffOnly = lb.Rules{Allow: []string{"10.0.0.1"}}

func TestARestrictionStaysWhileWhatReplacesItWaitsForAReload(t *testing.T) {
	t.Parallel()
	unusual := func(s lb.Service) lb.Service {
		s.Snippet = "description unusual"
		return s
	}
	for name, edit := range map[string]func(c *lb.Config, shop, blog lb.Service){
		"it moves to the service, while another's route waits": func(c *lb.Config, shop, blog lb.Service) {
			shop.Routes = shop.Routes[:1]
			shop.Rules = staffOnly
			c.Services = []lb.Service{shop, unusual(blog)}
		},
		"the service goes, while another's route waits": func(c *lb.Config, _, blog lb.Service) {
			c.Services = []lb.Service{unusual(blog)}
		},
		"the service is replaced": func(c *lb.Config, _, blog lb.Service) {
			blog.Routes = []lb.Route{{}}
			c.Services = []lb.Service{unusual(blog)}
		},
		"it moves to the listener's snippet": func(c *lb.Config, shop, _ lb.Service) {
			shop.Routes = shop.Routes[:1]
			c.Services = []lb.Service{shop}
			c.Listeners = []lb.Listener{{Name: "web", Bind: c.Listeners[0].Bind, Snippet: "http-request deny if { path_beg /admin }"}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shop := testbed.Site(t, "shop", lb.Route{}, lb.Route{Path: "/admin", Rules: staffOnly})
			blog := testbed.Site(t, "blog", lb.Route{Host: "blog.test", Rules: lb.Rules{RedirectHTTPS: true}})
			b := testbed.Run(t, lb.Config{Services: []lb.Service{shop}, ReloadInterval: time.Hour})
			b.Put("others", testbed.Unusual("other")) // the next reload is an hour away
			edit(&b.Config, shop, blog)
			_, err := b.ConfigureContext(t.Context(), b.Config)
			require.NoError(t, err)

			b.Send(lb.Event{Type: lb.Add, Service: "other", ID: "a", Address: "127.0.0.1:1"}) // so the socket has done what it will
			assert.NotEmpty(t, b.Status().HAProxy.PendingReload)
			assert.Equal(t, "403", b.Who("", "/admin"))
		})
	}
}

func TestTheRulesOfAServiceThatWaitsForAReloadStayWhole(t *testing.T) {
	t.Parallel()
	s := testbed.NewSystem(t, false)
	shop := testbed.Site(t, "shop")
	shop.Allow = []string{"127.0.0.0/8"}
	b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{BaseConfig: s.Config}, ReloadInterval: time.Hour})
	b.Put("team", shop)
	shop.Allow = []string{"10.0.0.1"}
	shop.Balance = lb.LeastConn
	_, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{shop}})
	require.NoError(t, err)

	testbed.Eventually(t, "the files have the new ranges", func() bool { return strings.Contains(b.File("tables/ranges.map"), "10.0.0.1") })
	assert.Equal(t, "shop", s.Theirs.Who("", "/shop"))
	testbed.ReloadCauses["someone else's"](b)
	assert.Equal(t, "shop", s.Theirs.Who("", "/shop"))
}

// Or else someone else's reload would undo it.
func TestARestrictionIsInTheFilesWhenItIsConfirmed(t *testing.T) {
	t.Parallel()
	b := testbed.Serve(t, testbed.Site(t, "shop", lb.Route{}))
	b.Put("team", lb.Service{Name: "blog", Routes: []lb.Route{{Host: "blog.test", Rules: staffOnly}}})
	assert.Contains(t, b.File("tables/ranges.map"), "10.0.0.1")
	assert.Contains(t, b.File("maps/web.map"), "+allow+")
}

func TestARouteThatIsNotOursGetsItsServicesRules(t *testing.T) {
	t.Parallel()
	shop := testbed.Site(t, "shop", lb.Route{})
	shop.Rules = staffOnly
	b := testbed.Run(t, lb.Config{Services: []lb.Service{shop, testbed.Site(t, "blog")}, AuditInterval: time.Hour})
	for i, tc := range [][2]string{{"shop", "403"}, {"shop/-", "403"}, {"shop/0a1b2c+allow+", "403"}, {"shop/0a1b2c", "403"}, {"blog", "blog"}} {
		host := fmt.Sprint("h", i)
		b.Ask("add map " + filepath.Join(b.Config.StateDir, "maps/web.map") + " " + host + "/ " + tc[0])
		assert.Equal(t, tc[1], b.Who(host, "/"), tc[0])
	}
}

func TestARequestThatWaitsForItsBodyOutlastsAChangeOfRules(t *testing.T) {
	t.Parallel()
	shop := testbed.Site(t, "shop", lb.Route{})
	shop.Snippet = "option http-buffer-request"
	b := testbed.Serve(t)
	put := func(version string) {
		shop.RequestHeaders = map[string]string{"X-Version": version}
		b.Put("team", shop)
	}
	put("1")
	conn := testbed.Dial(t, b.Address)
	_, err := io.WriteString(conn, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\na")
	require.NoError(t, err)
	testbed.Eventually(t, "it has been routed", func() bool { return strings.Contains(b.Ask("show sess"), "be=shop") })
	put("2")
	for range 3 {
		b.AwaitAudit()
	}

	_, err = io.WriteString(conn, "b")
	require.NoError(t, err)
	status, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, status, " 200 ")
}

func TestHAProxyHasNoWarningAboutTheLinesForRules(t *testing.T) {
	t.Parallel()
	shop := testbed.Site(t, "shop", lb.Route{Rules: lb.Rules{RedirectHTTPS: true, ErrorPages: map[int]string{503: "sorry"}}})
	shop.ResponseHeaders = map[string]string{"X-A": "b"}
	b := testbed.Run(t, lb.Config{
		Snippets:  lb.Snippets{Global: "zero-warning\ndescription evaluation"},
		Services:  []lb.Service{shop},
		AccessLog: testbed.Address(),
	})
	assert.Empty(t, b.Status().Problems)
	assert.Equal(t, "308", b.Who("", "/"))
}

func TestEndpointsThatComeWithAFirstRuleLeaveNoGap(t *testing.T) {
	t.Parallel()
	old, next := testbed.TwoApps(t)
	b := testbed.Serve(t)
	b.Put("team", testbed.Shop(old))
	stop := b.Load()
	changed := testbed.Shop(next)
	changed.ResponseHeaders = testbed.Pairs{"X-Version": "2"}
	b.Put("team", changed)
	assert.Equal(t, []string{"b"}, b.Answering())
	stop()
}

func TestManyServicesOfOneShapeShareTheirLinesAndKeepTheirOwnValues(t *testing.T) {
	t.Parallel()
	var services []lb.Service
	for i := range 12 {
		name := fmt.Sprint("s", i)
		s := testbed.Site(t, name, lb.Route{Host: name}, lb.Route{Host: name, Path: "/admin", Rules: testbed.NobodyAllowed})
		s.ResponseHeaders = testbed.Pairs{"X-Name": name}
		services = append(services, s)
	}
	testbed.Throughout(t, services, func(b *testbed.Balancer, _ bool) {
		for _, s := range services {
			assert.Equal(t, s.Name, b.Request(s.Name+"/").Header.Get("X-Name"))
			assert.Equal(t, "403", b.Reply(s.Name+"/admin"))
		}
		assert.Less(t, strings.Count(b.File("haproxy.cfg"), "set-header x-name"), 3)
	})
}

func TestARouteStaysUntilOneThatTakesOverItsRequestsIsThere(t *testing.T) {
	t.Parallel()
	for name, hosts := range map[string][2]string{"wider": {"a.b.test", "**.test"}, "narrower": {"", "**.b.test"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shop := testbed.Site(t, "shop", lb.Route{Host: hosts[0]})
			b := testbed.Serve(t)
			b.Put("team", shop)
			stop := b.KeepBusy(2, traffic.Request{Host: "a.b.test"})
			shop.Routes[0].Host = hosts[1]
			b.Put("team", shop)
			stop()
			assert.Equal(t, 1, b.Status().HAProxy.Reloads)
		})
	}
}

func TestEverySideOfASplitKeepsItsLinesThroughAReload(t *testing.T) {
	t.Parallel()
	route := lb.Route{Rules: lb.Rules{ResponseHeaders: testbed.Pairs{"X-A": "1"}}}
	blue, green := testbed.Site(t, "blue", route), testbed.Site(t, "green")
	b := testbed.Serve(t)
	share := func(ofGreen int) {
		blue.Routes[0].Split = []lb.Share{{Service: "blue", Weight: 100 - ofGreen}, {Service: "green", Weight: ofGreen}}
		b.Put("team", blue, green)
	}
	share(0)
	for _, ofGreen := range []int{100, 50, 0} {
		b.ReloadBy("blue")
		worker := b.Worker()
		share(ofGreen)
		assert.Equal(t, "1", b.Request("x/").Header.Get("X-A"))
		assert.Equal(t, worker, b.Worker(), ofGreen)
	}
}
