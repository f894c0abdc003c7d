package lb

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/store"
)

// timeGrace ends each grace when its time comes, until ctx ends.
func (f *feed) timeGrace(ctx context.Context) {
	for {
		var over <-chan time.Time
		if until := f.state().GraceUntil; !until.IsZero() {
			over = time.After(time.Until(until))
		}
		select {
		case <-ctx.Done():
			return
		case <-f.graceMoved:
		case <-over:
			f.endGrace(ctx)
		}
	}
}

// endGrace removes the rows that were kept, unless the grace has been moved or ended meanwhile.
func (f *feed) endGrace(ctx context.Context) {
	done, err := f.takeTurn(ctx)
	if err != nil {
		return
	}
	defer done()
	last, err := f.sink().load(ctx, f.reportedSinceOutage()) // only a report changes that, and this is our turn
	if err != nil {
		return
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if until := f.status.GraceUntil; until.IsZero() || until.After(time.Now()) {
		return
	}
	f.status.GraceUntil = time.Time{}
	last.Cause = "empty_grace has passed"
	_, _ = f.apply(last)
}

// reportedSinceOutage returns the last snapshot, with the endpoints as the source's other reports have left them since.
func (f *feed) reportedSinceOutage() Snapshot {
	f.mu.Lock()
	defer f.mu.Unlock()
	listed := map[string]Service{}
	for _, s := range f.last.Services {
		s.Endpoints = nil
		listed[s.Name] = s
	}
	for _, stored := range f.sink().Services() {
		s, isListed := listed[stored.Name]
		s.Name = stored.Name
		for _, e := range stored.Endpoints {
			if row := (store.RowName{Service: s.Name, ID: e.ID}); !f.keptRows.Has(row) {
				e.Remembered = f.unheard.Has(row)
				s.Endpoints = append(s.Endpoints, e)
			}
		}
		if isListed || len(s.Endpoints) > 0 || !f.keptRows.Has(store.RowName{Service: s.Name}) {
			listed[s.Name] = s
		}
	}

	snapshot := f.last
	snapshot.Services = nil
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		snapshot.Services = append(snapshot.Services, listed[name])
	}
	return snapshot
}
