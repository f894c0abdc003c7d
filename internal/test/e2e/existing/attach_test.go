package existing_test

import (
	"fmt"
	"os"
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

func TestAttachingToDebiansHAProxy(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	s := testbed.NewSystem(t, true)
	b, ours := s.Attach(lb.HAProxy{}, testbed.Shop(a))
	revision, err := b.ApplyContext(t.Context(), testbed.Add(other))
	process := s.Start("-f", ours)
	b.Live(revision, err)
	b.Settle()
	assert.Equal(t, []string{"a", "b"}, b.Answering())
	assert.Contains(t, []string{"a", "b"}, s.Theirs.Who("", "/shop"), "their frontend reaches our backend")
	stop := b.Load()
	b.RequireHandOff() // from within the chroot, as another user

	b.Ask("set server legacy/old weight 9")
	b.AwaitAudit()
	b.AwaitAudit()
	assert.Contains(t, b.Ask("get weight legacy/old"), "9", "the audit leaves their sections alone")

	b.Send(testbed.Event(lb.Stop, "a"))
	reloads := len(b.Records(lb.KindReloaded))
	process.Signal(syscall.SIGUSR2) // as "systemctl reload" does
	testbed.Eventually(t, "their reload is noticed", func() bool { return len(b.Records(lb.KindReloaded)) > reloads })
	b.AwaitAnswering("b")
	stop()

	process.Signal(syscall.SIGTERM)
	process.ExitCode(t)
	revision, err = b.ApplyContext(t.Context(), testbed.Event(lb.Start, "a"))
	s.Start("-f", ours)
	b.Live(revision, err)
	b.AwaitAnswering("a", "b")

	b.Settle()
	b.Stop()
	assert.Equal(t, []string{"a", "b"}, b.Answering(), "it is not ours to stop")
	assert.Equal(t, s.Text, testbed.Read(t, s.Config))
}

func TestAnHAProxyThatDoesNotLoadOurFileIsToldWhatToChange(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	s := testbed.NewSystem(t, false)
	clash := testbed.Site(t, "legacy")
	b, ours := s.Attach(lb.HAProxy{}, testbed.Shop(a))
	process := s.Start()
	line := fmt.Sprintf(`EXTRAOPTS="-S %s,mode,660,group,lbctl -f %s"`, s.Socket, ours)
	testbed.Eventually(t, "it gives the line", func() bool { return strings.Contains(b.AwaitProblem(lb.ProblemHAProxyUnreachable).Message, line) })
	list, _ := testbed.Ask(s.Socket, "show proc")
	assert.Regexp(t, `master +0 `, list, "and reloads nothing")
	process.Signal(syscall.SIGTERM)
	process.ExitCode(t)

	s.Start("-f", ours)
	b.AwaitAnswering("a")
	revision, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{clash, testbed.Site(t, "blog", lb.Route{Host: "blog.test"})}})
	require.NoError(t, err)
	require.ErrorIs(t, b.Wait(testbed.Context(t), revision), lb.ErrRejected)
	assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, s.Config+`:10 has "backend legacy"; rename that section, or the service`)
	testbed.Eventually(t, "the rest is applied", func() bool { return b.Who("blog.test", "/") == "blog" })
	assert.Equal(t, []string{"old"}, b.Servers("legacy"))
}

func TestASidecarNeedsOnlyTheSharedFolder(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	s := testbed.NewSystem(t, false)
	config := testbed.Complete(t, lb.Config{Services: []lb.Service{testbed.Shop(a, other)}, HAProxy: lb.HAProxy{MasterSocket: s.Socket, MaxOldWorkers: 1}})
	config.HAProxy.Binary = "haproxy" // which it may not have
	b := testbed.Begin(t, config)
	b.AwaitProblem(lb.ProblemHAProxyUnreachable)
	s.Start("-f", filepath.Join(config.StateDir, "haproxy.cfg"))
	b.AwaitAnswering("a", "b")
	b.RequireHandOff()

	tunnel := testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")
	b.Put("team", lb.Service{Name: "one"})
	b.Put("team", lb.Service{Name: "two"})
	assert.False(t, tunnel.Alive(), "an old worker is ended through the socket")

	require.NoError(t, os.Remove(filepath.Join(config.StateDir, "haproxy.sock"))) // as good as another user's
	b.Send(testbed.Event(lb.Stop, "a"))
	assert.Equal(t, []string{"b"}, b.Answering(), "commands go through the master")
}

func TestABaseConfigIsLoadedBeforeOurs(t *testing.T) {
	t.Parallel()
	for name, stock := range map[string]bool{"Debian's": true, "with a state file": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, other := testbed.TwoApps(t)
			s := testbed.NewSystem(t, stock)
			if !stock {
				s.Text = "global\n  server-state-file " + s.Dir + "/their.state\n" + s.Text
				testbed.Write(t, s.Config, s.Text)
			}
			sick := testbed.StartApp(t, "sick")
			sick.Sick.Store(true)
			service := testbed.CheckedShop(sick)
			service.Name = "checked"
			service.Routes = []lb.Route{{Host: "checked.test"}}
			b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{BaseConfig: s.Config}, Services: []lb.Service{testbed.Shop(a, other), service, testbed.Site(t, "legacy")}})
			assert.Equal(t, "503", b.Who("checked.test", "/"))
			assert.Equal(t, "legacy", b.AwaitProblem(lb.ProblemRejected).Subject)
			assert.Contains(t, []string{"a", "b"}, s.Theirs.Who("", "/shop"))
			b.RequireHandOff()

			testbed.Write(t, s.Config, s.Text+"backend more\n  http-request return status 418\n")
			testbed.Eventually(t, "an edit is loaded", func() bool { return s.Theirs.Who("", "/more") == "418" })
		})
	}
}

func TestAnAttachedWorkerThatIsFrozenIsOnlyReported(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	s := testbed.NewSystem(t, false)
	b, ourFile := s.Attach(lb.HAProxy{}, testbed.CheckedShop(a))
	s.Start("-f", ourFile)
	b.Await(lb.Serving, "shop/a")
	worker := b.Status().HAProxy.Worker
	require.NoError(t, syscall.Kill(worker, syscall.SIGSTOP))
	thaw := func() { _ = syscall.Kill(worker, syscall.SIGCONT) }
	defer thaw()
	revision, err := b.ApplyContext(t.Context(), testbed.Add(other))
	require.NoError(t, err)
	assert.Contains(t, b.AwaitProblem(lb.ProblemHAProxyUnreachable).Message, "does not answer")
	assert.False(t, b.Ready())

	thaw()
	b.Live(revision, nil)
	b.AwaitAnswering("a", "b")
	assert.Equal(t, worker, b.Status().HAProxy.Worker)
}

func TestABaseConfigMayHaveAPrefixForUnixSockets(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	base := filepath.Join(testbed.Dir(t), "base.cfg")
	testbed.Write(t, base, "global\n  unix-bind prefix "+testbed.Dir(t)+"/ mode 600\n")
	b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{BaseConfig: base}, Services: []lb.Service{testbed.Shop(a)}})
	client := traffic.Conn{Address: b.Address}
	defer client.Close()
	for range 2 { // the second is handed off
		response, err := client.Do(traffic.Request{})
		require.NoError(t, err)
		assert.Equal(t, "a", response.Body)
		b.ForceReload("a")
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
