package main

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/test/testbed"
)

// TestDashboard writes screenshots into the folder $LBCTL_SCREENSHOTS, if that is set.
func TestDashboard(t *testing.T) {
	const markup = `<img src=x onerror="document.title='run'">`
	_, port, _ := net.SplitHostPort(testbed.Address())
	apps := []*testbed.App{testbed.StartApp(t, "shop-1"), testbed.StartApp(t, "shop-2"), testbed.StartApp(t, "shop-3"), testbed.StartApp(t, "shop-4")}
	config := checked(shopOf(apps...))
	for i, app := range apps {
		config = strings.Replace(config, app.Name+",", fmt.Sprintf("%s, node: host-%c, weight: %d,", app.Name, 'a'+i/2, 50+50*i), 1)
	}
	s := newSite(t, config+fmt.Sprintf(`  - {name: blog, routes: [{host: blog.test}], endpoints: [{id: blog-1, address: %q, node: host-a}]}
  - {name: search, routes: [{host: search.test}], endpoints: [{id: search-1, address: %q, node: host-c}]}
admin: {listen: %s, token_file: admin.token}
`, apps[0].Address, testbed.Address(), port)).start()
	b := testbed.StartBrowser(t)
	shoot := func(name string) {
		if dir := os.Getenv("LBCTL_SCREENSHOTS"); dir != "" {
			b.Screenshot(dir + "/" + name + ".png")
		}
	}
	typeIn := func(id, text, event string) {
		b.Eval(fmt.Sprintf("($(%q).value = %q, $(%[1]q).dispatchEvent(new Event(%[3]q)))", "#"+id, text, event))
	}
	click := func(selector string) {
		b.Await(fmt.Sprintf("!!$(%q)", selector))
		b.Eval(fmt.Sprintf("$(%q).click()", selector))
	}
	act := func(kind, id string) { click(fmt.Sprintf(`[data-event*='"%s"'][data-event*='"%s"']`, kind, id)) }
	shows := func(id, text string) { b.Await(fmt.Sprintf("$(%q).textContent.includes(%q)", "#"+id, text)) }

	stop := s.Load()
	b.Open("http://127.0.0.1:" + port)
	shows("problems", "no endpoint is serving")
	shows("why", "Connection refused")
	click(`[data-group="shop"]`)
	shows("endpoints", apps[3].Address)
	assert.Equal(t, "null", b.Eval(`$("[data-event]")`), "there are no actions without a token")

	typeIn("token", "wrong", "input")
	act("hold", "shop-1")
	shows("notice", "not the token")
	typeIn("token", strings.TrimSpace(testbed.Read(t, s.path("admin.token"))), "input")
	chartHas := func(points int) {
		b.Await(fmt.Sprintf(`$("#chart polyline")?.points.length >= %d && $("#chart b").textContent > 0`, points))
	}
	chartHas(2)
	act("drain", "shop-2")
	s.AwaitAnswering("shop-1", "shop-3", "shop-4")
	chartHas(6)
	s.lbctl(0, "start", "shop/shop-2")
	b.Await(`!!($(".timeline .drained") && $(".timeline .readd") && $(".timeline .reload"))`)
	chartHas(9)
	act("hold", "shop-3")
	s.AwaitAnswering("shop-1", "shop-2", "shop-4")
	click(`[data-why="shop/shop-3"]`)
	shows("why", "lbctl release shop/shop-3")
	chartHas(13)
	shoot("dashboard")
	act("release", "shop-3")
	s.AwaitAnswering("shop-1", "shop-2", "shop-3", "shop-4")
	stop()

	s.lbctl(0, "add", "shop/odd", testbed.Address(), "--node", markup)
	click("#by-node")
	shows("groups", markup)
	typeIn("subject", "http://blog.test/"+markup, "change")
	shows("why", "leads to blog")
	assert.Equal(t, "lbctl 0", b.Eval(`document.title + " " + document.images.length`))
	b.Resize(420, 900)
	shoot("narrow")
	b.Resize(1280, 820)

	large := "services:\n"
	for i := range 1000 {
		large += fmt.Sprintf("- {name: s%d, health: {type: none}, endpoints: [", i)
		for j := range 10 {
			large += fmt.Sprintf("{id: e%d, address: '127.0.0.1:%d', node: big},", j, 1+j)
		}
		large += "]}\n"
	}
	testbed.Write(t, s.path("large.yaml"), large)
	s.lbctl(0, "apply", "-f", "large.yaml", "--owner", "large")
	click(`[data-group="big"]`)
	shows("legend", "9,900 more endpoints")
	click("#by-service")
	shows("groups", "803 more")
	assert.Equal(t, "true", b.Eval(`document.querySelectorAll("*").length < 4000`), "what is drawn is bounded")
	assert.Equal(t, "true", b.Eval(`fetch("dashboard/overview").then((r) => r.text()).then((text) => text.length < 50_000)`), "and so is what is sent")
	assert.Equal(t, "true", b.Eval(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`))
	shoot("large")
	typeIn("find", "s999/e7", "input")
	shows("group", "s999")

	// The same port under another site's name, as after a rebinding, and that site's page aiming at ours.
	b.Open("http://other.test:" + port + "/healthz")
	b.Await(`location.hostname === "other.test"`)
	assert.Equal(t, "401", b.Eval(`fetch("/v1/status", {credentials: "omit"}).then((r) => r.status)`))
	b.Eval(fmt.Sprintf(`fetch("http://127.0.0.1:%s/v1/events", {method: "POST", mode: "no-cors", body: '[{"type": "hold", "node": "host-a"}]'})`, port))
	assert.Empty(t, s.status().Holds)
}

func TestDashboardOfTheDemo(t *testing.T) {
	demo := newSite(t, "").launch("demo", "--stay", "--haproxy", testbed.HAProxy(t))
	testbed.Eventually(t, "it prints the address", func() bool { return strings.Contains(demo.Output(), "Ctrl-C") })
	_, url, _ := strings.Cut(demo.Output(), "The dashboard is at ")
	b := testbed.StartBrowser(t)
	b.Open(strings.Fields(url)[0])
	b.Await(`!!$("[data-event]") && location.hash === ""`)
	demo.Signal(os.Interrupt)
	assert.Zero(t, demo.ExitCode(t))
	b.Await(`$("#notice").textContent.includes("does not answer")`)
}
