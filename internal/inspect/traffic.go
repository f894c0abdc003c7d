package inspect

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/traffic"
	"github.com/lbctl/lbctl/lb/spec"
)

// Recent sums up the last minute of a series, or is nil if that has had no request.
func Recent(s traffic.Series) *spec.Recent {
	if s.Changed().IsZero() {
		return nil
	}
	last := s.Last(time.Now(), traffic.Window)
	if last.Requests == 0 {
		return nil
	}
	return &spec.Recent{
		Requests: last.Requests,
		Failures: last.Failures,
		P50:      last.Durations.Quantile(0.5),
		P95:      last.Durations.Quantile(0.95),
		P99:      last.Durations.Quantile(0.99),
	}
}

// Traffic is what HAProxy's current worker has sent to one endpoint. A reload starts it from 0.
type Traffic struct {
	Service string `json:"service"`
	ID      string `json:"id"`
	Owner   string `json:"owner"`
	// Total counts requests or, for TCP, connections. InFlight counts those that are open.
	Total    uint64 `json:"total"`
	InFlight int    `json:"in_flight"`
	// Up is whether HAProxy would send it a new client now, which it knows a little before the Controller does.
	Up bool `json:"up"`
}

// Traffic asks HAProxy about the endpoints of a service or, given "", of every service.
func (q Inquiry) Traffic(ctx context.Context, service string) ([]Traffic, error) {
	services := []string{service}
	if service == "" {
		services = q.AllServices()
	} else if _, err := q.Pick(spec.Selector{Service: service}); err != nil {
		return nil, err
	}
	stats, err := q.askStats(ctx, services...)
	if err != nil {
		return nil, fault.Errorf(spec.ErrUnreachable, "ask HAProxy: %w", err)
	}
	list := []Traffic{}
	for _, name := range services {
		for _, e := range q.Present(name) {
			live := stats[name].Servers[e.Server]
			list = append(list, Traffic{
				Service:  name,
				ID:       e.ID,
				Owner:    e.Owner,
				Total:    live.Counts.Begun,
				InFlight: live.Open,
				Up:       isUp(live),
			})
		}
	}
	return list, nil
}

func isUp(s haproxy.ServerStats) bool {
	return s.Weight > 0 && (strings.HasPrefix(s.Status, "UP") || s.Status == "no check")
}

// askStats reads some services' counters, but does not wait for an HAProxy that is known to be silent.
func (q Inquiry) askStats(ctx context.Context, services ...string) (map[string]haproxy.BackendStats, error) {
	if errors.Is(q.report.Trouble, haproxy.ErrSilent) {
		return nil, q.report.Trouble
	}
	live, err := haproxy.Client{Host: q.store.Host}.Read(ctx, haproxy.Current, haproxy.Query{Stats: services})
	return live.Stats, err
}
