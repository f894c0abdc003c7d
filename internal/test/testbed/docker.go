package testbed

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Docker is a real engine. It has the image "web", of [internal/test/testbed/web], and a network "lb".
type Docker struct {
	*Server
	// Host is its address.
	Host string
}

var subnets atomic.Int32

// StartDocker starts an engine that keeps its files, and its /run and /opt, to itself.
func StartDocker(t testing.TB) *Docker {
	t.Helper()
	NeedIsolated(t, "dockerd", "docker")
	dir := Dir(t)
	d := &Docker{Host: "unix://" + dir + "/docker.sock"}
	cgroup := filepath.Base(dir)
	t.Cleanup(func() { removeCgroups(cgroup) })
	Write(t, dir+"/daemon.json", fmt.Sprintf(`{"deprecated-key-path": %q}`, dir+"/key.json"))

	ready := func() bool { return exec.CommandContext(t.Context(), "docker", "-H", d.Host, "version").Run() == nil }
	d.Server = StartServer(t, ready,
		"unshare", "--mount", "--propagation", "private",
		"sh", "-c", `mount -t tmpfs tmpfs /run && mount -t tmpfs tmpfs /opt && exec "$0" "$@"`,
		"dockerd", "--config-file", dir+"/daemon.json", "--host", d.Host,
		"--data-root", dir+"/data", "--exec-root", dir+"/exec", "--pidfile", dir+"/docker.pid",
		"--iptables=false", "--ip-masq=false", "--ip-forward=false", "--bridge=none",
		"--storage-driver", "vfs", "--cgroup-parent", cgroup, "--shutdown-timeout", "1", "--log-level", "warn",
	)

	const web = "github.com/lbctl/lbctl/internal/test/testbed/web"
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-o", dir+"/web", web)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	require.NoError(t, err, string(out))
	Command(t, "tar", "-C", dir, "-cf", dir+"/web.tar", "web")
	d.Do("import", "-c", `ENTRYPOINT ["/web"]`, "-c", "EXPOSE 8080", dir+"/web.tar", "web")
	const healthCheck = `HEALTHCHECK --interval=200ms --retries=1 CMD ["/web", "check"]`
	d.Do("import", "-c", `ENTRYPOINT ["/web"]`, "-c", "EXPOSE 8080", "-c", healthCheck, dir+"/web.tar", "checked")
	d.Network("lb")
	return d
}

func removeCgroups(name string) {
	tops, _ := filepath.Glob("/sys/fs/cgroup/*/" + name)
	for _, top := range append(tops, "/sys/fs/cgroup/"+name) {
		var folders []string
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				folders = append(folders, path)
			}
			return nil
		})
		for _, folder := range slices.Backward(folders) {
			_ = syscall.Rmdir(folder)
		}
	}
}

// Do runs a docker command.
func (d *Docker) Do(args ...string) string {
	d.t.Helper()
	return Command(d.t, "docker", append([]string{"-H", d.Host}, args...)...)
}

// Network creates a network.
func (d *Docker) Network(name string) {
	d.Do("network", "create", "--subnet", fmt.Sprintf("10.77.%d.0/24", subnets.Add(1)), name)
}

// Web starts a container. The options are words for "docker run", and may end in another image than "web".
func (d *Docker) Web(name, options string) {
	d.t.Helper()
	if !strings.Contains(options, "--network") {
		options = "--network lb " + options
	}
	if !strings.HasSuffix(options, " checked") {
		options += " web"
	}
	args := []string{"run", "--detach", "--pull", "never", "--name", name, "--env", "NAME=" + name}
	args = append(args, strings.Fields(options)...)
	d.Do(args...)
}
