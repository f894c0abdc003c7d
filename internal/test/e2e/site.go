package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// Call sends a request to the daemon's socket.
func (s *Site) Call(method, path, body string) (status int, answer string) {
	s.T.Helper()
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", s.Path(".lbctl", "lbctl.sock"))
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: dial}}
	request, err := http.NewRequestWithContext(s.T.Context(), method, "http://lbctl"+path, strings.NewReader(body))
	require.NoError(s.T, err)
	response, err := client.Do(request)
	require.NoError(s.T, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.T, err)
	return response.StatusCode, string(text)
}

// IDs returns the ids of a service's endpoints.
func (s *Site) IDs(service string) (ids []string) {
	for _, e := range s.Endpoints() {
		if e.Service != service {
			continue
		}
		ids = append(ids, e.ID)
	}
	return ids
}

// CheckedShop gives the service in a config from [ShopOf] a health check.
func CheckedShop(config string) string {
	return strings.Replace(config, "health: {type: none}", "health: {path: /healthz, interval: 200ms, timeout: 10s}", 1)
}

// AwaitOutput runs a command until it prints some text.
func (s *Site) AwaitOutput(text string, args ...string) (out string) {
	s.T.Helper()
	testbed.Eventually(s.T, strings.Join(args, " ")+" says "+text, func() bool {
		out = s.Run(0, args...)
		return strings.Contains(out, text)
	})
	return out
}

// ShutDown stops the daemon with SIGTERM, and requires a clean exit.
func (s *Site) ShutDown() {
	s.T.Helper()
	s.Daemon.Signal(syscall.SIGTERM)
	require.Zero(s.T, s.Daemon.ExitCode(s.T), s.Daemon.Output())
}

// Probe returns the status that the daemon's socket gives for a path.
func (s *Site) Probe(path string) int {
	status, _ := s.Call("GET", path, "")
	return status
}

// Metric returns the value of one of the daemon's metrics.
func (s *Site) Metric(name string) float64 {
	_, text := s.Call("GET", "/metrics", "")
	_, rest, found := strings.Cut(text, "\nlbctl_"+name+" ")
	require.True(s.T, found, name)
	var value float64
	_, _ = fmt.Sscan(rest, &value)
	return value
}

// A Site is a folder with a config file, and the daemon that runs there.
type Site struct {
	testbed.Front
	Dir    string
	Daemon *testbed.Process
	// Env is added to that of each command.
	Env []string
}

// NewSite writes a config with a listener "web", followed by the given lines.
func NewSite(t *testing.T, lines string) *Site {
	t.Parallel()
	s := &Site{Front: testbed.Front{T: t, Address: testbed.Address()}, Dir: testbed.Dir(t)}
	s.Configure(lines)
	return s
}

// Configure writes the config file: a listener "web", and then the given lines.
func (s *Site) Configure(lines string) {
	head := fmt.Sprintf("reload_interval: 20ms\naudit_interval: 100ms\nlisteners: [{name: web, bind: %q}]\n", s.Address)
	if !strings.Contains(lines, "haproxy:") {
		head += fmt.Sprintf("haproxy: {binary: %q}\n", testbed.HAProxy(s.T))
	}
	testbed.Write(s.T, s.Path("lbctl.yaml"), head+lines)
}

// Path returns the path of a file in the site's folder.
func (s *Site) Path(names ...string) string {
	return filepath.Join(append([]string{s.Dir}, names...)...)
}

// ShopOf returns the config of a service "shop" with no health check.
func ShopOf(apps ...*testbed.App) string {
	text := "services:\n  - name: shop\n    routes: [{listener: web}]\n    health: {type: none}\n    endpoints:\n"
	for _, app := range apps {
		text += fmt.Sprintf("      - {id: %s, address: %q}\n", app.Name, app.Address)
	}
	return text
}

// Launch starts a command, and does not wait for it.
func (s *Site) Launch(args ...string) *testbed.Process {
	cmd := exec.Command("lbctl", args...) //nolint:noctx // Launch ends it
	cmd.Dir = s.Dir
	cmd.Env = append(os.Environ(), s.Env...)
	return testbed.Launch(s.T, cmd)
}

// Start runs the daemon, and waits until it is ready.
func (s *Site) Start() *Site {
	s.T.Helper()
	s.Daemon = s.Launch("run")
	testbed.Eventually(s.T, "the daemon is ready", func() bool { return s.Status().Ready })
	return s
}

// Run runs a command, requires its exit code, and returns what it printed.
func (s *Site) Run(code int, args ...string) string {
	s.T.Helper()
	p := s.Launch(args...)
	require.Equal(s.T, code, p.ExitCode(s.T), p.Output())
	return p.Output()
}

// Status is empty while there is no daemon.
func (s *Site) Status() httpapi.Status {
	client := httpapi.NewClient(s.Path(".lbctl", "lbctl.sock"))
	defer client.Close()
	status, _ := client.Status(s.T.Context())
	return status
}

// AwaitProblem waits for a problem of one kind, and returns the first.
func (s *Site) AwaitProblem(kind lb.ProblemKind) (found lb.Problem) {
	s.T.Helper()
	testbed.Eventually(s.T, "there is a problem "+string(kind), func() bool {
		problems := s.Status().Problems
		i := slices.IndexFunc(problems, func(p lb.Problem) bool { return p.Kind == kind })
		if i >= 0 {
			found = problems[i]
		}
		return i >= 0
	})
	return found
}

// Worker returns the process id of HAProxy's current worker.
func (s *Site) Worker() int { return testbed.WorkerOf(s.Path(".lbctl")) }

// Endpoints returns the endpoints of every service.
func (s *Site) Endpoints() (all []lb.EndpointStatus) {
	for _, service := range s.Status().Services {
		all = append(all, service.Endpoints...)
	}
	return all
}

// Apply writes a document to a file, applies it as an owner, and requires the exit code.
func (s *Site) Apply(code int, owner, file, document string) string {
	s.T.Helper()
	testbed.Write(s.T, s.Path(file), document)
	return s.Run(code, "apply", "-f", file, "--owner", owner)
}
