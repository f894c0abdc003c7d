package fleet_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

// These tests are of the log, on a real etcd and mostly an HAProxy in memory. TestFleet in cmd/lbctl has real traffic.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type member struct {
	*fleet.Member
	t          *testing.T
	controller *lb.Controller
	options    fleet.Options
	leave      func()
}

func startEtcd(t *testing.T) (*testbed.Etcd, *clientv3.Client) {
	t.Parallel()
	etcd := testbed.StartEtcd(t)
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}, Logger: zap.NewNop()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return etcd, client
}

// newMember has a service "shop" with one endpoint from its config. It has not joined yet.
func newMember(t *testing.T, etcd *testbed.Etcd, name string) *member {
	shop := lb.Service{Name: "shop", Routes: []lb.Route{{}}, RejoinAfter: time.Hour, Endpoints: []lb.Endpoint{{ID: "fixed", Address: "127.0.0.1:1"}}}
	balancer := lbtest.New(t, lb.Config{AuditInterval: 50 * time.Millisecond, Services: []lb.Service{shop}})
	return &member{t: t, controller: balancer.Controller, options: fleet.Options{Name: "edge", Member: name, Etcd: clientv3.Config{Endpoints: []string{etcd.URL}}}}
}

func (m *member) begin() *member {
	var err error
	m.Member, err = fleet.New(m.controller, m.options)
	require.NoError(m.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func(member *fleet.Member) { stopped <- member.Run(ctx) }(m.Member)
	m.leave = sync.OnceFunc(func() { cancel(); assert.NoError(m.t, <-stopped) })
	m.t.Cleanup(m.leave)
	return m
}

func (m *member) join() *member {
	m.begin()
	testbed.Eventually(m.t, m.options.Member+" has joined", func() bool { return m.Status().Error == "" })
	return m
}

func (m *member) apply(events ...lb.Event) error {
	_, err := m.Apply(testbed.Context(m.t), events...)
	return err
}

func (m *member) problem(kind lb.ProblemKind, text string) {
	m.t.Helper()
	testbed.Eventually(m.t, "a problem says "+text, func() bool {
		return slices.ContainsFunc(m.controller.Status().Problems, func(p lb.Problem) bool { return p.Kind == kind && strings.Contains(p.Message, text) })
	})
}

// state is all that members must agree on.
func (m *member) state() (lines []string) {
	status := m.controller.Status()
	for _, s := range status.Services {
		lines = append(lines, s.Name+" of "+s.Owner)
		for _, e := range s.Endpoints {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s/%s of %s at %s weight %d %s %s", s.Name, e.ID, e.Owner, e.Address, e.Weight, e.State, e.Run)))
		}
	}
	for _, h := range status.Holds {
		lines = append(lines, "held "+h.String())
	}
	return lines
}

func agree(t *testing.T, members ...*member) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		for _, m := range members {
			assert.Equal(c, members[0].state(), m.state(), m.options.Member)
			assert.Empty(c, m.Status().Error)
			assert.NotRegexp(c, "starting|draining", m.state())
			for _, other := range members {
				assert.True(c, slices.ContainsFunc(m.Status().Members, func(s fleet.MemberStatus) bool { return s.Name == other.options.Member && s.Live && s.Behind == 0 }))
			}
		}
	}, testbed.Patience, 10*time.Millisecond)
}

func add(id string, port int) lb.Event {
	return lb.Event{Type: lb.Add, Service: "shop", ID: id, Address: fmt.Sprint("127.0.0.1:", port)}
}

func event(kind lb.EventType, id string) lb.Event {
	return lb.Event{Type: kind, Service: "shop", ID: id}
}

// play makes random changes. Some are refused, as they would be by one Controller.
func (m *member) play(random *rand.Rand, changes uint) {
	for range changes {
		id := []string{"a", "b", "c", "d", "fixed"}[random.IntN(5)]
		port := 2 + random.IntN(50)
		ev := event([]lb.EventType{lb.Add, lb.Add, lb.Start, lb.Drain, lb.Stop, lb.Remove, lb.Hold, lb.Release, lb.Release}[random.IntN(9)], id)
		if ev.Type == lb.Add {
			ev = add(id, port)
			ev.Weight = port
			ev.Run = []string{"", "r1", "r2"}[random.IntN(3)]
		}
		var err error
		if owner := fmt.Sprint("team", random.IntN(2)); random.IntN(5) == 0 {
			service := lb.Service{Name: []string{"shop", owner}[random.IntN(2)], Endpoints: []lb.Endpoint{{ID: owner, Address: fmt.Sprint("127.0.0.2:", port)}}}
			_, err = m.Replace(testbed.Context(m.t), owner, lb.Snapshot{Services: []lb.Service{service}[:random.IntN(2)]})
		} else {
			err = m.apply(ev)
		}
		assert.NotErrorIs(m.t, err, fleet.ErrUnavailable)
	}
}

func TestMembersAgreeWhateverTheyMissed(t *testing.T) {
	etcd, client := startEtcd(t)
	one := newMember(t, etcd, "one").join()
	two := newMember(t, etcd, "two").join()
	away := newMember(t, etcd, "away").join()
	for _, changes := range []uint{10, 40, 200} { // the last goes past a checkpoint
		away.leave()
		var players sync.WaitGroup
		for i, m := range map[uint64]*member{0: one, 1: two} {
			players.Go(func() { m.play(rand.New(rand.NewPCG(uint64(changes), i)), changes) })
		}
		players.Wait()
		now, err := client.Get(t.Context(), "/lbctl/edge/log/", clientv3.WithPrefix(), clientv3.WithCountOnly())
		require.NoError(t, err)
		assert.Less(t, now.Count, int64(250))
		_, err = client.Compact(t.Context(), now.Header.Revision)
		require.NoError(t, err)
		agree(t, one, two, away.join())
	}
	agree(t, one, newMember(t, etcd, "new").join())
}

func TestAMemberThatCannotBeHeardIsNamedUntilItIsRetired(t *testing.T) {
	etcd, _ := startEtcd(t)
	one := newMember(t, etcd, "one").join()
	two := newMember(t, etcd, "two").join()
	require.NoError(t, one.apply(add("a", 2)))
	assert.Equal(t, one.state()[1][:20], two.state()[1][:20], "the call returns only when both have it")
	require.ErrorIs(t, one.apply(add("b", 3), event(lb.Stop, "nobody")), lb.ErrNotFound)
	require.ErrorIs(t, one.Retire(t.Context(), "two", ""), lb.ErrInvalid)

	two.leave()
	result, err := one.Drain(testbed.Context(t), lb.Selector{Service: "shop", ID: "a"}, lb.DrainOptions{})
	require.ErrorIs(t, err, fleet.ErrUnconfirmed)
	require.ErrorContains(t, err, "two: it cannot be heard")
	assert.NotEqual(t, drain.Finished, result.Outcome)
	require.NoError(t, one.Retire(t.Context(), "two", ""))
	require.NoError(t, one.apply(event(lb.Start, "a")))
	assert.NotContains(t, fmt.Sprint(one.state()), "shop/b")
}

func TestAWipedEtcdEmptiesNoBalancer(t *testing.T) {
	etcd, _ := startEtcd(t)
	one := newMember(t, etcd, "one").join()
	two := newMember(t, etcd, "two").join()
	stale := newMember(t, etcd, "stale").join()
	wipe := func() {
		etcd.Kill()
		require.NoError(t, os.RemoveAll(etcd.Dir))
		etcd.Start()
	}
	require.NoError(t, one.apply(add("a", 2), add("b", 3), add("c", 4), event(lb.Hold, "b")))
	agree(t, one, two, stale)
	want := one.state()
	wipe()
	testbed.Eventually(t, "changes are shared again", func() bool { return two.apply() == nil })
	agree(t, one, two, stale)
	assert.Equal(t, want, one.state())

	// Whoever comes first to an empty etcd, the member that knows most prevails.
	stale.leave()
	require.ErrorIs(t, one.apply(event(lb.Remove, "c"), add("d", 5)), fleet.ErrUnconfirmed)
	agree(t, one, two)
	want = one.state()
	one.leave()
	two.leave()
	wipe()
	agree(t, stale.join(), one.join(), two.join())
	assert.Equal(t, want, stale.state())

	// Nor does an empty newcomer that comes first take anything away.
	for _, m := range []*member{one, two, stale} {
		m.leave()
	}
	wipe()
	agree(t, newMember(t, etcd, "new").join(), one.join(), two.join())
	assert.Equal(t, want, one.state())
	assert.NotContains(t, fmt.Sprint(one.controller.History()), "removed shop/a")
}

func TestALoneBalancerBringsItsEndpointsAlong(t *testing.T) {
	etcd, _ := startEtcd(t)
	one := newMember(t, etcd, "one").join()
	lone := newMember(t, etcd, "lone")
	require.NoError(t, one.apply(add("a", 2)))
	_, err := lone.controller.ApplyContext(t.Context(), add("a", 9), add("b", 3), add("c", 4), event(lb.Stop, "a"), event(lb.Stop, "c"), event(lb.Stop, "fixed"))
	require.NoError(t, err)
	agree(t, one, lone.join())
	assert.Subset(t, one.state(), []string{
		"shop/a of api at 127.0.0.1:2 weight 100 serving", "shop/b of api at 127.0.0.1:3 weight 100 serving",
		"shop/c of api at 127.0.0.1:4 weight 100 stopped", "shop/fixed of config at 127.0.0.1:1 weight 100 serving",
	})
}

func TestANameIsOneMembersAndFleetsKeepToTheirKeys(t *testing.T) {
	etcd, client := startEtcd(t)
	one := newMember(t, etcd, "one").join()
	twin := newMember(t, etcd, "one").begin()
	other := newMember(t, etcd, "one")
	twin.problem(fleet.ProblemFleetFailing, "the name one is taken")
	require.NoError(t, one.apply(add("a", 2)))
	twin.leave()
	require.ErrorIs(t, twin.apply(add("b", 3)), fleet.ErrUnavailable)

	other.options.Name = "edge2"
	require.NoError(t, other.join().apply(add("z", 9)))
	assert.NotContains(t, fmt.Sprint(one.state()), "shop/z")
	assert.NotContains(t, fmt.Sprint(other.state(), twin.state()), "shop/a")
	keys, err := client.Get(t.Context(), "", clientv3.WithPrefix())
	require.NoError(t, err)
	for _, kv := range keys.Kvs {
		assert.Regexp(t, "^/lbctl/edge2?/", string(kv.Key))
	}
	_, err = fleet.New(one.controller, fleet.Options{Name: "edge/log", Member: "x", Etcd: one.options.Etcd})
	assert.ErrorIs(t, err, lb.ErrInvalid)
}

func TestAMemberThatMissedARollingRestartKeepsServing(t *testing.T) {
	etcd, _ := startEtcd(t)
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	shop := testbed.Shop(a, b)
	shop.Health = lb.Health{Path: "/healthz"}
	one := newMember(t, etcd, "one")
	late := newMember(t, etcd, "late")
	front := testbed.Serve(t, shop)
	one.controller = testbed.Serve(t, shop).Controller
	late.controller = front.Controller
	agree(t, one.join(), late.join())
	late.leave()
	for _, ev := range []lb.Event{event(lb.Drain, "a"), event(lb.Start, "a"), event(lb.Drain, "b"), event(lb.Start, "b")} {
		require.ErrorIs(t, one.apply(ev), fleet.ErrUnconfirmed)
	}
	stop := front.Load()
	agree(t, one, late.join())
	front.Settle()
	stop()
	assert.Contains(t, fmt.Sprint(front.Records(lb.KindReloaded)), "shop/b was re-added")
}

// runs is a source of one endpoint, which has each run that it is sent.
type runs chan string

func (runs) Name() string { return "docker" }

func (r runs) Run(ctx context.Context, sink lb.Sink) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case run := <-r:
			_, _ = sink.ReplaceContext(ctx, lb.Snapshot{Services: []lb.Service{{Name: "shop", Endpoints: []lb.Endpoint{{ID: "a", Address: "127.0.0.1:2", Run: run}}}}})
		}
	}
}

func TestANewcomerDoesNotRepeatADrainThatASourceHasEnded(t *testing.T) {
	etcd, _ := startEtcd(t)
	start := func(name, run string) (*member, runs) {
		m := newMember(t, etcd, name)
		source := make(runs)
		m.controller = lbtest.New(t, lb.Config{Sources: []lb.Source{source}}).Controller
		source <- run
		source <- run // so the first has been applied
		return m.join(), source
	}
	one, source := start("one", "r1")
	require.NoError(t, one.apply(event(lb.Drain, "a")))
	source <- "r2"
	newcomer, _ := start("new", "r2")
	agree(t, one, newcomer)
	assert.Contains(t, newcomer.state(), "shop/a of docker at 127.0.0.1:2 weight 100 serving r2")
}

func TestAnEtcdThatIsRestoredWithItsLeasesIsNoticed(t *testing.T) {
	etcd, client := startEtcd(t)
	one := newMember(t, etcd, "one").join()
	etcd.Kill()
	testbed.Command(t, "cp", "-a", etcd.Dir, etcd.Dir+".old")
	etcd.Start()
	testbed.Eventually(t, "a change is shared", func() bool { return one.apply(add("a", 2)) == nil })
	etcd.Kill()
	require.NoError(t, errors.Join(os.RemoveAll(etcd.Dir), os.Rename(etcd.Dir+".old", etcd.Dir)))
	etcd.Start()
	testbed.Eventually(t, "the state is written back", func() bool {
		found, err := client.Get(testbed.Context(t), "/lbctl/edge/checkpoint")
		return err == nil && strings.Contains(string(found.Kvs[0].Value), "127.0.0.1:2")
	})
}

func TestTLSAndCredentials(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "etcd")
	dir := testbed.Dir(t)
	ip := testbed.IP()
	cert := testbed.NewCert(t, "etcd", ip)
	testbed.Write(t, dir+"/cert", cert.Chain)
	testbed.Write(t, dir+"/key", cert.Key)
	config := clientv3.Config{Endpoints: []string{"https://" + ip + ":2379"}, Logger: zap.NewNop(), TLS: &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}}
	config.TLS.RootCAs.AppendCertsFromPEM([]byte(cert.Chain))
	testbed.StartServer(t, func() bool { return true }, append(testbed.EtcdCommand(dir+"/etcd", ip, ip), "--cert-file", dir+"/cert", "--key-file", dir+"/key", "--bcrypt-cost=4",
		"--listen-client-urls", config.Endpoints[0], "--advertise-client-urls", config.Endpoints[0])...)
	admin, err := clientv3.New(config)
	require.NoError(t, err)
	defer func() { _ = admin.Close() }()
	ctx := testbed.Context(t)
	for _, name := range []string{"root", "edge"} {
		_, _ = admin.UserAdd(ctx, name, "secret")
		_, _ = admin.RoleAdd(ctx, name)
		_, _ = admin.UserGrantRole(ctx, name, name)
	}
	_, _ = admin.RoleGrantPermission(ctx, "edge", "/lbctl/edge/", clientv3.GetPrefixRangeEnd("/lbctl/edge/"), clientv3.PermissionType(clientv3.PermReadWrite))
	_, err = admin.AuthEnable(ctx)
	require.NoError(t, err)

	m := newMember(t, &testbed.Etcd{}, "one")
	m.options.Etcd = config
	m.options.Etcd.Username = "edge"
	m.options.Etcd.Password = "wrong"
	m.begin().problem(fleet.ProblemFleetFailing, "authentication failed")
	m.leave()
	m.options.Etcd.Password = "secret"
	require.NoError(t, m.join().apply(add("a", 2)))
}
