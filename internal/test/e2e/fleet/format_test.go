package fleet_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

var record = flag.Bool("record", false, "write the samples in testdata that are missing")

// loadSample fills etcd from a file, which must never change. If that is to be recorded, it has what write leaves.
func loadSample(t *testing.T, client *clientv3.Client, file string, write func()) {
	if _, err := os.Stat(file); err != nil && *record {
		write()
		keys, _ := client.Delete(t.Context(), "/", clientv3.WithPrefix(), clientv3.WithPrevKV())
		var text string
		for _, kv := range keys.PrevKvs {
			text += fmt.Sprintf("%s %s\n", kv.Key, kv.Value)
		}
		testbed.Write(t, file, text)
	}
	for line := range strings.Lines(testbed.Read(t, file)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		_, err := client.Put(t.Context(), key, value)
		require.NoError(t, err)
	}
}

// TestTheThirdFormatIsStillRead reads keys as v0.3.0 wrote them: services in the checkpoint, and the rest in the log.
func TestTheThirdFormatIsStillRead(t *testing.T) {
	etcd, client := startEtcd(t)
	loadSample(t, client, "testdata/format3.txt", func() {
		old := newMember(t, etcd, "old")
		_, err := old.controller.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: testbed.ThirdFormat()})
		require.NoError(t, err)
		releases := replica.Entry{Releases: new(testbed.ThirdFormatReleases())}
		require.NoError(t, lb.StoreOf(old.join().controller).Deploy(t.Context(), releases))
		require.NoError(t, old.apply(testbed.ThirdFormatEvents()...))
		old.leave()
	})
	m := newMember(t, etcd, "new").join()
	testbed.Eventually(t, "it has read the log", func() bool { return len(m.controller.Status().Overrides) > 0 })
	testbed.AssertThirdFormat(t, m.controller)
}

// TestTheSecondFormatIsStillRead reads keys as v0.2.0 wrote them: services in the checkpoint, and events in the log.
func TestTheSecondFormatIsStillRead(t *testing.T) {
	etcd, client := startEtcd(t)
	loadSample(t, client, "testdata/format2.txt", func() {
		old := newMember(t, etcd, "old")
		_, err := old.controller.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: testbed.SecondFormat()})
		require.NoError(t, err)
		require.NoError(t, old.join().apply(testbed.SecondFormatEvents()...))
		old.leave()
	})
	m := newMember(t, etcd, "new").join()
	testbed.Eventually(t, "it has read the log", func() bool { return len(m.controller.Status().Overrides) > 0 })
	testbed.AssertSecondFormat(t, m.controller.Owner("team").Services())
	o := m.controller.Status().Overrides[0]
	assert.Equal(t, "10% to blog, in maintenance, except for 10.0.0.0/8", fmt.Sprint(o.Shift, ", ", o.Maintenance))
}

// TestTheFirstFormatIsStillRead reads keys as the first release wrote them.
func TestTheFirstFormatIsStillRead(t *testing.T) {
	etcd, client := startEtcd(t)
	loadSample(t, client, "testdata/format1.txt", func() {
		old := newMember(t, etcd, "old")
		_, err := old.controller.ApplyContext(t.Context(), add("a", 2), add("b", 3), event(lb.Hold, "a"), event(lb.Stop, "b"))
		require.NoError(t, err)
		_, err = old.controller.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{{Name: "blog", Balance: lb.LeastConn}}})
		require.NoError(t, err)
		require.NoError(t, old.join().apply(lb.Event{Type: lb.Add, Service: "shop", ID: "c", Address: "127.0.0.1:4", Weight: 7, Run: "r1"}))
		_, err = old.Replace(t.Context(), "other", lb.Snapshot{Services: []lb.Service{{Name: "blog", Endpoints: []lb.Endpoint{{ID: "x", Address: "127.0.0.1:5"}}}}})
		require.NoError(t, err)
		old.leave()
	})
	m := newMember(t, etcd, "new").join()
	agree(t, m)
	assert.Equal(t, []string{
		"blog of team", "blog/x of other at 127.0.0.1:5 weight 100 serving", "shop of config",
		"shop/a of api at 127.0.0.1:2 weight 100 held", "shop/b of api at 127.0.0.1:3 weight 100 stopped", "shop/c of api at 127.0.0.1:4 weight 7 serving r1",
		"shop/fixed of config at 127.0.0.1:1 weight 100 serving", "held shop/a",
	}, m.state())
	m.problem(fleet.ProblemMemberUnheard, "lbctl retire old")

	_, err := client.Put(t.Context(), "/lbctl/edge/head", `{"format": 4}`)
	require.NoError(t, err)
	m.problem(fleet.ProblemFleetFailing, "has format 4, and this lbctl reads format 3: upgrade lbctl")
}

func TestAnEntryThatHasMoreThanIsUnderstoodIsRefused(t *testing.T) {
	for known, unknown := range map[string]string{`"deny":`: `"deny_countries":`, `"type":"shift",`: `"type":"shift","only":"staff",`} {
		t.Run(unknown, func(t *testing.T) {
			etcd, client := startEtcd(t)
			later := testbed.Dir(t) + "/later.txt"
			testbed.Write(t, later, strings.ReplaceAll(testbed.Read(t, "testdata/format2.txt"), known, unknown))
			loadSample(t, client, later, nil)
			m := newMember(t, etcd, "new").begin()
			testbed.Eventually(t, "it says to upgrade", func() bool { return strings.Contains(m.Status().Error, "upgrade lbctl") })
			assert.Empty(t, m.controller.Status().Overrides)
		})
	}
}
