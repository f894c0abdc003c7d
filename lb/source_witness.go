package lb

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/internal/wake"
)

// While a source cannot be heard, its endpoints serve on. But its platform may be starting anew, as Docker's engine does after
// a crash, and be dealing their addresses out to others. That is quicker than a health check. So their ports are tried often.

const (
	// witnessPause is the least time between two tries of one port, and witnessRate the most tries in a second.
	witnessPause = 100 * time.Millisecond
	witnessRate  = 1000
)

// witness doubts each unheard endpoint whose port closes, until ctx ends.
func (f *feed) witness(ctx context.Context) {
	var tries sync.WaitGroup
	defer tries.Wait()
	var trying sync.Map // so that a port that is slow to answer holds up no other
	limit := rate.NewLimiter(witnessRate, witnessRate/10)
	for wake.Pause(ctx, witnessPause) {
		rows := f.unheardEndpoints()
		if len(rows) == 0 {
			select {
			case <-ctx.Done():
			case <-f.unheardGrew:
			}
		}
		for _, e := range rows {
			if !f.isUnheard(e) || limit.Wait(ctx) != nil {
				continue
			}
			if _, busy := trying.LoadOrStore(e.Selector(), true); busy {
				continue
			}
			tries.Go(func() {
				defer trying.Delete(e.Selector())
				if address.IsClosed(ctx, e.Target) {
					f.doubt(e)
				}
			})
		}
	}
}

// unheardEndpoints returns the endpoints whose ports are to be tried.
func (f *feed) unheardEndpoints() (rows []*store.Endpoint) {
	f.mu.Lock()
	defer f.mu.Unlock()
	v := f.store.View()
	for row := range f.unheard {
		e := v.Endpoint(row.Service, row.ID, f.name)
		if e == nil || e.Removed {
			delete(f.unheard, row)
		} else if v.CanWatch(e) {
			rows = append(rows, e)
		}
	}
	return rows
}

func (f *feed) isUnheard(e *store.Endpoint) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.unheard.Has(store.RowName{Service: e.Service, ID: e.ID})
}

// doubt holds the lock throughout, or a report that came in between would leave a doubt that nothing ends.
func (f *feed) doubt(e *store.Endpoint) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unheard.Has(store.RowName{Service: e.Service, ID: e.ID}) {
		f.store.Doubt(e)
	}
}
