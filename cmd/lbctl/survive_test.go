package main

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

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func (s *site) apply(code int, owner, file, document string) string {
	s.T.Helper()
	testbed.Write(s.T, s.path(file), document)
	return s.lbctl(code, "apply", "-f", file, "--owner", owner)
}

func endpointsOf(service string, apps ...*testbed.App) string {
	_, list, _ := strings.Cut(shopOf(apps...), "endpoints:\n")
	return "services:\n  - name: " + service + "\n    endpoints:\n" + list
}

func TestWhatWasAcknowledgedSurvivesKill9(t *testing.T) {
	app := func(name string) *testbed.App { return testbed.StartApp(t, name) }
	draining, blog := app("draining"), app("blog")
	s := newSite(t, shopOf(draining))
	testbed.Write(t, s.path("lbctl.yaml"), strings.Replace(testbed.Read(t, s.path("lbctl.yaml")), "20ms", "1h", 1))
	s.start()
	go s.Who("", "/hold")
	testbed.Eventually(t, "a request is in flight", func() bool { return draining.Holding.Load() == 1 })
	s.apply(0, "team", "blog.yaml", strings.NewReplacer("shop", "blog", "listener: web", "host: blog.test").Replace(shopOf(blog)))
	for _, name := range []string{"added", "held", "stopped", "readded"} {
		s.lbctl(0, "add", "shop/"+name, app(name).Address)
	}
	s.lbctl(0, "hold", "shop/held")
	s.lbctl(0, "stop", "shop/stopped")
	s.call(http.MethodPost, "/v1/events", `[{"type": "drain", "service": "shop", "id": "draining", "timeout": "1h"}]`)
	var before lb.Status
	testbed.Eventually(t, "the drain has counted", func() bool { before = s.status().Status; return before.Services[1].Endpoints[1].InFlight == 1 })
	worker := s.worker()
	log := testbed.Read(t, s.path(".lbctl", "haproxy.log"))

	stop := s.Load()
	s.daemon.Kill()
	assert.Equal(t, []string{"added", "readded"}, s.Answering(), "traffic does not need lbctl")
	s.start()
	testbed.Eventually(t, "the drain has counted again", func() bool { return s.status().Services[1].Endpoints[1].InFlight == 1 })
	assert.Equal(t, before.Services, s.status().Services)
	assert.Equal(t, before.Holds, s.status().Holds)
	assert.Equal(t, worker, s.worker(), "no reload")
	assert.Equal(t, log, testbed.Read(t, s.path(".lbctl", "haproxy.log")), "HAProxy logged no change")
	assert.Equal(t, "blog", s.Who("blog.test", "/"))

	for _, run := range []string{"r1", "r2"} { // the second's reload is an hour away
		s.lbctl(0, "start", "shop/readded", "--run", run)
	}
	before = s.status().Status
	require.Equal(t, "shop/readded was re-added", before.HAProxy.PendingReload)
	s.daemon.Kill()
	s.start()
	testbed.Eventually(t, "the forced reload is made", func() bool { return s.worker() != before.HAProxy.Worker })
	draining.Release()
	stop()
}

func TestHAProxyIsStartedAgainWithThePresentState(t *testing.T) {
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	s := newSite(t, shopOf(a)).start()
	for _, victim := range []func(lb.HAProxyStatus) int{func(h lb.HAProxyStatus) int { return h.Master }, func(h lb.HAProxyStatus) int { return h.Worker }} {
		s.lbctl(0, "add", "shop/b", b.Address)
		s.lbctl(0, "stop", "shop/a")
		before := s.status().HAProxy
		require.NoError(t, syscall.Kill(victim(before), syscall.SIGKILL))
		testbed.Eventually(t, "there is a new HAProxy", func() bool { now := s.status(); return now.Ready && now.HAProxy.Master != before.Master })
		assert.Equal(t, []string{"b"}, s.Answering())
		assert.Empty(t, s.status().Problems)
	}
}

func TestKeepRunningLeavesHAProxyUpAndABadStateFileLeavesItAlone(t *testing.T) {
	s := newSite(t, fmt.Sprintf("haproxy: {binary: %q, keep_running: true}\n", testbed.HAProxy(t))+shopOf()).start()
	s.lbctl(0, "add", "shop/a", testbed.StartApp(t, "a").Address)
	worker := s.worker()
	path := s.path(".lbctl", "state.db")
	s.daemon.Signal(syscall.SIGTERM)
	require.Zero(t, s.daemon.ExitCode(t))

	sound := testbed.Read(t, path)
	damaged := strings.ReplaceAll(sound, `"shop"`, `"shoq"`)
	testbed.Write(t, path, damaged)
	assert.Contains(t, s.lbctl(exitFailed, "run"), "state.db is damaged, and was left as it is")
	assert.Equal(t, damaged, testbed.Read(t, path))
	assert.Equal(t, []string{"a"}, s.Answering())

	testbed.Write(t, path, sound)
	s.start()
	assert.Equal(t, []string{"a"}, s.Answering())
	assert.Equal(t, worker, s.worker())
}

// mount lasts until the test ends.
func mount(t *testing.T, target string, args ...string) {
	if out, err := exec.CommandContext(t.Context(), "mount", append(args, target)...).CombinedOutput(); err != nil {
		testbed.Missing(t, "this needs the right to mount: %s", out)
	}
	t.Cleanup(func() { assert.NoError(t, exec.Command("umount", "-l", target).Run()) }) //nolint:noctx // the test's has ended
}

func TestAnUnwritableStateFileIsRefused(t *testing.T) {
	s := newSite(t, shopOf(testbed.StartApp(t, "a"))).start()
	s.daemon.Kill()
	path := s.path(".lbctl", "state.db")
	mount(t, path, "--bind", "-o", "ro", path)
	assert.Regexp(t, "state.db cannot be written: .*read-only file system", s.lbctl(exitFailed, "run"))
	assert.Equal(t, []string{"a"}, s.Answering())
}

func TestOnAFullDiskNothingIsAcknowledgedAndTrafficGoesOn(t *testing.T) {
	s := newSite(t, shopOf(testbed.StartApp(t, "a")))
	disk := s.path(".lbctl")
	require.NoError(t, os.Mkdir(disk, 0o750))
	mount(t, disk, "-t", "tmpfs", "-o", "size=1m", "tmpfs")
	s.start()
	s.lbctl(0, "stop", "shop/a", "--run", "r") // and the first state is on disk
	s.lbctl(0, "start", "shop/a")
	require.ErrorIs(t, os.WriteFile(s.path(".lbctl", "filler"), make([]byte, 1<<20), 0o600), syscall.ENOSPC)

	var events []string
	for i := range 300 { // more than the file's free pages hold
		events = append(events, fmt.Sprintf(`{"type": "add", "service": "shop", "id": "e%d", "address": "127.0.0.1:1"}, {"type": "stop", "service": "shop", "id": "e%[1]d"}`, i))
	}
	status, answer := s.call(http.MethodPost, "/v1/events", "["+strings.Join(events, ",")+"]")
	assert.Equal(t, http.StatusInsufficientStorage, status)
	assert.Regexp(t, "is not stored.*no space left on device", answer)
	assert.Contains(t, s.awaitProblem(lb.ProblemStorageFailing).Message, "no space left on device")
	assert.Equal(t, []string{"a"}, s.Answering())

	require.NoError(t, os.Remove(s.path(".lbctl", "filler")))
	testbed.Eventually(t, "it has caught up", func() bool { now := s.status(); return len(now.Problems) == 0 && now.HAProxy.PendingReload == "" })
	s.daemon.Kill()
	s.start()
	assert.Len(t, s.status().Services[0].Endpoints, 301)
}

func TestOwnersChangeOnlyTheirOwnRows(t *testing.T) {
	east, west := testbed.StartApp(t, "web"), testbed.StartApp(t, "web")
	s := newSite(t, shopOf(testbed.StartApp(t, "fixed"))).start()
	worker := s.worker()
	s.apply(0, "east", "east.yaml", endpointsOf("shop", east))
	first := s.apply(0, "west", "west.yaml", endpointsOf("shop", west))
	assert.Equal(t, first, s.apply(0, "west", "west.yaml", endpointsOf("shop", west)), "a second apply is no change")
	assert.Equal(t, map[string]int{"fixed": 10, "web": 20}, s.Spread("", 30))

	assert.Contains(t, s.lbctl(exitUsage, "drain", "shop/web"), "east and west each have shop/web")
	s.lbctl(0, "drain", "shop/web", "--owner", "west")
	s.apply(0, "west", "west.yaml", "services: []")
	served := east.Served.Load()
	s.Spread("", 10)
	assert.Equal(t, served+5, east.Served.Load())
	assert.Equal(t, worker, s.worker())
	assert.Regexp(t, `removed shop/web" caller="\S+ .*\(lbctl pid \d+\)" cause="lbctl apply -f \S+/west.yaml" owner=west`, s.daemon.Output())

	assert.Contains(t, s.lbctl(exitUsage, "apply", "-f", "east.yaml"), "There is no default owner")
	assert.Contains(t, s.apply(exitUsage, "config", "x.yaml", "services: []"), `the owner name "config" is taken`)
	assert.Contains(t, s.apply(exitUsage, "east", "x.yaml", "services:\n- name: shop\n  endpoint: []"), `x.yaml:3: unknown key "endpoint"`)
	status, _ := s.call(http.MethodPut, "/v1/owners/east", `{"services": [{"name": "shop", "balance": "leastconn"}]}`)
	assert.Equal(t, http.StatusOK, status)
	assert.Equal(t, "east defines it differently from config, whose definition is in force", s.awaitProblem(lb.ProblemRejected).Message)
	assert.Contains(t, s.apply(0, "east", "x.yaml", "services: [{name: rival, routes: [{}]}]"), "but in rival, not all is in force: its route / on web belongs to the service shop")
}

func TestTwoWritersUnderOneNameAreBothNamed(t *testing.T) {
	east := endpointsOf("shop", testbed.StartApp(t, "e"))
	west := endpointsOf("shop", testbed.StartApp(t, "w"))
	s := newSite(t, shopOf()).start()
	for range 2 {
		assert.Empty(t, s.status().Problems)
		s.apply(0, "cluster", "east.yaml", east)
		s.apply(0, "cluster", "west.yaml", west)
	}
	problem := s.awaitProblem(lb.ProblemOwnerConflict)
	assert.Equal(t, "cluster", problem.Subject)
	assert.Regexp(t, `pid \d+.*east\.yaml.* and .*pid \d+.*west\.yaml`, problem.Message)

	for range 3 {
		s.apply(0, "cluster", "west.yaml", west)
	}
	assert.Empty(t, s.status().Problems)
}

func TestInputPastTheLimitsIsRefused(t *testing.T) {
	s := newSite(t, shopOf()).start()
	before := s.status()
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	for _, tc := range [][4]string{
		{http.MethodPost, "/v1/events", list("{}", 200_001), "more events than the limit of 200000"},
		{http.MethodPut, "/v1/owners/big", `{"services": ` + list("{}", 20_001) + "}", "20001 services are past the limit of 20000"},
		{http.MethodPut, "/v1/owners/big", `{"services": [{"endpoints": ` + list("{}", 200_001) + "}]}", "200001 endpoints are past the limit of 200000"},
		{http.MethodPut, "/v1/owners/" + strings.Repeat("x", 254), `{"services": []}`, "past the limit of 253"},
	} {
		status, answer := s.call(tc[0], tc[1], tc[2])
		assert.Equal(t, http.StatusBadRequest, status)
		assert.Contains(t, answer, tc[3])
	}
	answer, err := testbed.Ask(s.path(".lbctl", "lbctl.sock"), "PUT /v1/owners/big HTTP/1.1\r\nHost: lbctl\r\nContent-Length: 67108865\r\n\r")
	require.NoError(t, err)
	assert.Contains(t, answer, "larger than the limit of 64 MiB")
	assert.Equal(t, before, s.status())
}

func TestADrainThatReturnedDuringALoadSurvivesKill9(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"lbctl stays away": false, "lbctl comes back": true} {
		t.Run(name, func(t *testing.T) {
			a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
			gate := testbed.NewGate(t)
			s := newSite(t, fmt.Sprintf("snippets: {global: %q}\n", gate.Snippet)+shopOf(a, b)).start()
			worker := s.worker()
			gate.Shut()
			s.lbctl(0, "start", "shop/b", "--run", "r2")
			gate.AwaitLoad()
			s.lbctl(0, "drain", "shop/a")

			s.daemon.Kill()
			gate.Open()
			testbed.Eventually(t, "the new worker serves", func() bool { now := s.worker(); return now != worker && now != 0 })
			if restart {
				s.start()
				testbed.Eventually(t, "it holds no requests", func() bool {
					held, err := testbed.Ask(s.path(".lbctl", "haproxy.sock"), "show map "+s.path(".lbctl", "tables/hold.map"))
					return err == nil && held == ""
				})
			}
			assert.Equal(t, []string{"b"}, s.Answering())
		})
	}
}
