package testbed

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
)

// Etcd is one real etcd server.
type Etcd struct {
	*Server
	URL, Dir string
}

// StartEtcd starts a server that is alone, on loopback.
func StartEtcd(t testing.TB) *Etcd {
	t.Helper()
	Need(t, "etcd")
	ip := IP()
	e := &Etcd{URL: "http://" + ip + ":2379", Dir: Dir(t) + "/etcd"}
	command := append(EtcdCommand(e.Dir, ip, ip), "--heartbeat-interval=10", "--election-timeout=100")
	e.Server = StartServer(t, func() bool { return e.Healthy(t) }, command...)
	return e
}

// EtcdCommand runs the server at ip, of a cluster that has one at each of all.
func EtcdCommand(dir, ip string, all ...string) []string {
	peers := make([]string, len(all))
	for i, peer := range all {
		peers[i] = peer + "=http://" + peer + ":2380"
	}
	return []string{
		"etcd", "--name", ip, "--data-dir", dir, "--logger=zap", "--log-level=error",
		"--initial-cluster", strings.Join(peers, ","),
		"--listen-client-urls", "http://" + ip + ":2379", "--advertise-client-urls", "http://" + ip + ":2379",
		"--listen-peer-urls", "http://" + ip + ":2380", "--initial-advertise-peer-urls", "http://" + ip + ":2380",
	}
}

// Healthy reports whether it has a quorum.
func (e *Etcd) Healthy(t testing.TB) bool {
	status, _ := Fetch(t, http.DefaultClient, "GET", e.URL+"/health", "")
	return status == http.StatusOK
}

// Leads reports whether it is its cluster's leader.
func (e *Etcd) Leads(t testing.TB) bool {
	_, metrics := Fetch(t, http.DefaultClient, "GET", e.URL+"/metrics", "")
	return strings.Contains(metrics, "\netcd_server_is_leader 1")
}

// StartEtcdCluster starts three servers with etcd's default timing, and returns them with the leader first.
func StartEtcdCluster(t testing.TB) []*Etcd {
	t.Helper()
	Need(t, "etcd")
	ips := []string{IP(), IP(), IP()}
	var cluster []*Etcd
	for _, ip := range ips {
		e := &Etcd{URL: "http://" + ip + ":2379", Dir: Dir(t) + "/etcd"}
		e.Server = StartServer(t, func() bool { return true }, EtcdCommand(e.Dir, ip, ips...)...)
		cluster = append(cluster, e)
	}
	for _, e := range cluster {
		Eventually(t, "etcd has a quorum", func() bool { return e.Healthy(t) })
	}
	Eventually(t, "etcd has a leader", func() bool {
		cluster = append(cluster[1:], cluster[0])
		return cluster[0].Leads(t)
	})
	return cluster
}

// Freeze stops the process and leaves its connections open, until thaw is called or the test ends.
func (e *Etcd) Freeze(t testing.TB) (thaw func()) {
	e.Signal(syscall.SIGSTOP)
	thaw = func() { e.Signal(syscall.SIGCONT) }
	t.Cleanup(thaw)
	return thaw
}
