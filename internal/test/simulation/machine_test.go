package simulation_test

import (
	"context"
	"errors"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/haproxy/fake"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/statedir"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/render"
)

// A machine runs a Controller on an in-memory HAProxy and disk, each of which can be made to fail.
type machine struct {
	t       *testing.T
	config  lb.Config
	haproxy *fake.HAProxy
	c       *lb.Controller
	life    *life

	mu        sync.Mutex
	stored    map[string][]byte
	listening set.Set[netip.AddrPort]
	// checkTimes has how long the checks of some addresses take.
	checkTimes map[netip.AddrPort]time.Duration
	// The coming exchanges that break off, and how many lines of each get through.
	spoiled, throughput int
	badCommits          int
	// lost is whether the state has been deleted.
	lost bool
	// watch, if set, is called after each command.
	watch func()
}

// A life is one process. Once it has crashed, nothing that it does reaches HAProxy or the disk.
type life struct {
	*fake.HAProxy
	m *machine
	// left counts down the operations until a crash, and is negative while none is planned.
	left    int
	crashed bool
	sinks   chan lb.Sink
	sink    *lb.Sink
	cancel  context.CancelFunc
	ctx     context.Context
	ended   chan struct{}
}

var errCrashed = errors.New("crashed")

// newMachine takes the version and the speed of its HAProxy from a seed.
func newMachine(t *testing.T, config lb.Config, seed int, options ...func(*fake.HAProxy)) *machine {
	m := &machine{t: t, config: config, stored: map[string][]byte{}, checkTimes: map[netip.AddrPort]time.Duration{}}
	m.haproxy = fake.New(config.StateDir, func(address netip.AddrPort) bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.listening.Has(address)
	})
	m.haproxy.CheckTime = func(address netip.AddrPort) time.Duration {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.checkTimes[address]
	}
	m.haproxy.Version = []string{"2.6", "3.0", "3.2", "3.4"}[seed%4]
	if seed%5 > 1 {
		m.haproxy.LoadTime = 30 * time.Millisecond
		m.haproxy.FileTime = 5 * time.Millisecond
		m.haproxy.ConfigCheckTime = 5 * time.Millisecond
	}
	m.haproxy.NoLua = seed%7 == 6
	for _, option := range options {
		option(m.haproxy)
	}
	m.boot()
	return m
}

func (m *machine) boot() {
	l := &life{HAProxy: m.haproxy, m: m, left: -1, sinks: make(chan lb.Sink, 1), ended: make(chan struct{})}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	config := m.config
	config.Sources = []lb.Source{platform{l}}
	c, err := lb.NewOn(store.Options{Host: l, Disk: l, InMemory: true}, config)
	require.NoError(m.t, err)
	m.c = c
	m.life = l
	go func() { _ = c.Run(l.ctx); l.cancel(); close(l.ended) }()
}

// revive starts a new process if the last has ended.
func (m *machine) revive() {
	if m.life.ctx.Err() != nil {
		m.shutDown()
		m.boot()
	}
}

func (m *machine) shutDown() {
	m.life.cancel()
	<-m.life.ended
}

// insist repeats a change until it is acknowledged.
func (m *machine) insist(change func() (lb.Revision, error)) {
	for range 100 {
		m.revive()
		revision, err := change()
		if errors.Is(err, lb.ErrNotFound) { // a report about what has been forgotten
			return
		}
		if err == nil || errors.Is(err, lb.ErrRejected) {
			ctx, cancel := context.WithTimeout(m.life.ctx, 20*time.Second)
			err = m.c.Wait(ctx, revision)
			cancel()
		}
		if err == nil || errors.Is(err, lb.ErrRejected) {
			return
		}
		time.Sleep(time.Second)
	}
	require.Fail(m.t, "a change was never acknowledged", "%+v", m.c.Status())
}

// platform is a Source that hands its Sink to the test.
type platform struct{ life *life }

func (platform) Name() string { return "platform" }

func (p platform) Run(ctx context.Context, sink lb.Sink) error {
	p.life.sinks <- sink
	<-ctx.Done()
	return nil
}

func (m *machine) sink(owner string) lb.Sink {
	if owner != "platform" {
		return m.c.Owner(owner)
	}
	if m.life.sink == nil {
		sink := <-m.life.sinks
		m.life.sink = &sink
	}
	return *m.life.sink
}

func (m *machine) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

func (m *machine) setListening(address netip.AddrPort, on bool) {
	m.haproxy.CatchUp()
	m.locked(func() {
		delete(m.listening, address)
		if on {
			m.listening.Add(address)
		}
	})
}

func (m *machine) setCheckTime(address netip.AddrPort, d time.Duration) {
	m.haproxy.CatchUp()
	m.locked(func() { m.checkTimes[address] = d })
}

func (m *machine) spoilExchanges(n, lines int) {
	m.locked(func() { m.spoiled, m.throughput = n, lines })
}

func (m *machine) failCommits(n int) { m.locked(func() { m.badCommits = n }) }

func (m *machine) crashAfter(operations int) {
	m.locked(func() { m.life.left = operations })
	if operations == 0 {
		m.life.alive()
	}
}

// mend ends every fault.
func (m *machine) mend() {
	m.haproxy.FailReloads(0)
	m.haproxy.Free()
	m.locked(func() { m.spoiled, m.badCommits, m.life.left = 0, 0, -1 })
	m.revive()
}

// alive counts one operation, and reports whether the process lives to do it.
func (l *life) alive() (alive bool) {
	l.m.locked(func() {
		l.crashed = l.crashed || l.left == 0
		if l.crashed {
			l.cancel()
		}
		l.left--
		alive = !l.crashed
	})
	return alive
}

func (l *life) Exchange(ctx context.Context, to haproxy.Target, lines ...string) ([]string, error) {
	if !l.alive() {
		return nil, errCrashed
	}
	through := -1
	var watch func()
	l.m.locked(func() {
		watch = l.m.watch
		if l.m.spoiled > 0 {
			l.m.spoiled--
			through = min(l.m.throughput, len(lines))
		}
	})
	switch {
	case through >= 0:
		_, _ = l.HAProxy.Exchange(ctx, to, lines[:through]...)
		return nil, errors.New("connection reset")
	case watch == nil:
		return l.HAProxy.Exchange(ctx, to, lines...)
	}
	var replies []string
	for _, line := range lines {
		reply, err := l.HAProxy.Exchange(ctx, to, line)
		if err != nil {
			return nil, err
		}
		replies = append(replies, reply...)
		l.m.locked(func() { // a slow exchange can outlast the watch that it began under
			if l.m.watch != nil {
				l.m.watch()
			}
		})
	}
	return replies, nil
}

// Sift meets the faults that an exchange would.
func (l *life) Sift(ctx context.Context, keep haproxy.Sieve, lines ...string) ([]string, error) {
	if _, err := l.Exchange(ctx, haproxy.Current); err != nil {
		return nil, err
	}
	return l.HAProxy.Sift(ctx, keep, lines...)
}

func (l *life) do(operation func() error) error {
	if !l.alive() {
		return errCrashed
	}
	return operation()
}

func (l *life) Install(f render.Files) error {
	return l.do(func() error { return l.HAProxy.Install(f) })
}

func (l *life) Start() error { return l.do(l.HAProxy.Start) }

func (l *life) Stop(now bool) error { return l.do(func() error { return l.HAProxy.Stop(now) }) }

func (l *life) Running() bool { return l.alive() && l.HAProxy.Running() }

func (l *life) Load(visit func(statedir.Row) error) error {
	for _, key := range slices.Sorted(maps.Keys(l.m.stored)) {
		if err := visit(statedir.Row{Key: key, Value: l.m.stored[key]}); err != nil {
			return err
		}
	}
	return nil
}

func (l *life) Commit(rows []statedir.Row) error {
	time.Sleep(time.Millisecond)
	return l.do(func() (err error) {
		l.m.locked(func() {
			if l.m.lost {
				err = statedir.ErrLost
				return
			}
			if l.m.badCommits > 0 {
				l.m.badCommits--
				err = errors.New("no space left on device")
				return
			}
			for _, row := range rows {
				delete(l.m.stored, row.Key)
				if row.Value != nil {
					l.m.stored[row.Key] = row.Value
				}
			}
		})
		return err
	})
}

func (l *life) Verify() (err error) {
	l.m.locked(func() {
		if l.m.lost {
			err = statedir.ErrLost
		}
	})
	return err
}

func (l *life) Rewrite(chunks iter.Seq2[[]statedir.Row, error]) error {
	return l.do(func() error {
		l.m.locked(func() {
			l.m.lost = false
			clear(l.m.stored)
			for rows := range chunks {
				for _, row := range rows {
					l.m.stored[row.Key] = row.Value
				}
			}
		})
		return nil
	})
}

// loseDisk deletes all that is stored, and returns when it has been written anew.
func (m *machine) loseDisk() {
	m.locked(func() { m.life.left = -1 }) // a crash meanwhile would lose it for good
	m.revive()
	time.Sleep(time.Second)
	if m.life.ctx.Err() != nil {
		return
	}
	m.locked(func() {
		m.lost = true
		clear(m.stored)
	})
	for i := 0; i < 100 && m.life.Verify() != nil; i++ {
		time.Sleep(100 * time.Millisecond)
	}
	require.NoError(m.t, m.life.Verify(), "the state was not written anew")
}
