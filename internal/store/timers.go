package store

import (
	"context"
	"errors"
	"time"

	"github.com/lbctl/lbctl/lb/spec"
)

// runTimers acts on the endpoints' timers as they run out, until ctx ends.
func (s *Store) runTimers(ctx context.Context) {
	for {
		var due <-chan time.Time
		if e := endpoints.First(s.View(), byTimer); e != nil {
			due = time.After(time.Until(e.Due))
		}
		select {
		case <-ctx.Done():
			return
		case <-s.retimed:
		case <-due:
			if _, err := s.update(origin{}, (*txn).expire); errors.Is(err, spec.ErrClosed) {
				return
			}
		}
	}
}

// expire re-adds the drained endpoints whose time has come, and forgets the removed ones.
func (tx *txn) expire() error {
	var due []*Endpoint
	for e := range endpoints.All(tx, byTimer) {
		if e.Due.After(tx.now) {
			break
		}
		due = append(due, e)
	}
	for _, old := range due {
		e := *old
		switch {
		case !e.Removed:
			tx.readd(&e, "rejoin_after has passed, and nobody said that it stopped")
			tx.put(old, &e)
		case e.awaitsReload():
			e.Due = tx.now.Add(time.Second)
			endpoints.Put(tx, &e)
		default:
			endpoints.Delete(tx, old)
		}
	}
	return nil
}

// setTimer sees that a drained endpoint rejoins after a while, and that a removed one is forgotten.
func (tx *txn) setTimer(old, e *Endpoint) {
	if e.Draining() || !e.rejoinsByItself() && !e.Removed {
		e.Due = time.Time{}
		return
	}
	if e.Due.IsZero() || e.Removed != old.Removed {
		e.Due = tx.now.Add(rejoinAfter(tx.Service(e.Service)))
	}
	tx.timed = true
}
