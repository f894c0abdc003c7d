package daemon_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func endpointsOf(service string, apps ...*testbed.App) string {
	_, list, _ := strings.Cut(e2e.ShopOf(apps...), "endpoints:\n")
	return "services:\n  - name: " + service + "\n    endpoints:\n" + list
}

func TestWhatWasAcknowledgedSurvivesKill9(t *testing.T) {
	app := func(name string) *testbed.App { return testbed.StartApp(t, name) }
	draining, blog := app("draining"), app("blog")
	s := e2e.NewSite(t, e2e.ShopOf(draining))
	testbed.Write(t, s.Path("lbctl.yaml"), strings.Replace(testbed.Read(t, s.Path("lbctl.yaml")), "20ms", "1h", 1))
	s.Start()
	go s.Who("", "/hold")
	testbed.Eventually(t, "a request is in flight", func() bool { return draining.Holding.Load() == 1 })
	s.Apply(0, "team", "blog.yaml", strings.NewReplacer("shop", "blog", "listener: web", "host: blog.test").Replace(e2e.ShopOf(blog)))
	for _, name := range []string{"added", "held", "stopped", "readded"} {
		s.Run(0, "add", "shop/"+name, app(name).Address)
	}
	s.Run(0, "hold", "shop/held")
	s.Run(0, "stop", "shop/stopped")
	s.Call(http.MethodPost, "/v1/events", `[{"type": "drain", "service": "shop", "id": "draining", "timeout": "1h"}]`)
	var before lb.Status
	testbed.Eventually(t, "the drain has counted", func() bool { before = s.Status().Status; return before.Services[1].Endpoints[1].InFlight == 1 })
	worker := s.Worker()
	log := testbed.Read(t, s.Path(".lbctl", "haproxy.log"))

	stop := s.Load()
	s.Daemon.Kill()
	assert.Equal(t, []string{"added", "readded"}, s.Answering(), "traffic does not need lbctl")
	s.Start()
	testbed.Eventually(t, "the drain has counted again", func() bool { return s.Status().Services[1].Endpoints[1].InFlight == 1 })
	assert.Equal(t, before.Services, s.Status().Services)
	assert.Equal(t, before.Holds, s.Status().Holds)
	assert.Equal(t, worker, s.Worker(), "no reload")
	assert.Equal(t, log, testbed.Read(t, s.Path(".lbctl", "haproxy.log")), "HAProxy logged no change")
	assert.Equal(t, "blog", s.Who("blog.test", "/"))

	for _, run := range []string{"r1", "r2"} { // the second's reload is an hour away
		s.Run(0, "start", "shop/readded", "--run", run)
	}
	before = s.Status().Status
	require.Equal(t, "shop/readded was re-added", before.HAProxy.PendingReload)
	s.Daemon.Kill()
	s.Start()
	testbed.Eventually(t, "the forced reload is made", func() bool { return s.Worker() != before.HAProxy.Worker })
	draining.Release()
	stop()
}

func TestHAProxyIsStartedAgainWithThePresentState(t *testing.T) {
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	s := e2e.NewSite(t, e2e.ShopOf(a)).Start()
	for _, victim := range []func(lb.HAProxyStatus) int{func(h lb.HAProxyStatus) int { return h.Master }, func(h lb.HAProxyStatus) int { return h.Worker }} {
		s.Run(0, "add", "shop/b", b.Address)
		s.Run(0, "stop", "shop/a")
		before := s.Status().HAProxy
		require.NoError(t, syscall.Kill(victim(before), syscall.SIGKILL))
		testbed.Eventually(t, "there is a new HAProxy", func() bool { now := s.Status(); return now.Ready && now.HAProxy.Master != before.Master })
		assert.Equal(t, []string{"b"}, s.Answering())
		assert.Empty(t, s.Status().Problems)
	}
}

func TestKeepRunningLeavesHAProxyUpAndABadStateFileLeavesItAlone(t *testing.T) {
	s := e2e.NewSite(t, fmt.Sprintf("haproxy: {binary: %q, keep_running: true}\n", testbed.HAProxy(t))+e2e.ShopOf()).Start()
	s.Run(0, "add", "shop/a", testbed.StartApp(t, "a").Address)
	worker := s.Worker()
	path := s.Path(".lbctl", "state.db")
	s.Daemon.Signal(syscall.SIGTERM)
	require.Zero(t, s.Daemon.ExitCode(t))

	sound := testbed.Read(t, path)
	damaged := strings.ReplaceAll(sound, `"shop"`, `"shoq"`)
	testbed.Write(t, path, damaged)
	assert.Contains(t, s.Run(1, "run"), "state.db is damaged, and was left as it is")
	assert.Equal(t, damaged, testbed.Read(t, path))
	assert.Equal(t, []string{"a"}, s.Answering())

	testbed.Write(t, path, sound)
	s.Start()
	assert.Equal(t, []string{"a"}, s.Answering())
	assert.Equal(t, worker, s.Worker())
}

// mount lasts until the test ends.
func mount(t *testing.T, target string, args ...string) {
	if out, err := exec.CommandContext(t.Context(), "mount", append(args, target)...).CombinedOutput(); err != nil {
		testbed.Missing(t, "this needs the right to mount: %s", out)
	}
	t.Cleanup(func() { assert.NoError(t, exec.Command("umount", "-l", target).Run()) }) //nolint:noctx // the test's has ended
}

func TestAnUnwritableStateFileIsRefused(t *testing.T) {
	s := e2e.NewSite(t, e2e.ShopOf(testbed.StartApp(t, "a"))).Start()
	s.Daemon.Kill()
	path := s.Path(".lbctl", "state.db")
	mount(t, path, "--bind", "-o", "ro", path)
	assert.Regexp(t, "state.db cannot be written: .*read-only file system", s.Run(1, "run"))
	assert.Equal(t, []string{"a"}, s.Answering())
}

func TestOnAFullDiskNothingIsAcknowledgedAndTrafficGoesOn(t *testing.T) {
	s := e2e.NewSite(t, e2e.ShopOf(testbed.StartApp(t, "a")))
	disk := s.Path(".lbctl")
	require.NoError(t, os.Mkdir(disk, 0o750))
	mount(t, disk, "-t", "tmpfs", "-o", "size=1m", "tmpfs")
	s.Start()
	s.Run(0, "stop", "shop/a", "--run", "r") // and the first state is on disk
	s.Run(0, "start", "shop/a")
	require.ErrorIs(t, os.WriteFile(s.Path(".lbctl", "filler"), make([]byte, 1<<20), 0o600), syscall.ENOSPC)

	var events []string
	for i := range 300 { // more than the file's free pages hold
		events = append(events, fmt.Sprintf(`{"type": "add", "service": "shop", "id": "e%d", "address": "127.0.0.1:1"}, {"type": "stop", "service": "shop", "id": "e%[1]d"}`, i))
	}
	status, answer := s.Call(http.MethodPost, "/v1/events", "["+strings.Join(events, ",")+"]")
	assert.Equal(t, http.StatusInsufficientStorage, status)
	assert.Regexp(t, "is not stored.*no space left on device", answer)
	assert.Contains(t, s.AwaitProblem(lb.ProblemStorageFailing).Message, "no space left on device")
	assert.Equal(t, []string{"a"}, s.Answering())

	require.NoError(t, os.Remove(s.Path(".lbctl", "filler")))
	testbed.Eventually(t, "it has caught up", func() bool { now := s.Status(); return len(now.Problems) == 0 && now.HAProxy.PendingReload == "" })
	s.Daemon.Kill()
	s.Start()
	assert.Len(t, s.Status().Services[0].Endpoints, 301)
}

func TestOwnersChangeOnlyTheirOwnRows(t *testing.T) {
	east, west := testbed.StartApp(t, "web"), testbed.StartApp(t, "web")
	s := e2e.NewSite(t, e2e.ShopOf(testbed.StartApp(t, "fixed"))).Start()
	worker := s.Worker()
	s.Apply(0, "east", "east.yaml", endpointsOf("shop", east))
	first := s.Apply(0, "west", "west.yaml", endpointsOf("shop", west))
	assert.Equal(t, first, s.Apply(0, "west", "west.yaml", endpointsOf("shop", west)), "a second apply is no change")
	assert.Equal(t, map[string]int{"fixed": 10, "web": 20}, s.Spread("", 30))

	assert.Contains(t, s.Run(2, "drain", "shop/web"), "east and west each have shop/web")
	s.Run(0, "drain", "shop/web", "--owner", "west")
	s.Apply(0, "west", "west.yaml", "services: []")
	served := east.Served.Load()
	s.Spread("", 10)
	assert.Equal(t, served+5, east.Served.Load())
	assert.Equal(t, worker, s.Worker())
	assert.Regexp(t, `removed shop/web" caller="\S+ .*\(lbctl pid \d+\)" cause="lbctl apply -f \S+/west.yaml" owner=west`, s.Daemon.Output())

	assert.Contains(t, s.Run(2, "apply", "-f", "east.yaml"), "There is no default owner")
	assert.Contains(t, s.Apply(2, "config", "x.yaml", "services: []"), `the owner name "config" is taken`)
	assert.Contains(t, s.Apply(2, "east", "x.yaml", "services:\n- name: shop\n  endpoint: []"), `x.yaml:3: unknown key "endpoint"`)
	status, _ := s.Call(http.MethodPut, "/v1/owners/east", `{"services": [{"name": "shop", "balance": "leastconn"}]}`)
	assert.Equal(t, http.StatusOK, status)
	assert.Equal(t, "east defines it differently from config, whose definition is in force", s.AwaitProblem(lb.ProblemRejected).Message)
	assert.Contains(t, s.Apply(0, "east", "x.yaml", "services: [{name: rival, routes: [{}]}]"), "but in rival, not all is in force: its route / on web belongs to the service shop")
}

func TestTwoWritersUnderOneNameAreBothNamed(t *testing.T) {
	east := endpointsOf("shop", testbed.StartApp(t, "e"))
	west := endpointsOf("shop", testbed.StartApp(t, "w"))
	s := e2e.NewSite(t, e2e.ShopOf()).Start()
	for range 2 {
		assert.NotContains(t, fmt.Sprint(s.Status().Problems), lb.ProblemOwnerConflict)
		s.Apply(0, "cluster", "east.yaml", east)
		s.Apply(0, "cluster", "west.yaml", west)
	}
	problem := s.AwaitProblem(lb.ProblemOwnerConflict)
	assert.Equal(t, "cluster", problem.Subject)
	assert.Regexp(t, `pid \d+.*east\.yaml.* and .*pid \d+.*west\.yaml`, problem.Message)

	for range 3 {
		s.Apply(0, "cluster", "west.yaml", west)
	}
	assert.Empty(t, s.Status().Problems)
}

func TestInputPastTheLimitsIsRefused(t *testing.T) {
	s := e2e.NewSite(t, e2e.ShopOf()).Start()
	before := s.Status()
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	for _, tc := range [][4]string{
		{http.MethodPost, "/v1/events", list("{}", 200_001), "more events than the limit of 200000"},
		{http.MethodPut, "/v1/owners/big", `{"services": ` + list("{}", 20_001) + "}", "20001 services are past the limit of 20000"},
		{http.MethodPut, "/v1/owners/big", `{"services": [{"endpoints": ` + list("{}", 200_001) + "}]}", "200001 endpoints are past the limit of 200000"},
		{http.MethodPut, "/v1/owners/" + strings.Repeat("x", 254), `{"services": []}`, "past the limit of 253"},
	} {
		status, answer := s.Call(tc[0], tc[1], tc[2])
		assert.Equal(t, http.StatusBadRequest, status)
		assert.Contains(t, answer, tc[3])
	}
	answer, err := testbed.Ask(s.Path(".lbctl", "lbctl.sock"), "PUT /v1/owners/big HTTP/1.1\r\nHost: lbctl\r\nContent-Length: 67108865\r\n\r")
	require.NoError(t, err)
	assert.Contains(t, answer, "larger than the limit of 64 MiB")
	assert.Equal(t, before, s.Status())
}

func TestADrainThatReturnedDuringALoadSurvivesKill9(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"lbctl stays away": false, "lbctl comes back": true} {
		t.Run(name, func(t *testing.T) {
			a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
			gate := testbed.NewGate(t)
			s := e2e.NewSite(t, fmt.Sprintf("snippets: {global: %q}\n", gate.Snippet)+e2e.ShopOf(a, b)).Start()
			worker := s.Worker()
			gate.Shut()
			s.Run(0, "start", "shop/b", "--run", "r2")
			gate.AwaitLoad()
			s.Run(0, "drain", "shop/a")

			s.Daemon.Kill()
			gate.Open()
			testbed.Eventually(t, "the new worker serves", func() bool { now := s.Worker(); return now != worker && now != 0 })
			if restart {
				s.Start()
				testbed.Eventually(t, "it holds no requests", func() bool {
					held, err := testbed.Ask(s.Path(".lbctl", "haproxy.sock"), "show map "+s.Path(".lbctl", "tables/park.map"))
					return err == nil && held == ""
				})
			}
			assert.Equal(t, []string{"b"}, s.Answering())
		})
	}
}
