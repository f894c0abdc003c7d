package testbed

import (
	"net/http"
	"strings"
	"testing"
)

// Etcd is one real etcd server.
type Etcd struct {
	*Server
	URL, Dir string
}

// StartEtcd starts one that is alone, on loopback.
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
