package store

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/lb/spec"
)

// endpointToEdit returns the stored row, if any, and a copy to change. Of a
// removed endpoint, the copy keeps only what a re-add needs.
func (tx *txn) endpointToEdit(service, id, owner string) (stored, edit *Endpoint) {
	stored = endpoints.Get(tx, service, id, owner)
	e := Endpoint{
		Service:    service,
		Owner:      owner,
		Endpoint:   spec.Endpoint{ID: id, Weight: defaultWeight},
		Generation: 1,
		Loaded:     1,
	}
	if stored != nil && stored.Removed {
		e.Generation = stored.Generation
		e.Loaded = stored.Loaded
		e.Drain = stored.Drain
		e.flaps = stored.flaps
	} else if stored != nil {
		e = *stored
	}
	return stored, &e
}

// admit treats e as new, as re-added (returned says why), or as changed.
func (tx *txn) admit(stored, e *Endpoint, returned string) {
	switch {
	case stored == nil:
		tx.recordOn(e, spec.KindAdded, "at "+e.Address)
	case stored.Removed:
		tx.readd(e, "it had just been removed")
	case returned != "":
		tx.readd(e, returned)
	case !e.samePlace(stored) || e.Backup != stored.Backup || e.Weight != stored.Weight:
		message := fmt.Sprintf("at %s with weight %d, from %s with weight %d", e.Address, e.Weight, stored.Address, stored.Weight)
		tx.recordOn(e, spec.KindChanged, message)
	}
}

// readd begins a new generation. Nothing of the old one's drain is left to act on it.
func (tx *txn) readd(e *Endpoint, why string) {
	if tx.Setup().Readd == spec.ReaddRuntime {
		e.Loaded++
	}
	e.Generation++
	e.flap(tx.now)
	e.Stopped = false
	e.Lapsed = false
	if tx.holdOn(e) == nil {
		tx.undrain(e)
	}
	tx.recordOn(e, spec.KindReadded, fmt.Sprintf("generation %d at %s: %s", e.Generation, e.Address, why))
}

func (tx *txn) undrain(e *Endpoint) {
	if e.Draining() {
		tx.recordDrained(e, drain.Superseded, "")
	}
	e.Drain = nil
	e.Cut = false
}

// drain begins a drain, or gives the one that is under way a new timeout.
func (tx *txn) drain(e *Endpoint, timeout time.Duration, cut bool) {
	switch {
	case e.Draining():
		if timeout != 0 {
			d := *e.Drain
			d.Deadline = tx.now.Add(timeout)
			e.Drain = &d
		}
		e.Cut = e.Cut || cut
	case e.Drain != nil && e.Drain.Outcome == drain.Finished:
		e.Due = time.Time{} // the caller gets the whole of RejoinAfter
	default:
		timeout = cmp.Or(timeout, tx.Service(e.Service).DrainTimeout, defaultDrainTimeout)
		e.Drain = new(drain.Begin(tx.now, timeout))
		e.Cut = cut
		tx.recordOn(e, spec.KindDraining, "for at most "+timeout.String())
	}
}

func (tx *txn) stop(e *Endpoint) {
	if !e.Stopped {
		e.Stopped = true
		tx.recordOn(e, spec.KindStopped, "")
	}
}

func (tx *txn) remove(e *Endpoint) {
	e.Removed = true
	tx.recordOn(e, spec.KindRemoved, "")
}

func (tx *txn) removeRow(old *Endpoint) {
	e := *old
	tx.remove(&e)
	tx.put(old, &e)
}
