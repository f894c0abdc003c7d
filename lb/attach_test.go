package lb_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// A system is an HAProxy that someone else runs, with a frontend and a backend of their own.
type system struct {
	t         *testing.T
	dir, text string
	config    string
	socket    string
	theirs    testbed.Front
}

const plainConfig = "defaults\n  mode http\n  timeout connect 5s\n  timeout client 5s\n  timeout server 5s\n"

// stockConfig returns Debian's haproxy.cfg, with its folders moved into dir and "nobody" for its user.
func stockConfig(t *testing.T, dir string) string {
	etc := filepath.Join(filepath.Dir(testbed.HAProxy(t)), "root/etc/haproxy")
	if _, err := os.Stat(etc); err != nil {
		etc = "/etc/haproxy"
	}
	text, err := os.ReadFile(filepath.Join(etc, "haproxy.cfg"))
	if err != nil || os.Geteuid() != 0 || !strings.Contains(string(text), "chroot /var/lib/haproxy") {
		testbed.Missing(t, "this needs root, and the stock config of Debian's HAProxy")
	}
	require.NoError(t, os.Mkdir(filepath.Join(dir, "chroot"), 0o755)) //nolint:gosec // as Debian's is
	return strings.NewReplacer("/var/lib/haproxy", dir+"/chroot", "/run/haproxy", dir, "/etc/haproxy", etc,
		"user haproxy", "user nobody", "group haproxy", "group nogroup").Replace(string(text))
}

func newSystem(t *testing.T, stock bool) *system {
	s := &system{t: t, dir: testbed.Dir(t), text: plainConfig, theirs: testbed.Front{T: t, Address: testbed.Address()}}
	s.config = filepath.Join(s.dir, "system.cfg")
	s.socket = filepath.Join(s.dir, "system.sock")
	if stock {
		s.text = stockConfig(t, s.dir)
	}
	s.text += fmt.Sprintf("\nfrontend theirs\n  bind %s\n  use_backend %%[path,word(1,/)]\nbackend legacy\n  server old %s weight 7\n",
		s.theirs.Address, testbed.StartApp(t, "legacy").Address)
	testbed.Write(t, s.config, s.text)
	return s
}

// start uses the command line of Debian's unit.
func (s *system) start(extra ...string) *testbed.Process {
	args := append([]string{"-Ws", "-f", s.config, "-p", filepath.Join(s.dir, "pid"), "-S", s.socket}, extra...)
	return testbed.Launch(s.t, exec.Command(testbed.HAProxy(s.t), args...)) //nolint:noctx // Launch ends it
}

func (s *system) attach(haproxy lb.HAProxy, services ...lb.Service) (b *testbed.Balancer, ourFile string) {
	haproxy.MasterSocket = s.socket
	b = testbed.Begin(s.t, lb.Config{HAProxy: haproxy, Services: services})
	assert.Contains(s.t, b.AwaitProblem(lb.ProblemHAProxyUnreachable).Message, "waiting for HAProxy at "+s.socket)
	return b, filepath.Join(b.Config.StateDir, "haproxy.cfg")
}

// requireHandOff has an idle client on an old worker send a request, after "a" has been stopped.
func requireHandOff(b *testbed.Balancer) {
	idle := traffic.Conn{Address: b.Address}
	defer idle.Close()
	_, err := idle.Do(traffic.Request{})
	require.NoError(b.T, err)
	b.Send(event(lb.Stop, "b"))
	forceReload(b, "a") // the old worker has only "a"
	b.Send(event(lb.Start, "b"), event(lb.Stop, "a"))
	response, err := idle.Do(traffic.Request{})
	require.NoError(b.T, err)
	require.Equal(b.T, "b", response.Body)
	b.Send(event(lb.Start, "a"))
	b.Settle()
}

func TestAttachingToDebiansHAProxy(t *testing.T) {
	a, other := twoApps(t)
	s := newSystem(t, true)
	b, ours := s.attach(lb.HAProxy{}, testbed.Shop(a))
	revision, err := b.ApplyContext(t.Context(), add(other))
	process := s.start("-f", ours)
	b.Live(revision, err)
	b.Settle()
	assert.Equal(t, []string{"a", "b"}, b.Answering())
	assert.Contains(t, []string{"a", "b"}, s.theirs.Who("", "/shop"), "their frontend reaches our backend")
	stop := b.Load()
	requireHandOff(b) // from within the chroot, as another user

	b.Ask("set server legacy/old weight 9")
	awaitAudit(b)
	awaitAudit(b)
	assert.Contains(t, b.Ask("get weight legacy/old"), "9", "the audit leaves their sections alone")

	b.Send(event(lb.Stop, "a"))
	reloads := len(b.Records(lb.KindReloaded))
	process.Signal(syscall.SIGUSR2) // as "systemctl reload" does
	testbed.Eventually(t, "their reload is noticed", func() bool { return len(b.Records(lb.KindReloaded)) > reloads })
	b.AwaitAnswering("b")
	stop()

	process.Signal(syscall.SIGTERM)
	process.ExitCode(t)
	revision, err = b.ApplyContext(t.Context(), event(lb.Start, "a"))
	s.start("-f", ours)
	b.Live(revision, err)
	b.AwaitAnswering("a", "b")

	b.Settle()
	b.Stop()
	assert.Equal(t, []string{"a", "b"}, b.Answering(), "it is not ours to stop")
	assert.Equal(t, s.text, testbed.Read(t, s.config))
}

func TestAnHAProxyThatDoesNotLoadOurFileIsToldWhatToChange(t *testing.T) {
	a, _ := twoApps(t)
	s := newSystem(t, false)
	clash := site(t, "legacy")
	b, ours := s.attach(lb.HAProxy{}, testbed.Shop(a))
	process := s.start()
	line := fmt.Sprintf(`EXTRAOPTS="-S %s,mode,660,group,lbctl -f %s"`, s.socket, ours)
	testbed.Eventually(t, "it gives the line", func() bool { return strings.Contains(b.AwaitProblem(lb.ProblemHAProxyUnreachable).Message, line) })
	list, _ := testbed.Ask(s.socket, "show proc")
	assert.Regexp(t, `master +0 `, list, "and reloads nothing")
	process.Signal(syscall.SIGTERM)
	process.ExitCode(t)

	s.start("-f", ours)
	b.AwaitAnswering("a")
	revision, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{clash, site(t, "blog", lb.Route{Host: "blog.test"})}})
	require.NoError(t, err)
	require.ErrorIs(t, b.Wait(testbed.Context(t), revision), lb.ErrRejected)
	assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, s.config+`:10 has "backend legacy"; rename that section, or the service`)
	testbed.Eventually(t, "the rest is applied", func() bool { return b.Who("blog.test", "/") == "blog" })
	assert.Equal(t, []string{"old"}, servers(b, "legacy"))
}

func TestASidecarNeedsOnlyTheSharedFolder(t *testing.T) {
	a, other := twoApps(t)
	s := newSystem(t, false)
	config := testbed.Complete(t, lb.Config{Services: []lb.Service{testbed.Shop(a, other)}, HAProxy: lb.HAProxy{MasterSocket: s.socket, MaxOldWorkers: 1}})
	config.HAProxy.Binary = "haproxy" // which it may not have
	b := testbed.Begin(t, config)
	b.AwaitProblem(lb.ProblemHAProxyUnreachable)
	s.start("-f", filepath.Join(config.StateDir, "haproxy.cfg"))
	b.AwaitAnswering("a", "b")
	requireHandOff(b)

	tunnel := testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")
	b.Put("team", lb.Service{Name: "one"})
	b.Put("team", lb.Service{Name: "two"})
	assert.False(t, tunnel.Alive(), "an old worker is ended through the socket")

	require.NoError(t, os.Remove(filepath.Join(config.StateDir, "haproxy.sock"))) // as good as another user's
	b.Send(event(lb.Stop, "a"))
	assert.Equal(t, []string{"b"}, b.Answering(), "commands go through the master")
}

func TestABaseConfigIsLoadedBeforeOurs(t *testing.T) {
	t.Parallel()
	for name, stock := range map[string]bool{"Debian's": true, "with a state file": false} {
		t.Run(name, func(t *testing.T) {
			a, other := twoApps(t)
			s := newSystem(t, stock)
			if !stock {
				s.text = "global\n  server-state-file " + s.dir + "/their.state\n" + s.text
				testbed.Write(t, s.config, s.text)
			}
			sick := testbed.StartApp(t, "sick")
			sick.Sick.Store(true)
			service := checkedShop(sick)
			service.Name = "checked"
			service.Routes = []lb.Route{{Host: "checked.test"}}
			b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{BaseConfig: s.config}, Services: []lb.Service{testbed.Shop(a, other), service, site(t, "legacy")}})
			assert.Equal(t, "503", b.Who("checked.test", "/"))
			assert.Equal(t, "legacy", b.AwaitProblem(lb.ProblemRejected).Subject)
			assert.Contains(t, []string{"a", "b"}, s.theirs.Who("", "/shop"))
			requireHandOff(b)

			testbed.Write(t, s.config, s.text+"backend more\n  http-request return status 418\n")
			testbed.Eventually(t, "an edit is loaded", func() bool { return s.theirs.Who("", "/more") == "418" })
		})
	}
}

func TestAnAttachedWorkerThatIsFrozenIsOnlyReported(t *testing.T) {
	a, other := twoApps(t)
	s := newSystem(t, false)
	b, ourFile := s.attach(lb.HAProxy{}, checkedShop(a))
	s.start("-f", ourFile)
	b.Await(lb.Serving, "shop/a")
	worker := b.Status().HAProxy.Worker
	require.NoError(t, syscall.Kill(worker, syscall.SIGSTOP))
	thaw := func() { _ = syscall.Kill(worker, syscall.SIGCONT) }
	defer thaw()
	revision, err := b.ApplyContext(t.Context(), add(other))
	require.NoError(t, err)
	assert.Contains(t, b.AwaitProblem(lb.ProblemHAProxyUnreachable).Message, "does not answer")
	assert.False(t, b.Ready())

	thaw()
	b.Live(revision, nil)
	b.AwaitAnswering("a", "b")
	assert.Equal(t, worker, b.Status().HAProxy.Worker)
}

func TestABaseConfigMayHaveAPrefixForUnixSockets(t *testing.T) {
	a, _ := twoApps(t)
	base := filepath.Join(testbed.Dir(t), "base.cfg")
	testbed.Write(t, base, "global\n  unix-bind prefix "+testbed.Dir(t)+"/ mode 600\n")
	b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{BaseConfig: base}, Services: []lb.Service{testbed.Shop(a)}})
	client := traffic.Conn{Address: b.Address}
	defer client.Close()
	for range 2 { // the second is handed off
		response, err := client.Do(traffic.Request{})
		require.NoError(t, err)
		assert.Equal(t, "a", response.Body)
		forceReload(b, "a")
	}
	assert.Empty(t, b.Status().Problems)
}

func TestAConditionThatHAProxyFailsToJudgeIsNotTakenForFalse(t *testing.T) {
	t.Parallel()
	base := filepath.Join(testbed.Dir(t), "base.cfg")
	testbed.Write(t, base, "global\n.if version_atleast(2.0)\n  maxconn 100\n.endif\n")
	binary := testbed.WrapHAProxy(t, `if [ "$1" = -cc ] && [ ! -e `+base+`.well ]; then kill -9 $$; fi`)
	config := testbed.Complete(t, lb.Config{HAProxy: lb.HAProxy{Binary: binary, BaseConfig: base}})
	require.ErrorContains(t, lb.Check(t.Context(), config), "could not judge the condition")
	testbed.Write(t, base+".well", "")
	require.NoError(t, lb.Check(t.Context(), config))
}
