package testbed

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

	"github.com/lbctl/lbctl/lb"
)

// A System is an HAProxy that someone else runs, with a frontend and a backend of their own.
type System struct {
	t         *testing.T
	Dir, Text string
	Config    string
	Socket    string
	Theirs    Front
}

// PlainConfig is the least that a user's own config needs.
const PlainConfig = "defaults\n  mode http\n  timeout connect 5s\n  timeout client 5s\n  timeout server 5s\n"

// stockConfig returns Debian's haproxy.cfg, with its folders moved into dir and "nobody" for its user.
func stockConfig(t *testing.T, dir string) string {
	etc := filepath.Join(filepath.Dir(HAProxy(t)), "root/etc/haproxy")
	if _, err := os.Stat(etc); err != nil {
		etc = "/etc/haproxy"
	}
	text, err := os.ReadFile(filepath.Join(etc, "haproxy.cfg"))
	if err != nil || os.Geteuid() != 0 || !strings.Contains(string(text), "chroot /var/lib/haproxy") {
		Missing(t, "this needs root, and the stock config of Debian's HAProxy")
	}
	require.NoError(t, os.Mkdir(filepath.Join(dir, "chroot"), 0o755)) //nolint:gosec // as Debian's is
	return strings.NewReplacer("/var/lib/haproxy", dir+"/chroot", "/run/haproxy", dir, "/etc/haproxy", etc,
		"user haproxy", "user nobody", "group haproxy", "group nogroup").Replace(string(text))
}

// NewSystem writes the config of an HAProxy that the system runs: a plain one, or Debian's stock one.
func NewSystem(t *testing.T, stock bool) *System {
	s := &System{t: t, Dir: Dir(t), Text: PlainConfig, Theirs: Front{T: t, Address: Address()}}
	s.Config = filepath.Join(s.Dir, "system.cfg")
	s.Socket = filepath.Join(s.Dir, "system.sock")
	if stock {
		s.Text = stockConfig(t, s.Dir)
	}
	s.Text += fmt.Sprintf("\nfrontend theirs\n  bind %s\n  use_backend %%[path,word(1,/)]\n", s.Theirs.Address)
	s.Text += fmt.Sprintf("backend legacy\n  server old %s weight 7\n", StartApp(t, "legacy").Address)
	Write(t, s.Config, s.Text)
	return s
}

// Start uses the command line of Debian's unit.
func (s *System) Start(extra ...string) *Process {
	args := append([]string{"-Ws", "-f", s.Config, "-p", filepath.Join(s.Dir, "pid"), "-S", s.Socket}, extra...)
	return Launch(s.t, exec.Command(HAProxy(s.t), args...)) //nolint:noctx // Launch ends it
}

// Attach runs a Controller on the system's HAProxy. It also returns the path of that Controller's config file.
func (s *System) Attach(haproxy lb.HAProxy, services ...lb.Service) (b *Balancer, ourFile string) {
	haproxy.MasterSocket = s.Socket
	b = Begin(s.t, lb.Config{HAProxy: haproxy, Services: services})
	assert.Contains(s.t, b.AwaitProblem(lb.ProblemHAProxyUnreachable).Message, "waiting for HAProxy at "+s.Socket)
	return b, filepath.Join(b.Config.StateDir, "haproxy.cfg")
}

// Rewrite replaces the user's own config.
func (s *System) Rewrite(text string) {
	s.Text = text
	Write(s.t, s.Config, text)
}

// Reload is the system's own.
func (s *System) Reload(b *Balancer, process *Process) {
	reloads := len(b.Records(lb.KindReloaded))
	process.Signal(syscall.SIGUSR2)
	Eventually(s.t, "their reload is noticed", func() bool { return len(b.Records(lb.KindReloaded)) > reloads })
}
