package dashboard_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

func TestDashboardActs(t *testing.T) {
	apps := []*testbed.App{testbed.StartApp(t, "shop-1"), testbed.StartApp(t, "shop-2"), testbed.StartApp(t, "shop-3"), testbed.StartApp(t, "shop-4")}
	config := e2e.CheckedShop(e2e.ShopOf(apps...))
	for i, app := range apps {
		config = strings.Replace(config, app.Name+",", fmt.Sprintf("%s, node: host-%c, weight: %d,", app.Name, 'a'+i/2, 50+50*i), 1)
	}
	p := newPage(t, "", config+fmt.Sprintf(`  - {name: blog, routes: [{host: blog.test}], endpoints: [{id: blog-1, address: %q, node: host-a}]}
  - {name: search, routes: [{host: search.test}], endpoints: [{id: search-1, address: %q, node: host-c}]}
`, apps[0].Address, testbed.Address()))
	s := p.site.Start()
	s.AwaitAnswering("shop-1", "shop-2", "shop-3", "shop-4")
	stop := s.Load()
	p.Open("http://127.0.0.1:" + p.port)
	p.shows("#problems", "no endpoint is serving")
	p.click("#problems a")
	p.shows("#why", "Connection refused")
	p.click("#close")
	p.click(`[data-group="shop"]`)
	p.shows(".endpoints", apps[3].Address, "config")
	p.holds(`!$("[data-action]")`, "there are no actions without a token")
	p.typeIn("#token", "wrong", "input")
	p.click(button("hold", "shop-1"))
	p.shows("#notice", "not the token")
	p.typeIn("#token", p.token(), "input")

	p.click(button("drain", "shop-2"))
	s.AwaitAnswering("shop-1", "shop-3", "shop-4")
	p.click(button("undrain", "shop-2"))
	p.Await(`!!($(".timeline .drained") && $(".timeline .readd") && $(".timeline .reload"))`)
	p.Await(fmt.Sprintf("!!$(%q)", button("hold", "shop-3")))
	p.Eval(fmt.Sprintf(`$(%q).click()`, button("hold", "shop-3")))
	p.Await(fmt.Sprintf(`$(%q)?.dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 2}))`, button("release", "shop-3")))
	p.holds(`!$(".busy")`, "the second click of a double one does nothing")
	p.Await(`$("#chart polyline")?.points.length >= 5 && parseInt($("#chart b").textContent) > 0`)
	s.AwaitAnswering("shop-1", "shop-2", "shop-4")
	p.shoot("dashboard")
	p.click(`#holds ` + strings.TrimPrefix(button("release", "shop-3"), "body:not(.busy) "))
	s.AwaitAnswering("shop-1", "shop-2", "shop-3", "shop-4")

	p.click(`#views a[href*="nodes"]`)
	p.click(`[data-group="host-a"]`)
	p.click(button("hold", "host-a"))
	p.answer("nothing will be serving for blog", "cancel")
	p.click(button("drain", "host-a"))
	assert.Empty(t, s.Status().Holds)
	p.answer("Without node host-a", "proceed")
	s.AwaitAnswering("shop-3", "shop-4")
	p.click(button("undrain", "host-a"))
	p.answer("3 endpoints", "proceed")
	s.AwaitAnswering("shop-1", "shop-2", "shop-3", "shop-4")
	p.click(`[data-group="host-b"]`)
	p.typeIn("#find", "shop-3", "input")
	p.Await(`document.querySelectorAll(".endpoints tbody tr").length === 1`)
	p.shows("#groups", "2/2")
	p.click(button("hold", "host-b"))
	p.answer("all of node host-b: 2 serving endpoints", "proceed")
	s.AwaitAnswering("shop-1", "shop-2")
	p.shows("#holds", "2 endpoints")
	p.click(strings.Replace(button("release", "host-b"), " ", " .endpoints ", 1))
	p.answer("all of node host-b: 2 endpoints", "proceed")
	s.AwaitAnswering("shop-1", "shop-2", "shop-3", "shop-4")
	stop()

	s.Run(0, "hold", "--node", "host-z")
	p.shows("#holds", "node host-z", "no endpoint at present")
	p.click(button("release", "host-z"))
	p.Await(`!$("#holds")`)

	p.visit("group=blog")
	p.click(button("drain", "blog-1"))
	p.answer("Without blog/blog-1", "cancel")
	p.click(button("maintenance", "blog"))
	p.answer("will get a 503", "proceed")
	p.shows("#overrides", "blog", "maintenance")
	testbed.Eventually(t, "its first maintenance has had its reload", func() bool { return s.Who("blog.test", "/") == "503" })
	p.Eval(`(window.old = true, location.reload())`)
	p.Await(`!window.old && !location.hash.includes("token")`)
	p.click(button("end-maintenance", "blog")) // so both the place and the token have lasted
	testbed.Eventually(t, "blog is back", func() bool { return s.Who("blog.test", "/") == "shop-1" })
}

func TestDashboardSaysNothingUntrue(t *testing.T) {
	a, sick := testbed.StartApp(t, "a"), testbed.StartApp(t, "sick")
	routes := "routes: [{listener: web}, {path: /admin, allow: [10.0.0.0/8]}, {path: /gone, respond: {status: 503}}]"
	config := strings.Replace(e2e.CheckedShop(e2e.ShopOf(a, sick)), "routes: [{listener: web}]", routes, 1) + "  - {name: empty, routes: [{host: empty.test}]}\n"
	config += "  - {name: closed, routes: [{host: closed.test}], respond: {body: open}}\n"
	var shares []string
	for i := range 6 {
		config += fmt.Sprintf("  - {name: side%d, health: {type: none}, endpoints: [{id: e, address: %q}]}\n", i, a.Address)
		shares = append(shares, fmt.Sprintf("{service: side%d, weight: %d}", i, 1+4*(i/5)))
	}
	p := newPage(t, "", config+"  - {name: split, routes: [{host: split.test, split: ["+strings.Join(shares, ", ")+"]}]}\n")
	s := p.site.Start()
	s.AwaitAnswering("a", "sick")
	p.InZone("Asia/Tokyo")
	p.visit("group=shop")

	s.Run(0, "maintenance", "closed", "on")
	for subject, verdict := range map[string]string{
		"http://closed.test/": "down: stops at: rule, with 503",
		"http://empty.test/":  "down: stops at: endpoints, with 503", "http://x/admin": "draining: gets 403 from some addresses",
		"http://x/gone": "draining: gets 503 from a fixed answer", "http://x/": "serving: gets traffic", "side1/e": "serving: gets traffic",
	} {
		p.ask(subject)
		p.shows("#why h3", subject+" ")
		assert.Equal(t, verdict, p.Eval(`$("#why .badge").classList[1] + ": " + $("#why .badge").textContent`), subject)
		assert.NotContains(t, p.text("#why"), "it is no check")
	}
	p.ask("http://x/admin")
	p.shows("#why h3", "/admin")
	p.typeIn("#client", "192.0.2.1", "change")
	p.shows("#why h3", "stops at: rule")
	p.ask("http://split.test/")
	p.Await(`document.querySelectorAll(".explanation").length === 7`)

	p.visit("view=routes")
	p.shows(".routes", "side5 50%", "side1 10%", "allow", "respond")
	p.typeIn("#find", "  side3/e ", "input")
	p.click(`#views a[href*="services"]`)
	p.shows("#group", "side3")
	assert.Contains(t, p.text("#summary"), "Found:1 serving")
	p.typeIn("#find", "closed.test", "input")
	p.shows("#group", "closed")
	p.typeIn("#find", "nonesuch", "input")
	p.shows("#group", `Nothing matches "nonesuch"`)

	sick.Sick.Store(true)
	s.Run(0, "hold", "shop/a")
	p.visit("group=shop")
	p.shows(".endpoints", "its health check fails")
	inTokyo := s.Status().Holds[0].Since.In(time.FixedZone("", 9*3600)).Format("3:04:05")
	p.shows(".endpoints", "since "+inTokyo)
	p.shows("#holds", "since "+inTokyo)
	p.Await(`!!$(".timeline .serving")`)

	s.Daemon.Signal(syscall.SIGSTOP)
	p.Resize(1280, 300)
	p.Eval(`scrollTo(0, 10000)`)
	p.shows("#stale", "lbctl does not answer. This page is as of")
	p.sees("#stale")
	p.click(button("hold", "sick"))
	p.shows("#notice", `"hold" failed: lbctl does not answer`)
	p.sees("#notice")
	s.Daemon.Kill()
	s.Start()
	p.Await(`$("#stale").hidden`)
	p.shows(".endpoints", "its health check fails")
	p.holds(`$(".timeline .down").x.baseVal.valueInSpecifiedUnits > 50`, "nothing is drawn for the time before the restart")
}

func TestDashboardShowsTrafficAndDeploys(t *testing.T) {
	v1, v2 := testbed.StartApp(t, "v1"), testbed.StartApp(t, "v2")
	p := newPage(t, "", "services: [{name: shop, routes: [{}], health: {path: /healthz}, timeouts: {unserved: 2m}}]\n")
	s := p.site.Start()
	s.Run(0, "add", "shop/v1", v1.Address, "--wait")
	p.visit("")
	p.Eval(`new MutationObserver((_, observer) => {
		observer.disconnect();
		$('[data-action="hold"]').dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 1}));
	}).observe($("#deploys"), {childList: true})`)
	s.Run(0, "deploy", "shop", "v1="+v1.Address)
	p.shows("#notice", "had just moved, so nothing was done")
	p.shows("#deploys", "shop is deployed: 1 serving")
	stop := s.Load()
	p.Await(`parseInt($("#rate")?.textContent) > 0 && $("#errors").textContent === "0%" && $("#p99").textContent.endsWith(" ms")`)

	v2.Sick.Store(true)
	assert.Contains(t, s.Run(1, "deploy", "shop", "v2="+v2.Address, "--timeout", "1s"), "nothing was deployed")
	p.shows("#deploys", "deploy failed", "nothing was deployed")
	deploy := s.Launch("deploy", "shop", "v3="+v2.Address)
	p.shows("#deploys", "deploying", "waiting until they serve")
	v2.Sick.Store(false)
	assert.Zero(t, deploy.ExitCode(t))
	p.shows("#deploys", "1 serving, 1 removed")

	s.Run(0, "hold", "shop/v3")
	p.Await(`$("#waiting").textContent === "8"`)
	p.shows("#groups", "8 waiting")
	s.Run(0, "release", "shop/v3")
	p.Await(`$("#waiting").textContent === "0"`)
	stop()

	s.Run(0, "maintenance", "shop", "on")
	defer traffic.Start(s.Address, 1, 10*time.Millisecond, testbed.Patience).Stop()
	p.Await(`$("#errors").textContent === "100%"`)

	worker := s.Worker()
	require.NoError(t, syscall.Kill(worker, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(worker, syscall.SIGCONT) }()
	p.Resize(1280, 300)
	p.Eval(`scrollTo(0, 10000)`)
	p.sees("#outage")
	assert.Contains(t, s.Run(0, "why", "shop"), "shop stops at: haproxy")
}

func TestDashboardOfManyServices(t *testing.T) {
	const markup = `<img src=x onerror="document.title='run'">`
	app := testbed.StartApp(t, "a")
	p := newPage(t, "", "")
	s := p.site.Start()
	large := fmt.Sprintf("services:\n- {name: zoo, routes: [{}], retries: 0, health: {type: none}, endpoints: [{id: a, address: %q, node: big}]}\n", app.Address)
	for i := range 1000 {
		large += fmt.Sprintf("- {name: s%d, health: {type: none}, endpoints: [", i)
		for j := range 10 {
			large += fmt.Sprintf("{id: e%d, address: '127.0.0.1:%d', node: big},", j, 1+j)
		}
		large += "]}\n"
	}
	testbed.Write(t, s.Path("large.yaml"), large)
	s.Run(0, "apply", "-f", "large.yaml", "--owner", "large")
	s.Run(0, "add", "s0/odd", testbed.Address(), "--node", markup)
	defer traffic.Start(s.Address, 1, 10*time.Millisecond, testbed.Patience).Stop()

	p.visit("view=nodes&group=big")
	p.shows("#content", "9,901 more endpoints")
	p.shows("#groups", markup)
	p.shows("#chart", "zoo/a")
	p.Await(`parseInt($("#chart b").textContent) > 0`)
	p.holds(`document.querySelectorAll("*").length < 4000`, "what is drawn is bounded")
	p.holds(`fetch("dashboard/overview?view=nodes&group=big").then((r) => r.text()).then((text) => text.length < 60_000)`, "and so is what is sent")
	p.click(".endpoints tbody tr:first-child a")
	p.sees("#why h3")
	p.shoot("large")
	p.ask("http://x/" + markup)
	p.shows("#why", "leads to zoo")
	assert.Equal(t, "lbctl 0", p.Eval(`document.title + " " + document.images.length`))
	p.holds(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`, "nothing comes from outside")

	p.Resize(375, 667)
	p.visit("")
	p.shows("#groups", "801 more")
	app.Kill()
	p.shows("#groups li", "zoo", "errors") // it fails requests, so it comes first
	p.click(`[data-group="s1"]`)
	p.shows("#group", "s1")
	p.sees(".endpoints tbody tr a")
	p.sees(`.endpoints tbody tr [data-action="hold"]`)
	p.holds(`document.documentElement.scrollWidth <= innerWidth`, "nothing lies off to the side")
	p.shoot("narrow")

	// The same port under another site's name, as after a rebinding, and that site's page aiming at ours.
	p.Open("http://other.test:" + p.port + "/healthz")
	p.Await(`location.hostname === "other.test"`)
	assert.Equal(t, "401", p.Eval(`fetch("/v1/status", {credentials: "omit"}).then((r) => r.status)`))
	p.Eval(fmt.Sprintf(`fetch("http://127.0.0.1:%s/v1/events", {method: "POST", mode: "no-cors", body: '[{"type": "hold", "node": "big"}]'})`, p.port))
	assert.Empty(t, s.Status().Holds)
}

func TestDashboardOfAFleetOverTLS(t *testing.T) {
	t.Parallel()
	etcd, one, two := testbed.StartEtcd(t), e2e.NewACMESite(t), e2e.NewACMESite(t)
	pebble := testbed.StartPebble(t, testbed.PebbleOptions{Hosts: map[string]string{"shop.test": one.Address}, Seconds: e2e.Quarter})
	_, port, _ := net.SplitHostPort(testbed.Address())
	cert := testbed.NewCert(t, "admin", "admin.test")
	testbed.Write(t, one.Path("admin.crt"), cert.Chain)
	testbed.Write(t, one.Path("admin.key"), cert.Key)
	testbed.Write(t, one.Path("good.yaml"), "services: []")
	const member = "fleet: {name: edge, member: %s, etcd: [%q], ttl: 2s}\n"
	one.Use(pebble, "", fmt.Sprintf(member, "one", etcd.URL)+`
admin: {listen: `+port+`, token_file: admin.token, tls: {cert_file: admin.crt, key_file: admin.key}}
sources: [{name: good, type: file, path: good.yaml}, {name: lost, type: file, path: lost.yaml}]`, "shop.test", "astray.test")
	two.Use(pebble, "", fmt.Sprintf(member, "two", etcd.URL), "a.own.test")
	one.Start()
	two.Start()

	// By this name the browser is no local client, so it must give the token as a password.
	p := page{Browser: testbed.StartBrowser(t), site: one.Site}
	p.Open(fmt.Sprintf("https://any:%s@admin.test:%s/", p.token(), port))
	p.shows("#members", "one (this one)in step", "twoin step")
	p.shows("#sources", "goodfollowing", "lostfailing", "lost.yaml")
	p.click(`#views a[href*="certificates"]`)
	p.shows(".certificates", "own.pem", "within a day", "in 89 days", "issued", "none yet", "failing", "the authority says", "next try")
	p.shoot("certificates")

	p.typeIn("#token", p.token(), "input")
	p.click(`#views a[href*="services"]`)
	p.click(button("maintenance", "shop"))
	p.answer("will get a 503", "proceed")
	testbed.Eventually(t, "the other member has it", func() bool { return len(two.Status().Overrides) == 1 })
	two.Daemon.Kill()
	p.shows("#members", "twounheard")
	etcd.Kill()
	p.shows("#members", "without etcd", "twonot known")
}

func TestDashboardOfTheDemo(t *testing.T) {
	s := e2e.NewSite(t, "")
	demo := s.Launch("demo", "--stay", "--haproxy", testbed.HAProxy(t))
	testbed.Eventually(t, "it prints the address", func() bool { return strings.Contains(demo.Output(), "Ctrl-C") })
	_, url, _ := strings.Cut(demo.Output(), "The dashboard is at ")
	p := page{Browser: testbed.StartBrowser(t), site: s}
	p.Open(strings.Fields(url)[0])
	p.Await(`!!$("[data-action]") && !location.hash.includes("token")`)
	demo.Signal(os.Interrupt)
	assert.Zero(t, demo.ExitCode(t))
	p.shows("#stale", "does not answer")
}
