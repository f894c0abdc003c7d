// Package testbed gives tests a real HAProxy, real backends, and addresses on loopback.
package testbed

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/haproxy"
)

// Patience bounds every wait. No test depends on its length.
const Patience = 90 * time.Second

// Missing skips a test that lacks a server or, in CI, fails it.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// HAProxy returns the binary that $LBCTL_TEST_HAPROXY names, or else the installed one.
func HAProxy(t testing.TB) string {
	t.Helper()
	binary, err := haproxy.Find(t.Context(), cmp.Or(os.Getenv("LBCTL_TEST_HAPROXY"), "haproxy"))
	if err != nil {
		Missing(t, "%v; \"make test\" fetches one", err)
	}
	return binary.Path
}

// WithHAProxyOnPath returns an environment in which "haproxy" is the one under test.
func WithHAProxyOnPath(t testing.TB) []string {
	t.Helper()
	return append(os.Environ(), "PATH="+filepath.Dir(HAProxy(t))+":"+os.Getenv("PATH"))
}

// WrapHAProxy returns a binary that runs a bash script before each exec of
// HAProxy: a config check (whose $1 is -c), the start, and each reload.
func WrapHAProxy(t testing.TB, script string) string {
	t.Helper()
	binary := HAProxy(t)
	path := filepath.Join(Dir(t), "haproxy")
	launch := fmt.Sprintf("exec -a \"$0\" '%s' \"$@\"", binary)
	text, _ := os.ReadFile(binary)
	if strings.HasPrefix(string(text), "#!") { // the one from scripts/get-haproxy
		_, body, _ := strings.Cut(string(text), "\n")
		launch = strings.Replace(body, " exec ", ` exec -a "$0" `, 1)
	}
	Script(t, path, script+"\n"+launch)
	return path
}

// Branch returns the branch of the HAProxy under test, such as "3.2".
func Branch(t testing.TB) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), HAProxy(t), "-v").Output()
	require.NoError(t, err)
	return regexp.MustCompile(`\d+\.\d+`).FindString(string(out))
}

var addresses atomic.Int32

// Address returns a loopback address that no other test has. Its IP address is
// its own too, and its port is below those that the kernel hands out.
func Address() string {
	n := int(addresses.Add(1))
	pid := os.Getpid()
	return fmt.Sprintf("127.%d.%d.%d:%d", 1+pid%250, (pid/250+n/250)%256, 1+n%250, 10000+n%20000)
}

// Dir returns a folder with a path short enough for sockets. When the test
// ends, an HAProxy that is still running from it is stopped.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "lb") //nolint:usetesting // t.TempDir's paths are too long
	require.NoError(t, err)
	t.Cleanup(func() {
		stopHAProxy(t, dir)
		stopHAProxy(t, filepath.Join(dir, ".lbctl"))
		assert.NoError(t, os.RemoveAll(dir))
	})
	return dir
}

func stopHAProxy(t testing.TB, stateDir string) {
	process := haproxy.NewProcess(haproxy.Files{Dir: stateDir})
	Eventually(t, "HAProxy has exited", func() bool { return process.Stop(true) == nil && !process.Running() })
}

// WorkerOf returns the process id of the current worker in a state folder, or 0.
func WorkerOf(stateDir string) (pid int) {
	info, _ := Ask(filepath.Join(stateDir, "haproxy.sock"), "show info")
	_, rest, _ := strings.Cut(info, "\nPid: ")
	_, _ = fmt.Sscan(rest, &pid)
	return pid
}

// Write writes a file, and the folders above it.
func Write(t testing.TB, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

// Read returns the text of a file.
func Read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// Context returns a context that ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// Ask sends a line to one of HAProxy's sockets as an operator would by hand, with none of lbctl's code.
func Ask(socket, line string) (string, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: socket})
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(Patience))
	if _, err := io.WriteString(conn, line+"\n"); err != nil {
		return "", err
	}
	_ = conn.CloseWrite()
	reply, err := io.ReadAll(conn)
	return strings.TrimSpace(string(reply)), err
}

// Root returns the path of a file in this checkout.
func Root(name string) string {
	out, _ := filepath.Abs(".")
	for ; out != "/"; out = filepath.Dir(out) {
		if found, _ := filepath.Glob(out + "/CHANGELOG.md"); len(found) > 0 {
			break
		}
	}
	return filepath.Join(out, name)
}

// IP returns a loopback address that no other test has.
func IP() string {
	ip, _, _ := net.SplitHostPort(Address())
	return ip
}
