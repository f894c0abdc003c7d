package daemon_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// freeze stops a process that the test, or its daemon, has started.
func freeze(t *testing.T, pids ...int) (thaw func()) {
	signal := func(sig syscall.Signal) {
		for _, pid := range pids {
			require.Greater(t, pid, 1)
			_ = syscall.Kill(pid, sig)
		}
	}
	signal(syscall.SIGSTOP)
	thaw = sync.OnceFunc(func() { signal(syscall.SIGCONT) })
	t.Cleanup(thaw)
	return thaw
}

func checkedShopOf(apps ...*testbed.App) string {
	return strings.Replace(e2e.ShopOf(apps...), "    health: {type: none}\n", "", 1)
}

func TestFrozenWorkersAreReportedAndReplaced(t *testing.T) {
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	s := e2e.NewSite(t, checkedShopOf(a)+"    maxconn: 100\n").Start()
	s.AwaitAnswering("a")

	old := s.Worker()
	testbed.Upgrade(t, testbed.Dial(t, s.Address), "shop")
	s.Run(0, "start", "shop/a", "--run", "r2", "--wait")
	testbed.Eventually(t, "it has reloaded", func() bool { return s.Status().HAProxy.OldWorkers == 1 })
	freeze(t, old)
	assert.Contains(t, s.AwaitProblem(lb.ProblemWorkerFrozen).Message, fmt.Sprint("process ", old))
	s.Run(0, "add", "shop/b", b.Address, "--wait")
	assert.Equal(t, 1, s.Status().HAProxy.OldWorkers, "the add did not wait for its end")
	assert.Equal(t, 200, s.Probe("/readyz"))

	current := s.Worker()
	freeze(t, current)
	hold := s.Launch("hold", "shop/b")
	assert.Contains(t, s.AwaitProblem(lb.ProblemHAProxyUnreachable).Message, fmt.Sprintf("worker, process %d, does not answer", current))
	assert.Equal(t, 503, s.Probe("/readyz"))
	assert.Equal(t, 200, s.Probe("/healthz"))
	assert.Zero(t, s.Metric("ready"))
	assert.Contains(t, s.Run(0, "why", "shop/a"), "does not answer")

	testbed.Eventually(t, "it is replaced", func() bool { return s.Status().Ready })
	s.AwaitAnswering("a")
	assert.Equal(t, 1, hold.ExitCode(t), "it gave up, and its change was kept")
	assert.Empty(t, s.Status().Problems)
	events := s.Run(0, "events")
	assert.Contains(t, events, fmt.Sprintf("old worker %d, which was frozen", old))
	assert.Contains(t, events, fmt.Sprintf("its worker %d was frozen", current))
}

// The commands that give up are the measure of the pause.
func TestCommandsGiveUpOnAFrozenDaemonAndAPauseOfEverythingIsNoFault(t *testing.T) {
	a := testbed.StartApp(t, "a")
	s := e2e.NewSite(t, checkedShopOf(a)).Start()
	before := s.Status().HAProxy
	follow := s.Launch("events", "--follow")
	testbed.Eventually(t, "it follows", func() bool { return strings.Contains(follow.Output(), "started") })

	thaw := freeze(t, s.Daemon.Process.Pid, before.Master, before.Worker)
	commands := []*testbed.Process{follow}
	// The daemon still reads these once it thaws, so the drain names an endpoint that is not there.
	for _, line := range []string{"status", "why shop", "drain shop/gone", "diff", "restart shop -- true"} {
		commands = append(commands, s.Launch(strings.Fields(line)...))
	}
	for _, p := range commands {
		assert.Equal(t, 1, p.ExitCode(t), p.Args)
		assert.Contains(t, p.Output(), "frozen or stuck", p.Args)
	}

	thaw()
	s.Run(0, "start", "shop/a", "--wait")
	assert.Equal(t, before.Master, s.Status().HAProxy.Master)
	assert.NotContains(t, s.Run(0, "events"), "haproxy-unreachable")
}

func TestALoopThatIsStuckShowsInTheProbesAndTheWatchdog(t *testing.T) {
	a := testbed.StartApp(t, "a")
	s := e2e.NewSite(t, e2e.ShopOf(a))
	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram", Name: s.Path("notify")})
	require.NoError(t, err)
	defer func() { _ = systemd.Close() }()
	var fed atomic.Int64
	go func() {
		for message := make([]byte, 64); ; {
			n, err := systemd.Read(message)
			if err != nil {
				return
			}
			if string(message[:n]) == "WATCHDOG=1" {
				fed.Add(1)
			}
		}
	}()
	cmd := exec.Command("lbctl", "run", "-c", s.Path("lbctl.yaml")) //nolint:noctx // Launch ends it
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+s.Path("notify"), "WATCHDOG_USEC=150000")
	testbed.Launch(t, cmd)
	testbed.Eventually(t, "it is ready, and feeds the watchdog", func() bool { return s.Status().Ready && fed.Load() > 2 })

	// To open a pipe that has no writer hangs, as a dead disk does.
	pipe := s.Path(".lbctl", "haproxy.cfg")
	require.NoError(t, errors.Join(syscall.Mkfifo(s.Path("pipe"), 0o600), os.Rename(s.Path("pipe"), pipe)))
	unstick := sync.OnceFunc(func() {
		writer, err := os.OpenFile(pipe, os.O_RDWR, 0)
		require.NoError(t, errors.Join(err, os.Remove(pipe), writer.Close()))
	})
	defer unstick()
	s.Run(0, "start", "shop/a", "--run", "r2")
	s.AwaitProblem(lb.ProblemStalled)
	assert.Equal(t, 503, s.Probe("/healthz"))
	assert.Equal(t, 503, s.Probe("/readyz"))
	assert.InDelta(t, 1, s.Metric(`problems{kind="stalled"}`), 0)
	starved := fed.Load()
	assert.Contains(t, s.Run(1, "stop", "shop/a", "--run", "r2"), "stopped turning")
	assert.LessOrEqual(t, fed.Load(), starved+1)

	unstick()
	testbed.Eventually(t, "it turns again", func() bool { return s.Probe("/healthz") == 200 && fed.Load() > starved+2 })
}

func TestReadinessWaitsForTheFirstChecksOnly(t *testing.T) {
	slow, later := testbed.StartScripted(t, "slow"), testbed.StartScripted(t, "later")
	s := e2e.NewSite(t, checkedShopOf(slow)+fmt.Sprintf("      - {id: dead, address: %q}\n", testbed.Address())+
		"    health: {path: /healthz, timeout: 2m, interval: 1s}\n")
	began := time.Now()
	s.Start()
	answer := slow.NextCheck()
	for _, path := range []string{"/readyz", "/readyz?sources"} {
		status, text := s.Call("GET", path, "")
		assert.Equal(t, 503, status)
		assert.Contains(t, text, "first health checks")
	}
	answer(true)
	testbed.Eventually(t, "it is ready", func() bool { return s.Probe("/readyz") == 200 })
	testbed.Eventually(t, "no check is awaited", func() bool { return !s.Status().AwaitsChecks })
	assert.Less(t, time.Since(began), 30*time.Second, "the dead one's verdict ended the wait, and not the limit")
	assert.Equal(t, "slow", s.Who("", "/"))

	s.Run(0, "add", "shop/later", later.Address)
	assert.True(t, s.Status().AwaitsChecks)
	assert.Equal(t, 200, s.Probe("/readyz"))
}

func TestALogThatNobodyReadsStopsNothing(t *testing.T) {
	for _, closed := range []bool{false, true} {
		t.Run(fmt.Sprint("closed ", closed), func(t *testing.T) {
			a := testbed.StartApp(t, "a")
			s := e2e.NewSite(t, e2e.ShopOf(a))
			reader, writer, err := os.Pipe()
			require.NoError(t, err)
			defer func() { _ = reader.Close() }()
			daemon := exec.CommandContext(t.Context(), "lbctl", "run", "-c", s.Path("lbctl.yaml"))
			daemon.Stderr = writer
			require.NoError(t, errors.Join(daemon.Start(), writer.Close()))
			testbed.Eventually(t, "it is ready", func() bool { return s.Status().Ready })
			if closed {
				require.NoError(t, reader.Close())
			}

			for round := 0; s.Metric("log_dropped_lines_total") == 0; round++ {
				require.Less(t, round, 1000)
				var events []string
				for i := range 20 {
					events = append(events, fmt.Sprintf(`{"type":"add","service":"shop","id":"a","address":%q,"weight":%d}`, a.Address, 1+i))
				}
				status, text := s.Call("POST", "/v1/events", "["+strings.Join(events, ",")+"]")
				require.Equal(t, 200, status, text)
			}
			s.AwaitProblem("log-failing")

			master := s.Status().HAProxy.Master
			require.NoError(t, syscall.Kill(-master, syscall.SIGKILL))
			testbed.Eventually(t, "HAProxy is back", func() bool { h := s.Status().HAProxy; return h.Master != master && h.Master != 0 })
			assert.Equal(t, "a", s.Who("", "/"))
			require.NoError(t, errors.Join(daemon.Process.Signal(syscall.SIGTERM), daemon.Wait()))
		})
	}
}
