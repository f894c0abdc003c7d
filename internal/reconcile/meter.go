package reconcile

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
)

const (
	// A reading serves for at least this long, and for ten times as long as it took.
	shortestLife = 200 * time.Millisecond
	// oldWorkerReadLimit is how long an old worker has to answer.
	oldWorkerReadLimit = 300 * time.Millisecond
	// idleAfter is how long after the last reading the reloads are still followed.
	idleAfter = 10 * time.Minute
)

// Meter does nothing while nobody reads it. It is safe for concurrent use.
type Meter struct {
	mu      sync.Mutex
	workers map[int]sighting
	totals  map[string]haproxy.Counters
	last    Reading
	expires time.Time
}

// A sighting is the last that was seen of one worker.
type sighting struct {
	stats map[string]haproxy.BackendStats
	ended time.Time
}

// Reading has each backend's figures, under its service's name. It is not changed afterwards.
type Reading struct {
	At       time.Time
	Counters map[string]haproxy.Counters
	// Waiting counts the requests that wait for an endpoint, or for a free slot on one.
	Waiting map[string]int
}

// newMeter returns a meter that has counted nothing.
func newMeter() *Meter {
	return &Meter{workers: map[int]sighting{}, totals: map[string]haproxy.Counters{}}
}

// Read asks every worker, unless it has just done so.
func (m *Meter) Read(ctx context.Context, client haproxy.Client, workers []int) (Reading, error) {
	if last, fresh := m.recent(); fresh {
		return last, nil
	}
	began := time.Now()
	current, err := m.visit(ctx, client, haproxy.Current)
	if err != nil {
		return Reading{}, err
	}
	waiting, err := client.Waiting(ctx, current.Threads)
	if err != nil {
		return Reading{}, err
	}
	names := servicesOf(current)
	for backend, stats := range current.Stats {
		waiting[names[backend]] += stats.Queued
	}
	life := max(shortestLife, 10*time.Since(began))
	for _, pid := range workers {
		if pid != current.PID {
			m.visitOld(ctx, client, pid)
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.forget(workers, names)
	m.last = Reading{At: time.Now(), Counters: maps.Clone(m.totals), Waiting: waiting}
	m.expires = time.Now().Add(life)
	return m.last, nil
}

// SeeOff reads a worker that has been replaced, since it may exit before the next reading.
func (m *Meter) SeeOff(ctx context.Context, client haproxy.Client, pid int) {
	if last, _ := m.recent(); time.Since(last.At) < idleAfter {
		_, _ = m.visit(ctx, client, haproxy.Target(pid))
	}
}

// visitOld may fail, as when the worker has gone. If it has not, a later reading catches up.
func (m *Meter) visitOld(ctx context.Context, client haproxy.Client, pid int) {
	ctx, cancel := context.WithTimeout(ctx, oldWorkerReadLimit)
	defer cancel()
	_, _ = m.visit(ctx, client, haproxy.Target(pid))
}

func (m *Meter) recent() (last Reading, fresh bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.last, time.Now().Before(m.expires)
}

// visit adds what a worker has counted since it was last seen.
func (m *Meter) visit(ctx context.Context, client haproxy.Client, worker haproxy.Target) (haproxy.Backends, error) {
	began := time.Now()
	now, err := client.Backends(ctx, worker)
	if err != nil {
		return now, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.workers[now.PID]
	if before.ended.After(began) { // of two at once, it is not known which is the later
		return now, nil
	}
	m.workers[now.PID] = sighting{stats: now.Stats, ended: time.Now()}
	for backend, service := range servicesOf(now) {
		was, is := before.stats[backend].Counters, now.Stats[backend].Counters
		m.totals[service] = addCounters(m.totals[service], was, is, now.Stopping)
	}
	return now, nil
}

func addCounters(total, before, now haproxy.Counters, isOld bool) haproxy.Counters {
	if now.Requests < before.Requests || now.Errors < before.Errors { // it was made anew, or cleared
		before = haproxy.Counters{}
	}
	if !isOld {
		total.HTTP = now.HTTP
	}
	total.Requests += now.Requests - before.Requests
	total.Errors += now.Errors - before.Errors
	if now.Requests > before.Requests && (!isOld || total.ResponseTime == 0) {
		total.ResponseTime = now.ResponseTime
	}
	return total
}

// servicesOf returns the service that each backend is for.
func servicesOf(b haproxy.Backends) map[string]string {
	names := make(map[string]string, len(b.Stats))
	for backend := range b.Stats {
		names[backend] = backend
	}
	for service, spare := range b.Homes {
		names[spare] = service
	}
	return names
}

// forget drops the workers that have long gone, and the services that the current one lacks.
func (m *Meter) forget(workers []int, present map[string]string) {
	maps.DeleteFunc(m.workers, func(pid int, s sighting) bool {
		return !slices.Contains(workers, pid) && time.Since(s.ended) > time.Minute
	})
	kept := make(map[string]haproxy.Counters, len(present))
	for _, service := range present {
		kept[service] = m.totals[service]
	}
	m.totals = kept
}
