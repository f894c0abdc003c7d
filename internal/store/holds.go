package store

import (
	"errors"
	"slices"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/lb/spec"
)

func holdKey(s spec.Selector) []string {
	return []string{s.Service, s.ID, s.Owner, s.Node, s.Address}
}

// holdOn returns the narrowest hold that covers an endpoint, or nil.
func (v View) holdOn(e *Endpoint) *spec.HoldStatus {
	if holds.First(v, primary) == nil {
		return nil
	}
	narrowestFirst := []spec.Selector{
		e.Selector(),
		{Service: e.Service, ID: e.ID},
		{Address: e.Target.Addr().String()},
		{Node: e.Node},
	}
	for _, s := range narrowestFirst {
		if h := holds.Get(v, holdKey(s)...); h != nil {
			return h
		}
	}
	return nil
}

func (tx *txn) hold(a actor, s spec.Selector, ev spec.Event) error {
	rows, err := tx.Find(s)
	switch {
	case s.ID == "" || a.relayed && errors.Is(err, spec.ErrNotFound): // it covers what comes later
	case err != nil:
		return err
	case tx.late(rows[0], ev):
		return nil
	case rows[0].Hold != nil && rows[0].Hold.ID != "":
		s = rows[0].Hold.Selector
	default:
		s = rows[0].Selector()
	}
	tx.putHold(spec.HoldStatus{Selector: s, By: tx.caller, Cause: tx.cause, Since: tx.now}, rows, ev)
	return nil
}

// putHold stores a hold, unless it is there, and drains the rows that it covers as the event says.
func (tx *txn) putHold(h spec.HoldStatus, rows []*Endpoint, ev spec.Event) {
	if holds.Get(tx, holdKey(h.Selector)...) == nil {
		holds.Put(tx, &h)
		tx.revised = true
		tx.recordHold(h.Selector, spec.KindHeld)
	}
	for _, old := range rows {
		e := *old
		e.Hold = tx.holdOn(&e)
		tx.drain(&e, ev.Timeout, ev.Cut)
		tx.putIfChanged(old, &e)
	}
}

func (tx *txn) release(s spec.Selector, ev spec.Event) error {
	rows, err := tx.Find(s)
	if errors.Is(err, spec.ErrAmbiguous) {
		return err
	}
	h := holds.Get(tx, holdKey(s)...)
	switch {
	case s.ID != "" && err == nil:
		if tx.late(rows[0], ev) {
			return nil
		}
		h = rows[0].Hold
		if h != nil && h.ID == "" {
			return fault.Errorf(spec.ErrInvalid, "%s is held with all of %s: release that", s, h.Selector)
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

func (tx *txn) deleteHold(h *spec.HoldStatus, rows []*Endpoint) {
	holds.Delete(tx, h)
	tx.revised = true
	tx.recordHold(h.Selector, spec.KindReleased)
	for _, old := range slices.DeleteFunc(rows, func(e *Endpoint) bool { return e.Hold != h }) {
		e := *old
		if tx.holdOn(&e) == nil && e.Phase != spec.PhaseDraining {
			tx.undrain(&e)
		}
		tx.put(old, &e)
	}
}

func (tx *txn) recordHold(s spec.Selector, kind spec.Kind) {
	r := spec.Record{Kind: kind, Service: s.Service, ID: s.ID, Owner: s.Owner}
	if s.ID == "" {
		r.Message = s.String()
	}
	tx.record(r)
}
