package testbed

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
)

// Front sends requests to a balancer's port.
type Front struct {
	T       testing.TB
	Address string
}

// Do sends one request on a new connection.
func (f Front) Do(r traffic.Request) traffic.Response {
	f.T.Helper()
	conn := traffic.Conn{Address: f.Address}
	defer conn.Close()
	response, err := conn.Do(r)
	require.NoError(f.T, err)
	return response
}

// Who returns the name of the App that answers a request, or else the status, as "503".
func (f Front) Who(host, path string) string {
	conn := traffic.Conn{Address: f.Address}
	defer conn.Close()
	response, err := conn.Do(traffic.Request{Host: host, Path: path})
	switch {
	case err != nil:
		return err.Error()
	case response.Status != 200:
		return strconv.Itoa(response.Status)
	default:
		return response.Body
	}
}

// Spread counts who answers n requests.
func (f Front) Spread(host string, n int) map[string]int {
	counts := map[string]int{}
	for range n {
		counts[f.Who(host, "/")]++
	}
	return counts
}

// Answering returns, in order, who answers a run of requests long enough to reach every endpoint.
func (f Front) Answering() []string {
	return slices.Sorted(maps.Keys(f.Spread("", 24)))
}

// AwaitAnswering waits until just the named Apps answer.
func (f Front) AwaitAnswering(names ...string) {
	f.T.Helper()
	what := "those who answer are " + strings.Join(names, ", ")
	Eventually(f.T, what, func() bool { return slices.Equal(f.Answering(), names) })
}

// Load starts keep-alive clients. The function that it returns stops them, and requires that no request failed.
func (f Front) Load() (stop func() traffic.Tally) {
	load := traffic.Start(f.Address, 8, 2*time.Millisecond, 8*time.Minute)
	f.T.Cleanup(func() { load.Stop() })
	Eventually(f.T, "the load has begun", func() bool { return load.Tally().Sent >= 16 })
	return func() traffic.Tally {
		f.T.Helper()
		sent := load.Tally().Sent
		Eventually(f.T, "the load has gone on", func() bool { return load.Tally().Sent >= sent+16 })
		tally := load.Stop()
		require.Zero(f.T, tally.Failed, "failed requests of %d; the first %s", tally.Sent, tally.FirstFailure)
		return tally
	}
}
