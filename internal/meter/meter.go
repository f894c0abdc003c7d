// Package meter reads the traffic of all of HAProxy's workers, and adds it up by service and endpoint, through reloads.
//
// A reading costs next to nothing while there is no traffic. Otherwise it has every backend's own row, and the servers
// and times of those that are busy.
package meter

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/wake"
)

const (
	// A reading serves for at least this long, and for ten times as long as it took.
	shortestLife = 200 * time.Millisecond
	// The next is due after at least this long, and after twenty times as long as the last took.
	shortestRest = 500 * time.Millisecond
	// oldWorkerPatience is how long an old worker has to answer.
	oldWorkerPatience = 300 * time.Millisecond
)

// Meter is safe for concurrent use.
type Meter struct {
	client haproxy.Client
	// turn is held by the one call that is reading, and guards workers.
	turn    chan struct{}
	workers map[int]*sighting
	// reloaded has a value when a worker has been replaced.
	reloaded chan struct{}

	mu sync.Mutex
	// services has those that have had traffic.
	services map[string]*service
	waiting  map[string]int
	// at is when the last reading ended, and took is how long it took.
	at   time.Time
	took time.Duration
	// pins has the function that lets each of some old workers exit.
	pins map[int]func()
}

// New returns a meter that has counted nothing.
func New(host haproxy.Host) *Meter {
	return &Meter{
		client:   haproxy.Client{Host: host},
		turn:     make(chan struct{}, 1),
		workers:  map[int]*sighting{},
		reloaded: make(chan struct{}, 1),
		services: map[string]*service{},
		pins:     map[int]func(){},
	}
}

func (m *Meter) takeTurn(ctx context.Context) (done func(), err error) {
	select {
	case m.turn <- struct{}{}:
		return func() { <-m.turn }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Rest returns the time from one reading to the next.
func (m *Meter) Rest() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return max(shortestRest, 20*m.took)
}

// AwaitNext returns when the next reading is due. It reports false if ctx ended first.
func (m *Meter) AwaitNext(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-m.reloaded:
	case <-time.After(m.Rest()):
	}
	return ctx.Err() == nil
}

// Refresh is [Meter.Read], unless there has just been a reading.
func (m *Meter) Refresh(ctx context.Context, workers []int) error {
	m.mu.Lock()
	isFresh := time.Since(m.at) < max(shortestLife, 10*m.took)
	m.mu.Unlock()
	if isFresh {
		return nil
	}
	return m.Read(ctx, workers)
}

// Read asks the current worker, and then the old ones among some process ids.
func (m *Meter) Read(ctx context.Context, workers []int) error {
	done, err := m.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	began := time.Now()
	current, err := m.visit(ctx, haproxy.Current)
	if err != nil {
		return err
	}
	took := time.Since(began)

	waiting := map[string]int{}
	current.addWaiting(waiting)
	for _, pid := range m.withPinned(workers) {
		if pid != current.PID {
			m.visitOld(ctx, pid, slices.Contains(workers, pid), waiting)
		}
	}
	m.dropUnusedTimings(ctx, current)
	maps.DeleteFunc(m.workers, func(pid int, s *sighting) bool {
		return !slices.Contains(workers, pid) && time.Since(s.seen) > time.Minute
	})

	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiting = waiting
	m.at = time.Now()
	m.took = took
	return nil
}

// ReadService asks the current worker about one service, but not about its times. That is quick at any size.
func (m *Meter) ReadService(ctx context.Context, name string) error {
	done, err := m.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	homes, err := m.client.HomesIn(ctx, haproxy.Current)
	if err != nil {
		return err
	}
	read, err := m.client.SomeBackends(ctx, haproxy.Current, []string{homes.Backend(name)})
	if err != nil {
		return err
	}
	s := m.sightingOf(read.Info)
	s.setHomes(homes)
	m.count(s, read.Stats, nil)
	return nil
}

// visitOld may fail, as during the next reload. A worker that is still listed then stays pinned, and a later reading catches up.
func (m *Meter) visitOld(ctx context.Context, pid int, isListed bool, waiting map[string]int) {
	ctx, cancel := context.WithTimeout(ctx, oldWorkerPatience)
	defer cancel()
	s, err := m.visit(ctx, haproxy.Target(pid))
	if err == nil {
		s.addWaiting(waiting)
	}
	if err != nil && !isListed || err == nil && s.open == 0 {
		m.unpin(pid)
	}
}

// SeeOff takes over the pin on a worker that has been replaced, and releases it once its last request is counted.
func (m *Meter) SeeOff(pin haproxy.Pin) {
	m.unpin(pin.PID)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pins[pin.PID] = pin.Release
	wake.Nudge(m.reloaded)
}

// Release lets all old workers exit.
func (m *Meter) Release() {
	for _, pid := range m.withPinned(nil) {
		m.unpin(pid)
	}
}

func (m *Meter) withPinned(workers []int) []int {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := slices.AppendSeq(slices.Clone(workers), maps.Keys(m.pins))
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

func (m *Meter) unpin(pid int) {
	m.mu.Lock()
	release := m.pins[pid]
	delete(m.pins, pid)
	m.mu.Unlock()
	if release != nil {
		release()
	}
}
