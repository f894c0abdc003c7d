package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"
)

// Host is a network namespace, with an interface eth0 on a bridge of this one.
type Host struct {
	IP  string
	t   testing.TB
	pid string
}

// Bridge makes the network 10.50.0.0/16, in which this process has the given addresses. A test binary has one.
func Bridge(t testing.TB, addresses ...string) {
	t.Helper()
	NeedIsolated(t, "nsenter")
	Command(t, "ip", "link", "add", "hosts", "up", "type", "bridge")
	t.Cleanup(func() { Command(t, "ip", "link", "delete", "hosts") })
	for _, address := range addresses {
		Command(t, "ip", "address", "add", address+"/16", "dev", "hosts")
	}
}

// NewHost adds a host to the [Bridge].
func NewHost(t testing.TB, ip string) Host {
	t.Helper()
	holder := Launch(t, exec.Command("unshare", "--net", "sleep", "3600")) //nolint:noctx // Launch ends it
	h := Host{IP: ip, t: t, pid: strconv.Itoa(holder.Process.Pid)}
	ours, _ := os.Readlink("/proc/self/ns/net")
	Eventually(t, "the namespace is made", func() bool {
		its, _ := os.Readlink(fmt.Sprintf("/proc/%s/ns/net", h.pid))
		return its != ours
	})
	Command(t, "ip", "link", "add", "to"+h.pid, "up", "master", "hosts", "type", "veth", "peer", "eth0", "netns", h.pid)
	h.Do("sh", "-c", `ip link set lo up && ip link set eth0 up && ip address add "$0/16" dev eth0`, ip)
	return h
}

// In returns a command that runs on the host.
func (h Host) In(command ...string) []string {
	return append([]string{"nsenter", "--target", h.pid, "--net"}, command...)
}

// Do runs a command on the host.
func (h Host) Do(command ...string) string {
	h.t.Helper()
	return Command(h.t, "nsenter", h.In(command...)[1:]...)
}
