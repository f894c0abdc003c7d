package daemon_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestWhySaysWhereTrafficStopsAndItsCureWorks(t *testing.T) {
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	s := e2e.NewSite(t, e2e.CheckedShop(e2e.ShopOf(a, b))+"  - {name: api, routes: [{host: '*.api.test', path: /v1}]}\n  - {name: lonely}\n").Start()
	s.AwaitAnswering("a", "b")
	assert.Regexp(t, `(?s)^shop/a gets traffic\n  ok +source .*store .*config .*haproxy +it is UP.*health `, s.AwaitOutput("its check passes: Layer7 check passed, 200", "why", "shop/a"))

	for _, command := range [][]string{{"drain", "shop/a"}, {"stop", "shop/a"}, {"hold", "shop/a"}, {"hold", "--address", a.IP()}} {
		s.Run(0, command...)
		out := s.Run(0, "why", "shop")
		assert.Regexp(t, `(?s)^shop gets traffic.*\nshop/a stops at: store\n.*Since .* ago\), by \w+ \(lbctl pid`, out)
		assert.NotContains(t, out, "shop/b")
		_, cure, _ := strings.Cut(out, "Cure: lbctl ")
		s.Run(0, strings.Fields(cure)...)
		s.AwaitAnswering("a", "b")
	}

	b.Sick.Store(true)
	out := s.AwaitOutput("its check does not pass: Layer7 wrong status, 503", "why", "b")
	assert.Contains(t, out, "shop/b stops at: health")
	assert.Contains(t, out, "curl -i 'http://"+b.Address+"/healthz'")

	_, port, _ := strings.Cut(s.Address, ":")
	assert.Regexp(t, `(?s)listener +web takes http.*\*\.api\.test/v1 \(prefix\) on web leads to api\n  STOP  endpoints.*\n\napi stops at: endpoints`, s.Run(0, "why", "http://EU.api.test:"+port+"/v1/x?y"))
	assert.Equal(t, "503", s.Who("EU.api.test", "/v1/x?y"))
	assert.Contains(t, s.Run(0, "why", "http://eu.api.test/v1x"), "leads to shop")
	assert.Contains(t, s.Run(0, "why", "https://shop.test"), "stops at: listener")
	assert.Contains(t, s.Run(0, "why", "lonely"), "stops at: route")
	assert.Contains(t, s.Run(2, "why", "shpo"), `did you mean "shop"?`)
}

func TestWhyAnswersForWhatDockerPassedOver(t *testing.T) {
	s := e2e.NewSite(t, "")
	engine := testbed.StartDocker(t)
	engine.Web("plain", "")
	engine.Web("vague", "-l lbctl.service=shop --expose 9090")
	s.Configure("sources: [{name: local, type: docker, host: '" + engine.Host + "'}]\n")
	s.Start().AwaitProblem(lb.ProblemRejected)
	assert.Contains(t, s.Run(0, "why", "plain"), "local has seen it, but: it has no lbctl.service")
	for _, subject := range []string{"vague", "shop/vague", "shop"} {
		assert.Contains(t, s.Run(0, "why", subject), "the ports 8080, 9090: choose one with lbctl.port")
	}
}

func TestEventsTellWhatChangedAndOnWhoseWord(t *testing.T) {
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	s := e2e.NewSite(t, e2e.ShopOf(a, b)+"  - {name: other, health: {type: none}}\n").Start()
	follower := s.Launch("events", "--follow", "--service", "shop/a")
	watcher := s.Launch("status", "shop", "--watch")
	testbed.Eventually(t, "both have begun", func() bool { return follower.Output() != "" && watcher.Output() != "" })
	s.Run(0, "add", "other/x", b.Address)
	s.Run(0, "stop", "shop/a")
	testbed.Eventually(t, "the watch shows it", func() bool { return strings.Contains(watcher.Output(), "stopped") })
	s.Run(0, "start", "shop/a")
	s.AwaitOutput("reloaded: shop/a was re-added", "events")
	_, err := testbed.Ask(s.Path(".lbctl", "haproxy.sock"), "set server shop/a weight 0")
	require.NoError(t, err)
	testbed.Eventually(t, "the repair is shown", func() bool { return strings.Contains(follower.Output(), "repaired shop/a") })

	assert.Regexp(t, `(?m)^\d{4}-\d\d-\d\d [\d:.]+  stopped shop/a  owner=config  caller="\w+ \(lbctl pid \d+\)"  cause="lbctl stop"$`, follower.Output())
	assert.Equal(t, 1, strings.Count(follower.Output(), "added shop/a: at"))
	assert.NotRegexp(t, `shop/b|other|\x1b`, follower.Output()+strings.ReplaceAll(watcher.Output(), " b ", ""))
	assert.Regexp(t, `^[^\n]* added other/x[^\n]*\n$`, s.Run(0, "events", "--owner", "api", "--since", "1h"))
	assert.Empty(t, s.Run(0, "events", "--until", "2020-01-01"))
	assert.Regexp(t, `^\{"sequence":\d+[^\n]*\n$`, s.Run(0, "events", "--json", "-n", "1"))
	assert.Contains(t, s.Run(2, "events", "--service", "shp"), `did you mean "shop"?`)
	assert.Contains(t, s.Run(2, "events", "--since", "10"), "as in 10m")
	for _, p := range []*testbed.Process{follower, watcher} {
		p.Signal(os.Interrupt)
		assert.Zero(t, p.ExitCode(t))
	}
}

func TestDiffChangesNothingAndKnowsWhatReloads(t *testing.T) {
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	s := e2e.NewSite(t, e2e.ShopOf(a)).Start()
	present := testbed.Read(t, s.Path("lbctl.yaml"))
	before := s.Status().Revision
	diff := func(text string) string {
		testbed.Write(t, s.Path("new.yaml"), text)
		return s.Run(0, "diff", "-f", "new.yaml")
	}
	assert.Equal(t, "No change to HAProxy.\n", s.Run(0, "diff"))
	assert.Regexp(t, `(?s)\n\+ +server b `+b.Address+`.*It needs no reload`, diff(present+"      - {id: b, address: '"+b.Address+"'}\n"))
	assert.Regexp(t, `(?s)\n\+ +balance leastconn.*It needs a reload: backend shop changed: balance`, diff(present+"    balance: leastconn\n"))
	assert.Contains(t, diff(strings.Replace(present, "id: a,", "id: a, run: '2',", 1)), "shop/a would be re-added")
	testbed.Write(t, s.Path("new.yaml"), "services: [{name: api, routes: [{listener: web}], sticky: {cookie: c}}]")
	assert.Contains(t, s.Run(2, "diff", "-f", "new.yaml"), "give --owner")
	out := s.Run(2, "diff", "-f", "new.yaml", "--owner", "team")
	assert.Regexp(t, `(?s)dynamic-cookie-key <hidden>.*Rejected: api: its route .* belongs to the service shop.*backend api is new`, out)
	testbed.Write(t, s.Path("new.yaml"), present+"    ballance: x\n")
	assert.Contains(t, s.Run(2, "diff", "-f", "new.yaml"), `new.yaml:11: unknown key "ballance"`)
	assert.Equal(t, before, s.Status().Revision)
	assert.Equal(t, []string{"a"}, s.Answering())
}

func TestColourOnlyOnATerminalAndCompletion(t *testing.T) {
	s := e2e.NewSite(t, e2e.ShopOf(testbed.StartApp(t, "a"))).Start()
	assert.Regexp(t, `(?s)"problems": \[\],\s+"services": \[.*"state": "serving"`, s.Run(0, "status", "--json"))
	assert.Contains(t, s.Run(0, "__complete", "drain", "sh"), "shop/a\tserving\n")
	assert.Contains(t, s.Run(0, "__complete", "why", ""), "shop\n")
	assert.Contains(t, s.Run(0, "__complete", "hold", "--owner", ""), "config\n")

	testbed.Need(t, "script")
	onTerminal := func(environment string) string {
		return testbed.Command(t, "script", "-qec", "TERM=xterm "+environment+" lbctl status -c "+s.Path("lbctl.yaml"), "/dev/null")
	}
	assert.Contains(t, onTerminal("NO_COLOR="), "\x1b[32mserving")
	assert.NotContains(t, onTerminal("NO_COLOR=1")+s.Run(0, "status"), "\x1b")
}

func TestWithNoDaemonEachCommandSaysSo(t *testing.T) {
	s := e2e.NewSite(t, "")
	for _, command := range []string{
		"status", "status --watch", "why shop", "events", "diff", "add shop/a 127.0.0.1:1", "drain shop/a", "restart shop -- true", "retire lb-1", "apply -f lbctl.yaml --owner x",
	} {
		assert.Contains(t, s.Run(1, strings.Fields(command)...), `or "lbctl run"`, command)
	}
}

func TestCheckCoversFileSourcesAndFilesForApply(t *testing.T) {
	s := e2e.NewSite(t, "sources: [{name: apps, type: file, path: d}]\n")
	testbed.Write(t, s.Path("d", "a.yaml"), "services:\n- {name: a, routes: [{listener: wbe}]}\n")
	testbed.Write(t, s.Path("b.yaml"), "services: [{name: b, snippet: no-such-keyword}]\n")
	out := s.Run(2, "check", "lbctl.yaml", "-f", "b.yaml")
	assert.Regexp(t, `(?s)b.yaml: service b: .*no-such-keyword.*a.yaml:2: .*there is no listener "wbe"`, out)
	assert.NotContains(t, out, "is valid")
	testbed.Write(t, s.Path("d", "a.yaml"), "services: [{name: a, routes: [{split: [{service: b, weight: 1}]}]}]\n")
	assert.Equal(t, 3, strings.Count(s.Run(0, "check", "-f", "b.yaml", "--no-haproxy"), "is valid"))
}
