package lb_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/acme"
	"github.com/lbctl/lbctl/internal/acme/dns01"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

var record = flag.Bool("record", false, "write the samples in testdata that are missing")

// once is a source that reports a snapshot, if it has one, and then nothing.
type once struct{ snapshot *lb.Snapshot }

func (once) Name() string { return "platform" }

func (o once) Run(ctx context.Context, sink lb.Sink) (err error) {
	if o.snapshot != nil {
		_, err = sink.ReplaceContext(ctx, *o.snapshot)
	}
	<-ctx.Done()
	return err
}

// TestTheFirstFormatStillOpens opens a state file that the first release wrote, with a row in every table. The file must never change.
func TestTheFirstFormatStillOpens(t *testing.T) {
	const fixture = "testdata/format1.db"
	t.Parallel()
	plain := lb.Health{Type: lb.HealthNone}
	at := func(id string, port int) lb.Endpoint {
		return lb.Endpoint{ID: id, Address: fmt.Sprint("127.0.0.1:", port)}
	}
	config := lb.Config{
		Listeners: []lb.Listener{{Name: "web", Bind: testbed.Address()}, {Name: "secure", Bind: testbed.Address(), Protocol: lb.HTTPS}},
		Services:  []lb.Service{{Name: "shop", Routes: []lb.Route{{}}, Health: plain, Endpoints: []lb.Endpoint{at("stopped", 1), at("held", 2)}}},
		Sources:   []lb.Source{once{}},
	}
	if _, err := os.Stat(fixture); err != nil && *record {
		first := config
		first.HAProxy.Binary = "haproxy" // it is stored, so no path of one machine
		first.Sources = []lb.Source{once{&lb.Snapshot{Services: []lb.Service{{Name: "shop", Endpoints: []lb.Endpoint{
			{ID: "leaving", Address: "127.0.0.1:3", Phase: lb.PhaseDraining, Reason: "maintenance"}, {ID: "unready", Address: "127.0.0.1:4", Phase: lb.PhaseUnready},
		}}}}}}
		b := testbed.Run(t, first)
		b.Await(lb.Drained, "shop/leaving")
		added := lb.Event{Type: lb.Add, Service: "shop", ID: "pushed", Address: "127.0.0.1:5", Node: "host-a", Weight: 7, Run: "r1"}
		b.Send(added, lb.Event{Type: lb.Start, Service: "shop", ID: "pushed", Run: "r2"}, testbed.Event(lb.Stop, "stopped"), lb.Event{Type: lb.Hold, Service: "shop", ID: "held", Caller: "ada"})
		b.Await(lb.Held, "shop/held")
		b.Live(b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{
			Services:     []lb.Service{{Name: "blog", Routes: []lb.Route{{Host: "blog.test"}}, Health: plain, Balance: lb.LeastConn, Timeouts: lb.Timeouts{Response: 7 * time.Second}}},
			Certificates: []lb.Certificate{{Name: "blog", PEM: testbed.NewCert(t, "a key for this test alone", "blog.test").PEM()}},
		}))
		b.Put("rival", lb.Service{Name: "a-later-one", Routes: []lb.Route{{Listener: "web", Host: "blog.test"}}})
		_, err := lb.StoreOf(b.Controller).ApplyEntries(t.Context(), []replica.Entry{{Position: replica.Position{Lineage: "l", Sequence: 7, Mark: "m"}, Join: "lb-1"}}, false)
		require.NoError(t, err)
		b.Stop()
		testbed.Write(t, fixture, b.File("state.db"))
	}

	config.StateDir = testbed.Dir(t)
	testbed.Write(t, config.StateDir+"/state.db", testbed.Read(t, fixture))
	b := testbed.Run(t, config)
	status := b.Status()
	var rows []string
	for _, s := range status.Services {
		rows = append(rows, s.Name+" of "+s.Owner)
		for _, e := range s.Endpoints {
			rows = append(rows, fmt.Sprintf("%s of %s at %s, node %q, weight %d, run %q, generation %d: %s", e.ID, e.Owner, e.Address, e.Node, e.Weight, e.Run, e.Generation, e.State))
		}
	}
	assert.Equal(t, []string{
		"a-later-one of rival", "blog of team", "shop of config",
		`held of config at 127.0.0.1:2, node "", weight 100, run "", generation 1: held`,
		`leaving of platform at 127.0.0.1:3, node "", weight 100, run "", generation 1: drained`,
		`pushed of api at 127.0.0.1:5, node "host-a", weight 7, run "r2", generation 2: serving`,
		`stopped of config at 127.0.0.1:1, node "", weight 100, run "", generation 1: stopped`,
		`unready of platform at 127.0.0.1:4, node "", weight 100, run "", generation 1: starting`,
	}, rows)
	assert.Equal(t, "ada", status.Holds[0].By)
	assert.Equal(t, []string{"blog.test"}, status.Certificates[0].Hosts)
	assert.Contains(t, b.Endpoint("shop/leaving").Reason, "maintenance")
	assert.Contains(t, b.Ask("show map "+config.StateDir+"/maps/web.map"), "blog.test/ blog")
	assert.Regexp(t, `(?s)backend blog.*leastconn.*timeout server 7`, b.File("haproxy.cfg"))
	assert.Contains(t, b.Records(lb.KindReadded)[0].Message, "r2")
	assert.Equal(t, replica.Position{Lineage: "l", Sequence: 7, Mark: "m"}, lb.StoreOf(b.Controller).Position())
	assert.Equal(t, []string{"lb-1"}, lb.StoreOf(b.Controller).Members())
}

// writeSamples stops a balancer, and keeps its state file and a backup.
func writeSamples(t *testing.T, b *testbed.Balancer, stateFile, backupFile string) {
	backup, err := b.Backup()
	require.NoError(t, err)
	b.Stop()
	testbed.Write(t, stateFile, b.File("state.db"))
	testbed.Write(t, backupFile, string(backup))
}

// openSamples runs one balancer on a state file, and one that has restored a backup.
func openSamples(t *testing.T, config lb.Config, stateFile, backupFile string) (opened, restored *testbed.Balancer) {
	restored = testbed.Run(t, config)
	restored.Live(restored.Restore(t.Context(), []byte(testbed.Read(t, backupFile)), ""))
	config.StateDir = testbed.Dir(t)
	testbed.Write(t, config.StateDir+"/state.db", testbed.Read(t, stateFile))
	return testbed.Run(t, config), restored
}

// TestTheSecondFormatStillOpens opens a state file and a backup that v0.2.0 wrote. The files must never change.
func TestTheSecondFormatStillOpens(t *testing.T) {
	const stateFile, backupFile = "testdata/format2.db", "testdata/backup1.json"
	t.Parallel()
	config := lb.Config{Services: []lb.Service{testbed.Shop()}}
	if _, err := os.Stat(stateFile); err != nil && *record {
		first := config
		first.HAProxy.Binary = "haproxy"
		b := testbed.Run(t, first)
		cert := testbed.NewCert(t, "a key for this test alone", "blog.test")
		staff := lb.Listener{Name: "staff", Bind: "127.77.0.1:18443", Protocol: lb.HTTPS, ClientCA: cert.Chain}
		b.Live(b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: testbed.SecondFormat(), Listeners: []lb.Listener{staff}}))
		b.Send(testbed.SecondFormatEvents()...)
		ordered := acme.Change{
			Accounts: []acme.Account{{Directory: "https://ca.test/", Key: []byte("key"), URL: "https://ca.test/1"}},
			Hosts:    []acme.Host{{Name: "blog.test", Certificate: acme.Certificate{PEM: cert.PEM(), Issuer: "https://ca.test/"}}},
		}
		_, err := lb.StoreOf(b.Controller).ApplyEntries(t.Context(), []replica.Entry{{Position: replica.Position{Lineage: "l", Sequence: 1}, ACME: ordered}}, false)
		require.NoError(t, err)
		writeSamples(t, b, stateFile, backupFile)
	}

	opened, restored := openSamples(t, config, stateFile, backupFile)
	assert.Regexp(t, `bind 127.77.0.1:18443 .*verify required`, opened.File("haproxy.cfg"))

	for _, b := range []*testbed.Balancer{opened, restored} {
		status := b.Status()
		testbed.AssertSecondFormat(t, b.Owner("team").Services())
		assert.Equal(t, "10% to blog, in maintenance, except for 10.0.0.0/8", fmt.Sprint(status.Overrides[0].Shift, ", ", status.Overrides[0].Maintenance))
		assert.Equal(t, status.Overrides[0].Since, status.Overrides[0].ShiftSet.Since)
		assert.Equal(t, []string{"blog.test"}, status.Certificates[0].Hosts)
		assert.Equal(t, []string{"403", "401", "410"}, []string{b.Who("a.blog.test", "/deny"), b.Who("a.blog.test", "/basic"), b.Who("a.blog.test", "/fixed")})
		backup, err := b.Backup()
		require.NoError(t, err)
		assert.Contains(t, string(backup), "https://ca.test/1")
		assert.Contains(t, string(backup), `"page":"later"`)
	}
}

// TestTheThirdFormatStillOpens opens a state file and a backup that v0.3.0 wrote. The files must never change.
func TestTheThirdFormatStillOpens(t *testing.T) {
	const stateFile, backupFile = "testdata/format3.db", "testdata/backup1-checksummed.json"
	t.Parallel()
	config := lb.Config{Services: []lb.Service{testbed.Shop()}, RuleSets: map[string]lb.Rules{"office": {Allow: []string{"192.0.2.1"}}}}
	if _, err := os.Stat(stateFile); err != nil && *record {
		first := config
		first.HAProxy.Binary = "haproxy"
		b := testbed.Run(t, first)
		cert := lb.Certificate{Name: "any", PEM: testbed.NewCert(t, "a key for this test alone", "blog.test").PEM(), Default: true}
		b.Live(b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: testbed.ThirdFormat(), Certificates: []lb.Certificate{cert}}))
		b.Send(testbed.ThirdFormatEvents()...)
		proof := dns01.Record{Zone: "blog.test.", Name: "_acme-challenge.blog.test.", Value: "proof"}
		_, err := lb.StoreOf(b.Controller).ApplyEntries(t.Context(), []replica.Entry{
			{Position: replica.Position{Lineage: "l", Sequence: 1}, Releases: new(testbed.ThirdFormatReleases())},
			{Position: replica.Position{Lineage: "l", Sequence: 2}, ACME: acme.Change{Hosts: []acme.Host{{Name: "*.blog.test", Records: []dns01.Record{proof}}}}},
		}, false)
		require.NoError(t, err)
		writeSamples(t, b, stateFile, backupFile)
	}

	opened, restored := openSamples(t, config, stateFile, backupFile)
	for _, b := range []*testbed.Balancer{opened, restored} {
		testbed.AssertThirdFormat(t, b.Controller)
		assert.Equal(t, "403", b.Who("blog.test", "/"))
		backup, err := b.Backup()
		require.NoError(t, err)
		assert.Contains(t, string(backup), `"default":true`)
		assert.Contains(t, string(backup), `"value":"proof"`)
	}
}
