package meter

import (
	"cmp"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/traffic"
	"github.com/lbctl/lbctl/internal/worker"
)

// A service has its own series, and one for each of its servers.
type service struct {
	traffic.Series
	servers map[string]*traffic.Series
}

func (m *Meter) service(name string) *service {
	if m.services[name] == nil {
		m.services[name] = &service{servers: map[string]*traffic.Series{}}
	}
	return m.services[name]
}

func (s *service) add(now time.Time, server string, more traffic.Counts) {
	if more.IsZero() {
		return
	}
	if s.servers[server] == nil {
		s.servers[server] = &traffic.Series{}
	}
	s.servers[server].Add(now, more)
}

// count adds what a worker shows beyond what it showed before. The timings are nil if they were not read.
func (m *Meter) count(s *sighting, stats map[string]haproxy.BackendStats, timings map[haproxy.TimingKey]uint64) {
	now := cmp.Or(s.started, time.Now()) // what came before the meter did is not known to be recent
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, read := range stats {
		if s.backends[name] == nil && read.Counts.IsZero() {
			continue
		}
		if s.backends[name] == nil {
			s.backends[name] = &backend{}
		}
		s.backends[name].advance(now, read, m.service(s.serviceIn(name)))
	}

	for key, count := range timings {
		before := s.timings[key].count
		if count == before {
			continue
		}
		if count < before { // someone has cleared the table
			before = 0
		}
		s.timings[key] = timing{count: count, rose: time.Now()}
		milliseconds, backend, server, ok := worker.ParseTimingKey(key.Text)
		if !ok || server == haproxy.StandIn { // a request that has been to the stand-in is counted again
			continue
		}
		more := traffic.Counts{Durations: traffic.Took(milliseconds, count-before)}
		into := m.service(s.serviceIn(backend))
		into.Add(now, more)
		if server != "" {
			into.add(now, server, more)
		}
	}
}

// advance takes a reading of a backend with its servers, and adds what is new to a service.
func (b *backend) advance(now time.Time, read haproxy.BackendStats, into *service) {
	more := rise(&b.own, read.Counts)
	servers := make(map[string]traffic.Counts, len(read.Servers))
	for name, server := range read.Servers {
		seen := b.servers[name]
		its := rise(&seen, server.Counts)
		if !seen.IsZero() {
			servers[name] = seen
		}
		if name == haproxy.StandIn && read.HTTP {
			more = more.Minus(traffic.Counts{Requests: its.Requests - its.Failures + its.Errors, Failures: its.Errors})
			continue
		}
		more.Errors += its.Errors
		more.Refused += its.Refused
		into.add(now, name, its)
	}
	b.servers = servers
	more.Unplaced = traffic.Excess(more.Unplaced, more.Refused)
	into.Add(now, more)
}

// rise returns what is new in some counts, and notes them as seen. A count that was too high is not taken back.
func rise(seen *traffic.Counts, now traffic.Counts) traffic.Counts {
	if now.Begun < seen.Begun { // it was made anew, or cleared
		*seen = traffic.Counts{}
	}
	more := now.Minus(*seen)
	*seen = seen.Plus(more)
	return more
}

// Forget drops the services that fail a test, the servers that have long had no traffic and fail another, and old values.
func (m *Meter) Forget(hasService func(name string) bool, hasServer func(service, server string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	for name, s := range m.services {
		if !hasService(name) {
			delete(m.services, name)
			continue
		}
		s.Trim(now)
		for server, series := range s.servers {
			series.Trim(now)
			if now.Sub(series.Changed()) > traffic.Window && !hasServer(name, server) {
				delete(s.servers, server)
			}
		}
	}
}
