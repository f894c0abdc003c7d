package store

import (
	"maps"
	"sync"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/lb/spec"
)

// Counts are what the history has counted. Package lb describes them, as Stats.
type Counts struct {
	Reloads         map[string]uint64
	Drains          map[drain.Outcome]uint64
	Repairs         uint64
	Applied         spec.Histogram
	DroppedLogLines uint64
}

type stats struct {
	mu sync.Mutex
	Counts
}

func newStats() *stats {
	s := &stats{Counts: Counts{
		Reloads: map[string]uint64{"config": 0, "service": 0, "socket": 0, "foreign": 0, "readd": 0},
		Drains:  map[drain.Outcome]uint64{drain.Finished: 0, drain.TimedOut: 0, drain.Superseded: 0},
		Applied: spec.Histogram{AtMost: map[time.Duration]uint64{}},
	}}
	for _, ms := range []time.Duration{1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000} {
		s.Applied.AtMost[ms*time.Millisecond] = 0
	}
	return s
}

func (s *stats) countDrains(outcomes []drain.Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, outcome := range outcomes {
		s.Drains[outcome]++
	}
}

func (s *stats) countReload(class reconcile.ReloadClass) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Reloads[string(class)]++
}

func (s *stats) countRepairs(repairs []reconcile.Repair) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Repairs += uint64(len(repairs))
}

func (s *stats) applied(took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Applied.Count++
	s.Applied.Sum += took
	for bound := range s.Applied.AtMost {
		if took <= bound {
			s.Applied.AtMost[bound]++
		}
	}
}

// Counts returns the counts so far.
func (h *History) Counts() Counts {
	s := h.stats
	s.mu.Lock()
	defer s.mu.Unlock()
	out := s.Counts
	out.Reloads = maps.Clone(s.Reloads)
	out.Drains = maps.Clone(s.Drains)
	out.Applied.AtMost = maps.Clone(s.Applied.AtMost)
	out.DroppedLogLines = h.logger.Dropped()
	return out
}
