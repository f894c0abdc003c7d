package meter

import (
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/traffic"
)

// This file gives what has been read. It asks HAProxy nothing.

// Figures are a copy of one service's.
type Figures struct {
	traffic.Series
	// Servers has those that have had traffic.
	Servers map[string]traffic.Series
}

// Of returns a service's figures, which are empty if it has had no traffic.
func (m *Meter) Of(name string) (f Figures) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.services[name]
	if s == nil {
		return f
	}
	f.Series = s.Series
	f.Servers = make(map[string]traffic.Series, len(s.servers))
	for server, series := range s.servers {
		f.Servers[server] = *series
	}
	return f
}

// Totals is every service's own series.
type Totals struct {
	// At is when HAProxy was last read.
	At       time.Time
	Services map[string]traffic.Series
	// Waiting counts the requests that wait for an endpoint, or for a free slot on one.
	Waiting map[string]int
}

// Totals returns those of the services that have had traffic.
func (m *Meter) Totals() Totals {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := Totals{At: m.at, Services: make(map[string]traffic.Series, len(m.services)), Waiting: m.waiting}
	for name, s := range m.services {
		t.Services[name] = s.Series
	}
	return t
}

// ActiveSince returns, in order, the services that have had traffic since a time.
func (m *Meter) ActiveSince(since time.Time) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.services)), func(name string) bool {
		return m.services[name].Changed().Before(since)
	})
}
