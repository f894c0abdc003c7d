package lb

import (
	"errors"
	"slices"
)

// holdOn returns the narrowest hold that covers an endpoint, or nil.
func (v view) holdOn(e *endpoint) *HoldStatus {
	if holds.First(v, primary) == nil {
		return nil
	}
	narrowestFirst := []Selector{
		e.selector(),
		{Service: e.Service, ID: e.ID},
		{Address: e.Target.Addr().String()},
		{Node: e.Node},
	}
	for _, s := range narrowestFirst {
		if h := holds.Get(v, s.key()...); h != nil {
			return h
		}
	}
	return nil
}

func (tx *txn) hold(a actor, s Selector, ev Event) error {
	rows, err := tx.find(s)
	switch {
	case s.ID == "" || a.relayed && errors.Is(err, ErrNotFound): // it covers what comes later
	case err != nil:
		return err
	case tx.late(rows[0], ev):
		return nil
	case rows[0].Hold != nil && rows[0].Hold.ID != "":
		s = rows[0].Hold.Selector
	default:
		s = rows[0].selector()
	}
	tx.putHold(HoldStatus{Selector: s, By: tx.caller, Cause: tx.cause, Since: tx.now}, rows, ev)
	return nil
}

// putHold stores a hold, unless it is there, and drains the rows that it covers as the event says.
func (tx *txn) putHold(h HoldStatus, rows []*endpoint, ev Event) {
	if holds.Get(tx, h.key()...) == nil {
		holds.Put(tx, &h)
		tx.revised = true
		tx.recordHold(h.Selector, KindHeld)
	}
	for _, old := range rows {
		e := *old
		e.Hold = tx.holdOn(&e)
		tx.drain(&e, ev.Timeout, ev.Cut)
		tx.putIfChanged(old, &e)
	}
}

func (tx *txn) release(s Selector, ev Event) error {
	rows, err := tx.find(s)
	if errors.Is(err, ErrAmbiguous) {
		return err
	}
	h := holds.Get(tx, s.key()...)
	switch {
	case s.ID != "" && err == nil:
		if tx.late(rows[0], ev) {
			return nil
		}
		h = rows[0].Hold
		if h != nil && h.ID == "" {
			return errorf(ErrInvalid, "%s is held with all of %s: release that", s, h.Selector)
		}
	case s.ID != "" && s.Owner == "": // a hold outlives its endpoint
		h = holds.First(tx, primary, s.Service, s.ID)
	}
	if h == nil {
		return err
	}
	tx.deleteHold(h, rows)
	return nil
}

func (tx *txn) deleteHold(h *HoldStatus, rows []*endpoint) {
	holds.Delete(tx, h)
	tx.revised = true
	tx.recordHold(h.Selector, KindReleased)
	for _, old := range slices.DeleteFunc(rows, func(e *endpoint) bool { return e.Hold != h }) {
		e := *old
		if tx.holdOn(&e) == nil && e.Phase != PhaseDraining {
			tx.undrain(&e)
		}
		tx.put(old, &e)
	}
}

func (tx *txn) recordHold(s Selector, kind Kind) {
	r := Record{Kind: kind, Service: s.Service, ID: s.ID, Owner: s.Owner}
	if s.ID == "" {
		r.Message = s.String()
	}
	tx.record(r)
}
