package main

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

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// crashHAProxy kills the one that the daemon has started.
func (s *site) crashHAProxy() (master int) {
	master = s.status().HAProxy.Master
	require.Greater(s.T, master, 1)
	require.NoError(s.T, syscall.Kill(-master, syscall.SIGKILL))
	return master
}

func (s *site) awaitOtherMaster(old int) {
	testbed.Eventually(s.T, "there is a new HAProxy", func() bool {
		status := s.status()
		return status.Ready && status.HAProxy.Master != old
	})
}

func TestOnAFullDiskHAProxyStartsOnItsLastGoodFiles(t *testing.T) {
	a, b, c := testbed.StartApp(t, "a"), testbed.StartApp(t, "b"), testbed.StartApp(t, "c")
	s := newSite(t, checkedShopOf(a))
	disk := s.path(".lbctl")
	require.NoError(t, os.Mkdir(disk, 0o750))
	mount(t, disk, "-t", "tmpfs", "-o", "size=1m", "tmpfs")
	s.start()
	fill := func() {
		require.ErrorIs(t, os.WriteFile(filepath.Join(disk, rand.Text()), make([]byte, 1<<20), 0o600), syscall.ENOSPC)
	}
	fill()
	lastGood := testbed.Read(t, filepath.Join(disk, "maps/web.map"))

	// The last good files have neither the endpoint, nor the route and its rules.
	s.configure(strings.Replace(checkedShopOf(b), "{listener: web}", "{listener: web}, {path: /staff, allow: [127.0.0.7]}", 1))
	s.AwaitAnswering("b")
	s.awaitOtherMaster(s.crashHAProxy())
	s.AwaitAnswering("b")
	s.awaitProblem(lb.ProblemStorageFailing)
	assert.Equal(t, lastGood, testbed.Read(t, filepath.Join(disk, "maps/web.map")))
	assert.Equal(t, "403", s.Who("", "/staff"))

	s.daemon.Signal(syscall.SIGTERM)
	s.daemon.ExitCode(t)
	fill()
	s.configure(checkedShopOf(c))
	s.start()
	s.AwaitAnswering("c")

	fillers, _ := filepath.Glob(filepath.Join(disk, "[A-Z2-7]*"))
	for _, path := range fillers {
		require.NoError(t, os.Remove(path))
	}
	testbed.Eventually(t, "all is well again", func() bool { return len(s.status().Problems) == 0 })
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
			s := newSite(t, checkedShopOf(a, b, c)).start()
			s.lbctl(0, "hold", "shop/a")
			secret := testbed.Read(t, s.path(".lbctl", "secret"))
			master := s.status().HAProxy.Master
			require.NoError(t, errors.Join(harm(s.path(".lbctl", "state.db")), os.RemoveAll(s.path(".lbctl-gone"))))
			if name == "its folder" {
				s.awaitOtherMaster(master)
			}
			s.lbctl(0, "hold", "shop/b")
			s.daemon.Kill()

			s.start()
			assert.Len(t, s.status().Holds, 2)
			s.AwaitAnswering("c")
			assert.Contains(t, s.lbctl(0, "events"), "written anew from memory")
			assert.Equal(t, secret, testbed.Read(t, s.path(".lbctl", "secret")))

			require.NoError(t, os.Truncate(s.path(".lbctl", "state.db"), 0))
			s.daemon.Signal(syscall.SIGTERM)
			assert.Zero(t, s.daemon.ExitCode(t))
			assert.Len(t, s.start().status().Holds, 2, "also if it is lost just before the end")
		})
	}
}

func TestAnHAProxyThatWasLeftBehindIsAdoptedTakenOverOrNamed(t *testing.T) {
	a := testbed.StartApp(t, "a")
	s := newSite(t, checkedShopOf(a)).start()
	s.AwaitAnswering("a")
	master := s.status().HAProxy.Master
	stop := s.Load()

	s.daemon.Kill()
	require.NoError(t, os.Remove(s.path(".lbctl", "haproxy.pid")))
	assert.Equal(t, master, s.start().status().HAProxy.Master)

	s.daemon.Kill()
	require.NoError(t, os.RemoveAll(s.path(".lbctl")))
	stop() // the next one knows nothing of the endpoint's health
	s.start()
	assert.Contains(t, s.lbctl(0, "events"), fmt.Sprint("takes over from process ", master))
	s.AwaitAnswering("a")
	testbed.Eventually(t, "the orphan has exited", func() bool { return syscall.Kill(master, 0) != nil })

	master = s.status().HAProxy.Master
	s.daemon.Kill()
	require.NoError(t, os.Rename(s.path(".lbctl"), s.path("moved")))
	assert.Contains(t, s.lbctl(exitFailed, "run"), fmt.Sprintf(`"kill %d"`, master))
	require.NoError(t, errors.Join(os.RemoveAll(s.path(".lbctl")), os.Rename(s.path("moved"), s.path(".lbctl"))))

	require.NoError(t, os.Remove(s.path(".lbctl", "haproxy.pid")))
	s.start().daemon.Signal(syscall.SIGTERM)
	assert.Zero(t, s.daemon.ExitCode(t), s.daemon.Output())
	assert.Zero(t, s.worker(), "it can be stopped with no id on record")
}

func TestTheWarningOfTooFewDescriptorsComesWhileAReloadStillWorks(t *testing.T) {
	a := testbed.StartApp(t, "a")
	s := newSite(t, checkedShopOf(a))
	testbed.Launch(t, exec.Command("bash", "-c", `ulimit -n 1024 && exec lbctl run -c "$0"`, s.path("lbctl.yaml"))) //nolint:noctx // Launch ends it
	s.AwaitAnswering("a")
	testbed.Eventually(t, "it is ready, with no problem", func() bool { return s.status().Ready && len(s.status().Problems) == 0 })

	var events []string
	for i := range 520 {
		events = append(events, fmt.Sprintf(`{"type":"add","service":"shop","id":"e%d","address":"127.0.0.1:%d"}`, i, 1+i))
	}
	status, text := s.call("POST", "/v1/events", "["+strings.Join(events, ",")+"]")
	require.Equal(t, 200, status, text)
	assert.Contains(t, s.awaitProblem(lb.ProblemDescriptorsLow).Message, "only 1024 files")
	s.lbctl(0, "start", "shop/a", "--run", "r2")
	testbed.Eventually(t, "it has reloaded", func() bool { return s.status().HAProxy.Reloads == 1 })
}
