package lb

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/resolve"
)

// Owners that are built in.
const (
	configOwner = "config"
	apiOwner    = "api"
)

// An actor is on whose behalf events are applied.
type actor struct {
	// owner confines the actor to one owner's rows. Without one it is an
	// operator, who may drain, stop and start any endpoint.
	owner string
	// relayed is whether the events are from the fleet. They were checked where they were sent, and this member may know less.
	relayed bool
	names   resolve.Answers
}

// owns reports whether an actor may, in an event, create, move and remove the rows of an owner.
func (v view) owns(a actor, ev Event, owner string) bool {
	return owner == a.owner || a.owner == "" && owner == cmp.Or(ev.Owner, apiOwner) && !v.local(owner)
}

func (tx *txn) applyAll(a actor, events []Event) error {
	for i, ev := range events {
		if err := tx.apply(a, ev); err != nil {
			return inBatch(events, i, err)
		}
	}
	return nil
}

func inBatch(events []Event, i int, err error) error {
	if len(events) > 1 {
		return fmt.Errorf("event %d of %d: %w", i+1, len(events), err)
	}
	return err
}

// apply applies one event, which must be valid.
func (tx *txn) apply(a actor, ev Event) error {
	tx.origin = newOrigin(ev.Caller, ev.Cause)
	selector := ev.selector()
	if a.owner != "" {
		if selector.ID == "" || cmp.Or(ev.Owner, a.owner) != a.owner {
			return errorf(ErrNotOwner, "owner %s can change only its own endpoints, each by its id", a.owner)
		}
		selector.Owner = a.owner
	}
	tx.ask(selector)
	switch ev.Type {
	case Add, Start:
		return tx.add(a, selector, ev)
	case Hold:
		return tx.hold(a, selector, ev)
	case Release:
		return tx.release(selector, ev)
	}
	rows, err := tx.find(selector)
	for _, old := range rows {
		if ev.Type == Remove && !tx.owns(a, ev, old.Owner) {
			return errorf(ErrNotOwner, "%s belongs to %s, and only its owner can remove it; stop or hold takes it out of rotation", old.name(), old.Owner)
		}
		if old.Removed || tx.late(old, ev) {
			continue
		}
		e := *old
		switch ev.Type {
		case Drain:
			tx.drain(&e, ev.Timeout, ev.Cut)
		case Stop:
			tx.stop(&e)
		default:
			tx.remove(&e)
		}
		if e != *old {
			tx.put(old, &e)
		}
	}
	return err
}

// ask notes the services that an event is about.
func (tx *txn) ask(s Selector) {
	if s.ID != "" {
		tx.asked.Add(s.Service)
		return
	}
	rows, _ := tx.find(s)
	for _, e := range rows {
		tx.asked.Add(e.Service)
	}
}

// late reports, and records, an event about a run that is over.
func (tx *txn) late(e *endpoint, ev Event) bool {
	if !e.outlived(ev.Run) {
		return false
	}
	tx.recordOn(e, KindLate, fmt.Sprintf("%s of run %s ignored: the present run is %s", ev.Type, ev.Run, e.Run))
	return true
}

func (e *endpoint) outlived(run string) bool {
	return run != "" && e.Run != "" && run != e.Run
}

func (tx *txn) add(a actor, s Selector, ev Event) error {
	rows, err := tx.find(s)
	if errors.Is(err, ErrAmbiguous) {
		return err
	}
	var old *endpoint
	if err == nil && !rows[0].Removed {
		old = rows[0]
	} else if ev.Type == Start || tx.definition(s.Service) == nil && !a.relayed {
		return tx.notFound(s)
	}
	owner := cmp.Or(s.Owner, apiOwner)
	if old != nil {
		owner = old.Owner
	} else if !tx.owns(a, ev, owner) {
		return errorf(ErrNotOwner, "only %s itself can add an endpoint that it owns", owner)
	}

	// Its address may be another's by now, and nothing would tell the source to say so again.
	if old != nil && a.owner == "" && old.Stopped && old.Phase == PhaseStopped && cmp.Or(ev.Run, old.Run) == old.Run && tx.isSource(owner) {
		return errorf(ErrNotOwner, "%s says that %s is %s. It comes back by itself when it runs; if you know better, give a new run",
			owner, old.name(), strings.TrimSuffix("stopped: "+old.Reason, ": "))
	}
	if owner != apiOwner && definitions.Get(tx, s.Service, owner) == nil {
		tx.define(owner, Service{Name: s.Service})
	}
	stored, e := tx.endpointToEdit(s.Service, s.ID, owner)
	e.Node = cmp.Or(ev.Node, e.Node)
	e.Weight = cmp.Or(ev.Weight, e.Weight)
	if err := e.locate(cmp.Or(ev.Address, e.Address), a.names); err != nil && !e.Target.IsValid() && !a.relayed {
		return &FieldError{Field: "address", Err: err}
	}
	if old != nil && e.Address != old.Address && !tx.owns(a, ev, owner) {
		return errorf(ErrNotOwner, "%s belongs to %s, and only its owner can change its address from %s", e.name(), owner, old.Address)
	}
	var returned string
	switch {
	case old == nil:
	case ev.Run != "" && ev.Run != e.Run:
		returned = "it has a new run, " + ev.Run
	case e.Stopped:
		returned = "it had stopped"
	case e.Drain != nil && e.Hold == nil:
		returned = "it was drained"
	}
	e.Run = cmp.Or(ev.Run, e.Run)
	tx.admit(stored, e, returned)
	if stored == nil || *e != *stored {
		tx.put(stored, e)
	}
	return nil
}

// endpointToEdit returns the stored row, if any, and a copy to change. Of a
// removed endpoint, the copy keeps only what a re-add needs.
func (tx *txn) endpointToEdit(service, id, owner string) (stored, edit *endpoint) {
	stored = endpoints.Get(tx, service, id, owner)
	e := endpoint{
		Service:    service,
		Owner:      owner,
		Endpoint:   Endpoint{ID: id, Weight: defaultWeight},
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
func (tx *txn) admit(stored, e *endpoint, returned string) {
	switch {
	case stored == nil:
		tx.recordOn(e, KindAdded, "at "+e.Address)
	case stored.Removed:
		tx.readd(e, "it had just been removed")
	case returned != "":
		tx.readd(e, returned)
	case e.Target != stored.Target || e.Address != stored.Address || e.Node != stored.Node || e.Backup != stored.Backup || e.Weight != stored.Weight:
		tx.recordOn(e, KindChanged, fmt.Sprintf("at %s with weight %d, from %s with weight %d", e.Address, e.Weight, stored.Address, stored.Weight))
	}
}

// readd begins a new generation. Nothing of the old one's drain is left to act on it.
func (tx *txn) readd(e *endpoint, why string) {
	if tx.settings().Readd == ReaddRuntime {
		e.Loaded++
	}
	e.Generation++
	e.flaps.add(tx.now)
	e.Stopped = false
	e.Lapsed = false
	if tx.holdOn(e) == nil {
		tx.undrain(e)
	}
	tx.recordOn(e, KindReadded, fmt.Sprintf("generation %d at %s: %s", e.Generation, e.Address, why))
}

func (tx *txn) undrain(e *endpoint) {
	if e.draining() {
		tx.recordDrained(e, drain.Superseded, "")
	}
	e.Drain = nil
	e.Cut = false
}

func (tx *txn) drain(e *endpoint, timeout time.Duration, cut bool) {
	switch {
	case e.draining():
		if d := *e.Drain; timeout != 0 {
			d.Deadline = tx.now.Add(timeout)
			e.Drain = &d
		}
		e.Cut = e.Cut || cut
	case e.Drain != nil && e.Drain.Outcome == drain.Finished:
		e.Due = time.Time{} // the caller gets the whole of RejoinAfter
	default:
		timeout = cmp.Or(timeout, tx.service(e.Service).DrainTimeout, defaultDrainTimeout)
		d := drain.Begin(tx.now, timeout)
		e.Drain = &d
		e.Cut = cut
		tx.recordOn(e, KindDraining, "for at most "+timeout.String())
	}
}

func (tx *txn) stop(e *endpoint) {
	if !e.Stopped {
		e.Stopped = true
		tx.recordOn(e, KindStopped, "")
	}
}

func (tx *txn) remove(e *endpoint) {
	e.Removed = true
	tx.recordOn(e, KindRemoved, "")
}
