package store

import (
	"context"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/traffic"
)

// readingPatience keeps an HAProxy that hangs from delaying the end of an ejection for long.
const readingPatience = 5 * time.Second

// followTraffic reads the meter until ctx ends, and acts on what it shows.
func (s *Store) followTraffic(ctx context.Context) {
	defer s.meter.Release()
	tidied := time.Now()
	for s.meter.AwaitNext(ctx) {
		s.endWhatHasRunOut()
		if s.readTraffic(ctx) {
			s.ejectOutliers()
		}
		if time.Since(tidied) > traffic.Window {
			tidied = time.Now()
			s.meter.Forget(s.View().HasService, s.View().hasServer)
		}
	}
}

func (s *Store) readTraffic(ctx context.Context) bool {
	r := s.Report()
	if !r.Serving() {
		s.meter.Release()
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, readingPatience)
	defer cancel()
	return s.meter.Read(ctx, r.Workers) == nil
}

func (v View) hasServer(service, server string) bool {
	return slices.ContainsFunc(v.Present(service), func(e *Endpoint) bool { return e.Server == server })
}
