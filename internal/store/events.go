package store

import (
	"cmp"
	"fmt"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/lb/spec"
)

// placeOf returns the fields that a Selector has too.
func placeOf(e spec.Event) spec.Selector {
	return spec.Selector{Service: e.Service, ID: e.ID, Owner: e.Owner, Node: e.Node, Address: e.Address}
}

func isOverride(e spec.Event) bool { return e.Type == spec.SetShift || e.Type == spec.SetMaintenance }

// An actor is on whose behalf events are applied.
type actor struct {
	// owner confines the actor to one owner's rows. Without one it is an
	// operator, who may drain, stop and start any endpoint.
	owner string
	// relayed is whether the events are from the fleet. They were checked where they were sent, and this member may know less.
	relayed bool
	names   address.Answers
}

// owns reports whether an actor may, in an event, create, move and remove the rows of an owner.
func (v View) owns(a actor, ev spec.Event, owner string) bool {
	return owner == a.owner || a.owner == "" && owner == cmp.Or(ev.Owner, APIOwner) && !v.local(owner)
}

func (tx *txn) applyAll(a actor, events []spec.Event) error {
	for i, ev := range events {
		if err := tx.apply(a, ev); err != nil {
			return inBatch(events, i, err)
		}
	}
	return nil
}

func inBatch(events []spec.Event, i int, err error) error {
	if len(events) > 1 {
		return fmt.Errorf("event %d of %d: %w", i+1, len(events), err)
	}
	return err
}

// apply applies one event, which must be valid.
func (tx *txn) apply(a actor, ev spec.Event) error {
	tx.origin = newOrigin(ev.Caller, ev.Cause)
	if isOverride(ev) {
		return tx.applyOverride(a, ev)
	}
	selector := ev.Selector()
	if a.owner != "" {
		if selector.ID == "" || cmp.Or(ev.Owner, a.owner) != a.owner {
			return fault.Errorf(spec.ErrNotOwner, "owner %s can change only its own endpoints, each by its id", a.owner)
		}
		selector.Owner = a.owner
	}
	tx.ask(selector)
	switch ev.Type {
	case spec.Add, spec.Start:
		return tx.add(a, selector, ev)
	case spec.Hold:
		return tx.hold(a, selector, ev)
	case spec.Release:
		return tx.release(selector, ev)
	default:
		return tx.takeOut(a, selector, ev)
	}
}

// ask notes the services that an event is about.
func (tx *txn) ask(s spec.Selector) {
	if s.ID != "" {
		tx.asked.Add(s.Service)
		return
	}
	rows, _ := tx.Find(s)
	for _, e := range rows {
		tx.asked.Add(e.Service)
	}
}

// late reports, and records, an event about a run that is over.
func (tx *txn) late(e *Endpoint, ev spec.Event) bool {
	if !e.outlived(ev.Run) {
		return false
	}
	tx.recordOn(e, spec.KindLate, fmt.Sprintf("%s of run %s ignored: the present run is %s", ev.Type, ev.Run, e.Run))
	return true
}

// takeOut applies a Drain, a Stop or a Remove.
func (tx *txn) takeOut(a actor, s spec.Selector, ev spec.Event) error {
	rows, err := tx.Find(s)
	for _, old := range rows {
		if ev.Type == spec.Remove && !tx.owns(a, ev, old.Owner) {
			return fault.Errorf(spec.ErrNotOwner,
				"%s belongs to %s, and only its owner can remove it; stop or hold takes it out of rotation",
				old.Name(), old.Owner)
		}
		if old.Removed || tx.late(old, ev) {
			continue
		}
		e := *old
		switch ev.Type {
		case spec.Drain:
			tx.drain(&e, ev.Timeout, ev.Cut)
		case spec.Stop:
			tx.stop(&e)
		default:
			tx.remove(&e)
		}
		tx.putIfChanged(old, &e)
	}
	return err
}

// add applies an Add or a Start.
func (tx *txn) add(a actor, s spec.Selector, ev spec.Event) error {
	old, owner, err := tx.addTarget(a, s, ev)
	if err != nil {
		return err
	}
	if owner != APIOwner && definitions.Get(tx, s.Service, owner) == nil {
		tx.define(owner, spec.Service{Name: s.Service})
	}

	stored, e := tx.endpointToEdit(s.Service, s.ID, owner)
	e.Doubted = false
	e.Node = cmp.Or(ev.Node, e.Node)
	e.Weight = cmp.Or(ev.Weight, e.Weight)
	if err := e.locate(cmp.Or(ev.Address, e.Address), a.names); err != nil && !e.Target.IsValid() && !a.relayed {
		return &spec.FieldError{Field: "address", Err: err}
	}
	if old != nil && e.Address != old.Address && !tx.owns(a, ev, owner) {
		return fault.Errorf(spec.ErrNotOwner, "%s belongs to %s, and only its owner can change its address from %s",
			e.Name(), owner, old.Address)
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
	if e.Ejected() && returned == "" { // whoever says that it has started may have restarted it
		e.Ejection = nil
		e.Since = tx.now
		tx.recheckIfSticky(e)
		tx.recordOn(e, spec.KindUp, "its ejection is over: it is said to have started")
	}
	e.Run = cmp.Or(ev.Run, e.Run)
	tx.admit(stored, e, returned)
	tx.putIfChanged(stored, e)
	return nil
}

// addTarget returns the endpoint that an Add or a Start is about, or nil for a new one, and its owner.
func (tx *txn) addTarget(a actor, s spec.Selector, ev spec.Event) (*Endpoint, string, error) {
	old, err := tx.named(s)
	if err != nil {
		return nil, "", err
	}
	if old == nil || old.Removed {
		owner := cmp.Or(s.Owner, APIOwner)
		if ev.Type == spec.Start || tx.Definition(s.Service) == nil && !a.relayed {
			return nil, "", tx.NotFound(s)
		}
		if !tx.owns(a, ev, owner) {
			return nil, "", fault.Errorf(spec.ErrNotOwner, "only %s itself can add an endpoint that it owns", owner)
		}
		return nil, owner, nil
	}

	// An operator cannot start what a source calls stopped: its address may be
	// another's by now, and nothing would tell the source to say so again.
	sourceStopped := old.Stopped && old.Phase == spec.PhaseStopped && tx.IsSource(old.Owner)
	if a.owner == "" && sourceStopped && cmp.Or(ev.Run, old.Run) == old.Run {
		return nil, "", fault.Errorf(spec.ErrNotOwner,
			"%s says that %s is %s. It comes back by itself when it runs; if you know better, give a new run",
			old.Owner, old.Name(), old.OwnersWord())
	}
	return old, old.Owner, nil
}
