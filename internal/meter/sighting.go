package meter

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/traffic"
)

// A sighting is the last that was seen of one worker. It goes by the backends' own names.
type sighting struct {
	haproxy.Info
	seen time.Time
	// started is set for a worker that had traffic before the meter came, until that has been counted.
	started time.Time
	// frontends is from [haproxy.Client.Glance].
	frontends string
	// tenants has the service that is in each spare.
	tenants map[string]string
	// backends has those that have had traffic.
	backends map[string]*backend
	timings  map[haproxy.TimingKey]timing
	// open counts the requests in its backends. Of each service's, queued wait for room, and waiting for an endpoint.
	open            int
	queued, waiting map[string]int
}

// A backend is the counts that a worker last showed for one, and for its servers.
type backend struct {
	own     traffic.Counts
	servers map[string]traffic.Counts
}

type timing struct {
	count uint64
	rose  time.Time
}

func (m *Meter) sightingOf(info haproxy.Info) *sighting {
	s := m.workers[info.PID]
	if s == nil || info.Uptime+time.Second < s.Uptime { // a new HAProxy may get an old process id
		s = &sighting{backends: map[string]*backend{}, timings: map[haproxy.TimingKey]timing{}}
		if info.Uptime > time.Second {
			s.started = time.Now().Add(-info.Uptime)
		}
		m.workers[info.PID] = s
	}
	s.Info = info
	s.seen = time.Now()
	return s
}

func (s *sighting) setHomes(homes haproxy.Homes) {
	s.tenants = make(map[string]string, len(homes))
	for service, spare := range homes {
		s.tenants[spare] = service
	}
}

func (s *sighting) serviceIn(backend string) string { return cmp.Or(s.tenants[backend], backend) }

func (s *sighting) addWaiting(sum map[string]int) {
	for _, counts := range []map[string]int{s.queued, s.waiting} {
		for service, n := range counts {
			sum[service] += n
		}
	}
}

var errReplaced = errors.New("HAProxy was reloaded while its traffic was read")

// visit adds what a worker has counted since it was last seen.
func (m *Meter) visit(ctx context.Context, worker haproxy.Target) (*sighting, error) {
	info, frontends, err := m.client.Glance(ctx, worker)
	if err != nil {
		return nil, err
	}
	s := m.sightingOf(info)
	if frontends != s.frontends || len(s.waiting) > 0 {
		if s.waiting, err = m.client.Waiting(ctx, worker, info.Threads); err != nil {
			return nil, err
		}
	}
	if frontends == s.frontends && s.open == 0 {
		return s, nil
	}

	s.frontends = "" // so that a visit which breaks off is made again
	busy, err := m.findBusy(ctx, worker, s)
	if err != nil {
		return nil, err
	}
	read, err := m.client.SomeBackends(ctx, worker, busy)
	if err != nil {
		return nil, err
	}
	last, timings, err := m.client.Timings(ctx, worker)
	if err != nil {
		return nil, err
	}
	if last.PID != s.PID {
		return nil, errReplaced
	}
	m.count(s, read.Stats, timings)
	s.frontends = frontends
	s.started = time.Time{}
	return s, nil
}

// findBusy reads every backend's own row, and returns the backends whose servers may have news.
func (m *Meter) findBusy(ctx context.Context, worker haproxy.Target, s *sighting) (busy []string, err error) {
	homes, err := m.client.HomesIn(ctx, worker)
	if err != nil {
		return nil, err
	}
	all, err := m.client.AllBackends(ctx, worker)
	if err != nil {
		return nil, err
	}
	if all.PID != s.PID {
		return nil, errReplaced
	}

	s.setHomes(homes)
	s.open = 0
	s.queued = map[string]int{}
	for name, b := range all.Stats {
		s.open += b.Open
		if b.Queued > 0 {
			s.queued[s.serviceIn(name)] = b.Queued
		}
		if b.Open > 0 || s.hasNews(name, b.Counts) {
			busy = append(busy, name)
		}
	}
	for name := range s.backends {
		if _, isThere := all.Stats[name]; !isThere {
			delete(s.backends, name)
		}
	}
	return busy, nil
}

func (s *sighting) hasNews(name string, now traffic.Counts) bool {
	b := s.backends[name]
	if b == nil {
		return !now.IsZero()
	}
	return now.Begun != b.own.Begun || !now.Minus(b.own).IsZero()
}

// unusedAfter is how long a worker keeps a count of answers that does not rise.
const unusedAfter = 5 * time.Minute

// dropUnusedTimings keeps the current worker's counts from growing with all the endpoints that it ever had.
func (m *Meter) dropUnusedTimings(ctx context.Context, s *sighting) {
	var unused []haproxy.TimingKey
	for key, t := range s.timings {
		if time.Since(t.rose) > unusedAfter {
			unused = append(unused, key)
		}
	}
	if len(unused) == 0 {
		return
	}
	for _, key := range m.client.DropTimings(ctx, unused) {
		delete(s.timings, key)
	}
}
