package daemon_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestOnAFullDiskHAProxyStartsOnItsLastGoodFiles(t *testing.T) {
	a, b, c := testbed.StartApp(t, "a"), testbed.StartApp(t, "b"), testbed.StartApp(t, "c")
	restricted := func(app *testbed.App, route string) string {
		return strings.Replace(checkedShopOf(app), "{listener: web}", "{listener: web}, "+route, 1)
	}
	s := e2e.NewSite(t, restricted(a, "{path: /admin, allow: [127.0.0.6]}"))
	disk := s.Path(".lbctl")
	require.NoError(t, os.Mkdir(disk, 0o750))
	mount(t, disk, "-t", "tmpfs", "-o", "size=1m", "tmpfs")
	s.Start()
	fill := func() {
		require.ErrorIs(t, os.WriteFile(filepath.Join(disk, rand.Text()), make([]byte, 1<<20), 0o600), syscall.ENOSPC)
	}
	fill()
	lastGood := testbed.Read(t, filepath.Join(disk, "maps/web.map"))

	// The last good files have neither the endpoint, nor the route and its rules.
	s.Configure(restricted(b, "{path: /staff, allow: [127.0.0.7]}"))
	s.AwaitAnswering("b")
	s.AwaitOtherMaster(s.CrashHAProxy())
	s.AwaitAnswering("b")
	s.AwaitProblem(lb.ProblemStorageFailing)
	assert.Equal(t, lastGood, testbed.Read(t, filepath.Join(disk, "maps/web.map")))
	assert.Equal(t, "403", s.Who("", "/staff"))

	s.Daemon.Signal(syscall.SIGTERM)
	s.Daemon.ExitCode(t)
	fill()
	s.Configure(checkedShopOf(c))
	s.Start()
	s.AwaitAnswering("c")

	fillers, _ := filepath.Glob(filepath.Join(disk, "[A-Z2-7]*"))
	for _, path := range fillers {
		require.NoError(t, os.Remove(path))
	}
	testbed.Eventually(t, "all is well again", func() bool { return len(s.Status().Problems) == 0 })
}

func TestAStateThatIsLostIsWrittenAnewFromMemory(t *testing.T) {
	for name, harm := range map[string]func(path string) error{
		"deleted":     os.Remove,
		"emptied":     func(path string) error { return os.Truncate(path, 0) },
		"cut short":   func(path string) error { return os.Truncate(path, 8192) },
		"overwritten": func(path string) error { return os.WriteFile(path, bytes.Repeat([]byte("x"), 1<<17), 0o600) },
		"its folder":  func(path string) error { return os.Rename(filepath.Dir(path), filepath.Dir(path)+"-gone") },
	} {
		t.Run(name, func(t *testing.T) {
			a, b, c := testbed.StartApp(t, "a"), testbed.StartApp(t, "b"), testbed.StartApp(t, "c")
			s := e2e.NewSite(t, checkedShopOf(a, b, c)).Start()
			s.Run(0, "hold", "shop/a")
			secret := testbed.Read(t, s.Path(".lbctl", "secret"))
			master := s.Status().HAProxy.Master
			require.NoError(t, errors.Join(harm(s.Path(".lbctl", "state.db")), os.RemoveAll(s.Path(".lbctl-gone"))))
			if name == "its folder" {
				s.AwaitOtherMaster(master)
			}
			s.Run(0, "hold", "shop/b")
			assert.Contains(t, s.Run(0, "events"), "written anew from memory")
			s.Daemon.Kill()

			s.Start()
			assert.Len(t, s.Status().Holds, 2)
			s.AwaitAnswering("c")
			assert.Equal(t, secret, testbed.Read(t, s.Path(".lbctl", "secret")))

			require.NoError(t, os.Truncate(s.Path(".lbctl", "state.db"), 0))
			s.Daemon.Signal(syscall.SIGTERM)
			assert.Zero(t, s.Daemon.ExitCode(t))
			assert.Len(t, s.Start().Status().Holds, 2, "also if it is lost just before the end")
		})
	}
}

func TestAnHAProxyThatWasLeftBehindIsAdoptedTakenOverOrNamed(t *testing.T) {
	a := testbed.StartApp(t, "a")
	s := e2e.NewSite(t, checkedShopOf(a)).Start()
	s.AwaitAnswering("a")
	master := s.Status().HAProxy.Master
	stop := s.Load()

	s.Daemon.Kill()
	require.NoError(t, os.Remove(s.Path(".lbctl", "haproxy.pid")))
	assert.Equal(t, master, s.Start().Status().HAProxy.Master)

	s.Daemon.Kill()
	require.NoError(t, os.RemoveAll(s.Path(".lbctl")))
	stop() // the next one knows nothing of the endpoint's health
	s.Start()
	assert.Contains(t, s.Run(0, "events"), fmt.Sprint("takes over from process ", master))
	s.AwaitAnswering("a")
	testbed.Eventually(t, "the orphan has exited", func() bool { return syscall.Kill(master, 0) != nil })

	master = s.Status().HAProxy.Master
	s.Daemon.Kill()
	require.NoError(t, os.Rename(s.Path(".lbctl"), s.Path("moved")))
	assert.Contains(t, s.Run(1, "run"), fmt.Sprintf(`"kill %d"`, master))
	require.NoError(t, errors.Join(os.RemoveAll(s.Path(".lbctl")), os.Rename(s.Path("moved"), s.Path(".lbctl"))))

	require.NoError(t, os.Remove(s.Path(".lbctl", "haproxy.pid")))
	s.Start().Daemon.Signal(syscall.SIGTERM)
	assert.Zero(t, s.Daemon.ExitCode(t), s.Daemon.Output())
	assert.Zero(t, s.Worker(), "it can be stopped with no id on record")
}

func TestTheWarningOfTooFewDescriptorsComesWhileAReloadStillWorks(t *testing.T) {
	a := testbed.StartApp(t, "a")
	s := e2e.NewSite(t, checkedShopOf(a))
	testbed.Launch(t, exec.Command("bash", "-c", `ulimit -n 1024 && exec lbctl run -c "$0"`, s.Path("lbctl.yaml"))) //nolint:noctx // Launch ends it
	s.AwaitAnswering("a")
	testbed.Eventually(t, "it is ready, with no problem", func() bool { return s.Status().Ready && len(s.Status().Problems) == 0 })

	var events []string
	for i := range 520 {
		events = append(events, fmt.Sprintf(`{"type":"add","service":"shop","id":"e%d","address":"127.0.0.1:%d"}`, i, 1+i))
	}
	status, text := s.Call("POST", "/v1/events", "["+strings.Join(events, ",")+"]")
	require.Equal(t, 200, status, text)
	assert.Contains(t, s.AwaitProblem(lb.ProblemDescriptorsLow).Message, "only 1024 files")
	s.Run(0, "start", "shop/a", "--run", "r2")
	testbed.Eventually(t, "it has reloaded", func() bool { return s.Status().HAProxy.Reloads == 1 })
}
