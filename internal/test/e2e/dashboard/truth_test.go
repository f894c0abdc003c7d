package dashboard_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// varied has a host for each state that a route can be in. It takes the addresses of two live endpoints.
const varied = `rule_sets: {office: {allow: [10.0.0.0/8]}}
services:
  - name: shop
    health: {type: none}
    endpoints: [{id: a, address: %[1]q}]
    routes:
      - {host: open.test}
      - {host: open.test, path: /admin, use: [office]}
      - {host: open.test, path: /beta, headers: {X-Beta: "yes"}, methods: [PUT], respond: {status: 202}}
      - {host: denied.test, deny: [127.0.0.0/8]}
      - {host: login.test, basic_auth: {users: ["` + testbed.SHAUser + `"]}}
      - {host: both.test, allow: [10.0.0.0/8], basic_auth: {users: ["` + testbed.SHAUser + `"]}}
      - {host: lost.test, use: [missing]}
      - {host: moved.test, redirect: {host: open.test, status: 301}}
      - {host: secure.test, redirect_https: true}
      - {host: sso.test, forward_auth: {service: empty}}
      - {host: split.test, split: [{service: shop, weight: 50}, {service: empty, weight: 30}, {service: other, weight: 20}]}
  - {name: empty, routes: [{host: empty.test}, {host: empty.test, path: /admin, basic_auth: {users: ["` + testbed.SHAUser + `"]}}]}
  - {name: other, health: {type: none}, routes: [{host: other.test}], endpoints: [{id: b, address: %[2]q}]}
`

func TestWhysVerdictIsWhatARealRequestGets(t *testing.T) {
	s := e2e.NewSite(t, fmt.Sprintf(varied, testbed.StartApp(t, "a").Address, testbed.StartApp(t, "b").Address)).Start()
	compare := func(state string) {
		for host := range strings.FieldsSeq("open denied login both lost moved secure sso split empty other nowhere") {
			for _, path := range []string{"/", "/admin", "/x/../admin"} {
				var why []lb.Explanation
				url := "http://" + host + ".test" + path
				require.NoError(t, json.Unmarshal([]byte(s.Run(0, "why", url, "--client", "127.0.0.1", "--json")), &why))
				got := s.Do(traffic.Request{Host: host + ".test", Path: path}).Status
				want := map[bool]string{true: "gets traffic", false: fmt.Sprint(got)}[got == 200]
				assert.Contains(t, why[0].Verdict, want, "%s, %s", url, state)
			}
		}
	}
	compare("as it is")
	assert.Regexp(t, "(?s)with 401.*empty has none serving", s.Run(0, "why", "http://empty.test/admin"))
	s.Run(0, "maintenance", "other", "on")
	testbed.Eventually(t, "its first maintenance has had its reload", func() bool { return s.Who("other.test", "/") == "503" })
	compare("in maintenance")
}

func TestDashboardTellsOfRoutesAsTheyAre(t *testing.T) {
	p := newPage(t, "", fmt.Sprintf(varied, testbed.StartApp(t, "a").Address, testbed.StartApp(t, "b").Address))
	s := p.site.Start()
	p.visit("")
	p.shows("#problems p", "service-unserved", "a route leads to it, and it has no endpoints")
	p.shows("#groups li", "empty", "unserved")
	for subject, verdict := range map[string]string{
		"http://both.test/": "gets 403 from some addresses, and otherwise stops at: rule, with 401",
		"shop":              "gets traffic, but a part of its definition is not in force",
	} {
		p.ask(subject)
		p.shows("#why h3", subject+" "+verdict)
	}
	p.ask("http://open.test/beta")
	p.shows("#why h3", "/beta gets traffic")
	p.typeIn("#method", "PUT", "change")
	p.typeIn("#headers", "X-A: 1 | X-Beta: yes", "change")
	p.shows("#why h3", "gets 202")

	p.visit("view=routes")
	p.shows(".routes", "[10.0.0.0/8] (from rule set office of route)", "yes", "shop 50%", "empty 0%", "other 50%")
	assert.InDelta(t, 200, s.Spread("split.test", 400)["b"], 60)
	s.Run(0, "maintenance", "other", "on")
	p.shows(".routes", "shop 100%")
	p.typeIn("#find", "https://sso.test/a?b", "input")
	p.Await(`document.querySelectorAll(".routes tbody tr").length === 1`)

	s.Run(0, "maintenance", "other", "off")
	s.Run(0, "shift", "other", "shop=10")
	shift := s.Status().Overrides[0]
	p.visit("group=other")
	p.click(button("maintenance", "other"))
	p.answer("will get a 503", "proceed")
	p.shows("#overrides", "maintenance", "shifted")
	assert.Equal(t, shift.ShiftSet, s.Status().Overrides[0].ShiftSet)
	p.shows("#overrides .line:last-of-type", shift.By)

	p.typeIn("#token", "“"+p.token(), "input")
	p.click(button("end-maintenance", "other"))
	p.shows("#notice", "curly quote")
}

func TestDashboardTellsOfNodesSourcesAndCertificates(t *testing.T) {
	a, b, c := testbed.StartApp(t, "a"), testbed.StartApp(t, "b"), testbed.StartApp(t, "c")
	long := "rack/" + strings.Repeat("n", 49)
	p := newPage(t, "", fmt.Sprintf(`sources: [{name: files, type: file, path: more.yaml}]
services:
  - name: shop
    routes: [{host: shop.test}]
    health: {type: none}
    drain_timeout: 100ms
    endpoints: [{id: a, address: %q, node: shop}, {id: b, address: %q, node: %q}]
`, a.Address, b.Address, long))
	s := p.site
	early := testbed.CertSpec{Label: "early", Hosts: []string{"other.test"}, Begins: time.Hour, Ends: 48 * time.Hour}.Issue(t)
	testbed.Write(t, s.Path("early.pem"), early.PEM())
	testbed.Write(t, s.Path("more.yaml"), "services: []\n")
	listener := fmt.Sprintf("\n---\nlisteners: [{name: secure, bind: %q, protocol: https, certificates: [early.pem]}]\n", testbed.Address())
	testbed.Write(t, s.Path("lbctl.yaml"), testbed.Read(t, s.Path("lbctl.yaml"))+listener)
	s.Start()

	p.visit("group=shop")
	p.sees(".endpoints tr:last-child [data-action=hold]")
	p.holds(`document.documentElement.scrollWidth <= innerWidth`, "a long name pushes nothing off the screen")
	p.shows("#sources", "following")
	testbed.Write(t, s.Path("more.yaml"), "services: [\n")
	p.shows("#sources", "failing", "more.yaml")
	assert.Zero(t, s.Metric(`source_up{source="files"}`))

	for _, node := range []string{"shop", long} {
		p.visit("view=nodes&group=" + node)
		p.shows("#views [aria-current]", "Nodes")
		p.shows("#group", node)
		p.click("#content .heading a")
		p.shows("#why h3", map[bool]string{true: "shop/b ", false: "shop/a "}[node == long])
	}

	s.Run(0, "hold", "shop/a")
	go s.Do(traffic.Request{Host: "shop.test", Path: "/hold"})
	testbed.Eventually(t, "a request is in flight", func() bool { return b.Holding.Load() == 1 })
	p.click(button("hold", long))
	p.shows("#confirm[open]", "1 serving endpoint.")
	s.Run(0, "add", "shop/c", c.Address, "--node", long)
	p.answer("2 serving endpoints", "proceed")
	p.shows("#content .heading", "held", "1 still open")
	p.shows(".endpoints", "1 still open", "its drain timed out with 1 open")
	p.holds(`$(".timeline").ariaLabel.startsWith("serving")`, "the timeline keeps its past")
	b.Release()
	p.Await(`!$("#content").textContent.includes("still open")`)

	awaitDrawing := func() {
		p.Eval(`new Promise((drawn) => new MutationObserver(drawn).observe($("#content"), {subtree: true, childList: true}))`)
	}
	p.Resize(390, 500)
	p.Eval(`$("#panels").style.maxHeight = "90px"`)
	for range 3 { // those two really move the buttons, and drawings are a second apart
		awaitDrawing()
	}
	p.holds(`($("#panels").scrollTop = 30, $("#panels").scrollTop > 0)`, "the panel scrolls")
	awaitDrawing()
	p.Await(`!$(".busy") && ($("#holds [data-action]").dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 1})), true)`)
	assert.NotContains(t, p.text("#notice"), "had just moved")

	p.Resize(1280, 820)
	p.visit("view=certificates")
	p.shows(".certificates", "not valid yet")
}

func TestDashboardChartsTheRateThatItShows(t *testing.T) {
	p := newPage(t, "", "services: [{name: shop, routes: [{}], respond: {body: shop}}]\n") // no request reaches an endpoint
	defer p.site.Start().Load()()
	p.visit("group=shop")
	p.Await(`parseInt($("#rate")?.textContent) > 0 && $("#rate").textContent === $("#chart b").textContent`)
}

func TestDashboardTellsOfADeployThatLeavesSomethingToSeeTo(t *testing.T) {
	v1, v2, theirs := testbed.StartApp(t, "v1"), testbed.StartApp(t, "v2"), testbed.StartApp(t, "theirs")
	p := newPage(t, "", "services: [{name: shop, routes: [{}], health: {type: none}, drain_timeout: 100ms}]\n")
	s := p.site.Start()
	s.Run(0, "add", "shop/v1", v1.Address, "--wait")
	p.visit("")

	go s.Do(traffic.Request{Path: "/hold"})
	testbed.Eventually(t, "a request is in flight", func() bool { return v1.Holding.Load() == 1 })
	s.Run(3, "deploy", "shop", "v2="+v2.Address, "--steps", "100%")
	p.shows("#deploys", "deployed, with a warning", "timed out")
	assert.Equal(t, "v2", s.Who("", "/"))
	v1.Release()

	s.Run(0, "add", "shop/theirs", theirs.Address, "--owner", "team", "--wait")
	s.Run(0, "deploy", "shop", "v3="+v1.Address, "--steps", "100")
	p.shows("#deploys", "still serving beside them: theirs of team", "deployed, with a warning")
}

func TestDashboardTellsOfACME(t *testing.T) {
	p := newPage(t, "", "")
	s := p.site
	pebble := testbed.StartPebble(t, testbed.PebbleOptions{Hosts: map[string]string{"shop.test": s.Address}, Seconds: e2e.Quarter})
	testbed.Write(t, s.Path("lbctl.yaml"), testbed.Read(t, s.Path("lbctl.yaml"))+fmt.Sprintf(`
---
listeners: [{name: secure, bind: %q, protocol: https, acme: true}]
acme: {directory: %q, ca_file: %q}
services: [{name: shop, routes: [{host: shop.test}, {host: astray.test}], respond: {body: shop}}]
`, testbed.Address(), pebble.Directory, pebble.CAFile))
	s.Start()
	p.visit("view=certificates&find=shop.test")
	p.shows(".certificates", "issued", "in 89 days")
	p.visit("view=certificates&find=astray.test")
	p.shows(".certificates", "none yet", "failing", "next try")
	p.shows("#problems", "astray.test")
}

func TestDashboardFollowsDocker(t *testing.T) {
	engine := testbed.StartDocker(t)
	// An interface's IPv6 address comes seconds later, and would count as one more change.
	testbed.Command(t, "sh", "-c", "for f in /proc/sys/net/ipv6/conf/*/disable_ipv6; do [ ! -e $f ] || echo 1 >$f; done")
	engine.Web("shop-1", "--label lbctl.service=shop --label lbctl.host=shop.test")
	p := newLonePage(t, "", fmt.Sprintf("sources: [{name: local, type: docker, host: %q}]\n", engine.Host))
	p.site.Start()
	p.visit("group=shop")
	p.shows("#sources", "local", "following")
	p.shows(".endpoints", "shop-1", "serving")

	engine.Do("pause", "shop-1")
	p.shows(".endpoints", "paused")
	engine.Do("unpause", "shop-1")
	p.shows(".endpoints", "serving")
	engine.Stop()
	p.shows("#sources", "failing")
}

// contrastOf is a script for the ratio that WCAG defines, between the text of a new badge and what is behind it.
const contrastOf = `(() => {
	const badge = Object.assign(document.createElement("span"), {className: "badge %s"});
	$("main section").append(badge);
	const pen = document.createElement("canvas").getContext("2d");
	const paint = (colour) => {
		pen.fillStyle = colour;
		pen.fillRect(0, 0, 1, 1);
		const linear = (v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
		const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => linear(v / 255));
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	paint(getComputedStyle(badge.parentNode).backgroundColor);
	const [back, text] = [paint(getComputedStyle(badge).backgroundColor), paint(getComputedStyle(badge).color)];
	return Math.max(back, text) / Math.min(back, text);
})()`

func TestEveryBadgeCanBeRead(t *testing.T) {
	p := newPage(t, "", "")
	p.site.Start()
	p.visit("")
	for _, scheme := range []string{"light", "dark"} {
		p.Prefer(scheme)
		p.holds(fmt.Sprintf(`matchMedia("(prefers-color-scheme: %s)").matches`, scheme), scheme)
		for tone := range strings.FieldsSeq("serving starting draining drained held stopped down") {
			contrast, err := strconv.ParseFloat(p.Eval(fmt.Sprintf(contrastOf, tone)), 64)
			require.NoError(t, err)
			t.Logf("%s, %s: %.1f", scheme, tone, contrast)
			assert.GreaterOrEqual(t, contrast, 4.5, "%s, %s", scheme, tone)
		}
	}
}
