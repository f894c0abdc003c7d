package store

import (
	"fmt"
	"slices"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
)

// reviewSlots follows any change to such a service, and to one that has ceased to be one.
func (tx *txn) reviewSlots() {
	if definitions.First(tx, byExisting) == nil && definitions.First(tx, byOwner, baseOwner) == nil {
		return
	}
	for name := range tx.touched.Servers.Union(tx.touched.Services) {
		if tx.Service(name).IsExisting() {
			tx.fillSlots(name)
		} else if d := definitions.Get(tx, name, baseOwner); d != nil {
			tx.withdraw(d, nil)
			for _, e := range tx.Present(name) {
				tx.seat(e, "", tx.serverName(e))
			}
		}
	}
}

// fillSlots gives a slot to each endpoint that may get traffic. It prefers the slots that none has had of late.
func (tx *txn) fillSlots(service string) {
	room := tx.room(service)
	var taken, recent set.Set[string]
	var unseated []*Endpoint
	for _, e := range endpoints.List(tx, primary, service) {
		isOver := (e.Removed || e.Stopped) && !e.Draining()
		switch {
		case e.Owner == baseOwner:
			tx.seat(e, "", e.ID)
		case isOver || !e.Target.IsValid():
			recent.Add(e.Slot)
			tx.seat(e, e.Slot, noSlot)
		case e.Server == e.Slot && room.fits(e.Slot, e) && taken.Add(e.Slot):
		default:
			unseated = append(unseated, e)
		}
	}
	candidates := slices.Concat(slices.DeleteFunc(slices.Clone(room.Slots), recent.Has), room.Slots)
	for _, e := range unseated {
		if i := slices.IndexFunc(candidates, func(slot string) bool { return !taken.Has(slot) && room.fits(slot, e) }); i >= 0 {
			taken.Add(candidates[i])
			tx.seat(e, candidates[i], candidates[i])
		} else {
			tx.seat(e, "", noSlot)
		}
	}
}

func (tx *txn) seat(old *Endpoint, slot, server string) {
	if old.Slot != slot || old.Server != server {
		e := *old
		e.Slot, e.Server, e.Health = slot, server, Unproven
		tx.put(old, &e)
	}
}

// LacksSlot reports whether that is what keeps it from getting traffic.
func (e *Endpoint) LacksSlot() bool { return e.Server == noSlot && e.Live() && e.Target.IsValid() }

// WeightOf returns the weight that an endpoint has in HAProxy. In a slot, that is the slot's.
func (v View) WeightOf(e *Endpoint) int {
	if e.Slot == "" {
		return e.Weight
	}
	if weight, known := v.room(e.Service).Weights[e.Slot]; known {
		return weight
	}
	return e.Weight
}

// describeLack says how to make room for an endpoint, which is one of so many that lack a slot.
func (r room) describeLack(e *Endpoint, waiting int) string {
	if !e.suitsSlots() {
		return e.ID + " is a backup or a Unix socket, which no slot can be: add it to your config"
	}
	line := haproxy.SlotLine(len(r.Slots)+1, len(r.Slots)+max(2*waiting, 10))
	const cure = `no slot is free that can take %s at %s: add %q to your backend %s, and run "lbctl reload"`
	return fmt.Sprintf(cure, e.ID, e.Address, line, e.Service)
}

// checkSlots returns a rejection if an endpoint that some events have added or started lacks a slot.
func (v View) checkSlots(events []spec.Event) error {
	if definitions.First(v, byOwner, baseOwner) == nil {
		return nil
	}
	for _, ev := range events {
		if ev.Type != spec.Add && ev.Type != spec.Start || definitions.Get(v, ev.Service, baseOwner) == nil {
			continue
		}
		for e := range endpoints.All(v, primary, ev.Service, ev.ID) {
			if e.LacksSlot() {
				lack := v.room(e.Service).describeLack(e, 1)
				return fault.Errorf(spec.ErrRejected, "%s can get no traffic yet: %s", e.Name(), lack)
			}
		}
	}
	return nil
}
