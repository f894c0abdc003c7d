package store

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// This file has the services whose backend is in the user's own config. Its servers are endpoints
// of the owner "haproxy.cfg", and every other endpoint takes a slot: a server of a disabled template.

const (
	baseOwner = "haproxy.cfg"
	// noSlot is the server of an endpoint that has none. No real one has the name.
	noSlot = ":none"
)

// A room is what has been seen of such a backend. It is kept in the definition of its owner.
type room struct {
	Slots []string `json:"slots,omitempty"`
	// Fixed has the one IP address that some of those can take.
	Fixed map[string]netip.Addr `json:"fixed,omitempty"`
	Fault string                `json:"fault,omitempty"`
}

func (r room) fits(slot string, e *Endpoint) bool {
	ip, isFixed := r.Fixed[slot]
	return slices.Contains(r.Slots, slot) && e.suitsSlots() && (!isFixed || ip == e.Target.Addr())
}

// suitsSlots is false for what only a line of the config can make of a server.
func (e *Endpoint) suitsSlots() bool { return e.Socket() == "" && !e.Backup }

// HasOwnConfig reports whether HAProxy also loads a config of the user's own.
func (v View) HasOwnConfig() bool {
	h := v.Setup().HAProxy
	return h.BaseConfig != "" || h.MasterSocket != ""
}

func (v View) room(service string) room {
	if d := definitions.Get(v, service, baseOwner); d != nil {
		return d.Room
	}
	return room{}
}

// compileExisting returns the servers that are wanted in each.
func (v View) compileExisting() (backends map[string][]render.Server) {
	for d := range definitions.All(v, byExisting) {
		if d != v.Definition(d.Service.Name) {
			continue
		}
		var servers []render.Server
		for _, e := range v.Present(d.Service.Name) {
			s := render.Server{Name: e.Server, Address: e.Target, Generation: e.Generation, Down: e.Health != Passing}
			if !e.enabled() {
				s.Admin = render.Maint
			} else if !e.Live() {
				s.Admin = render.Drain
			}
			servers = append(servers, s)
		}
		slices.SortFunc(servers, func(a, b render.Server) int { return strings.Compare(a.Name, b.Name) })
		if backends == nil {
			backends = map[string][]render.Server{}
		}
		backends[d.Service.Name] = servers
	}
	return backends
}

// noteExisting stores what HAProxy and the user's config show of one.
func (tx *txn) noteExisting(seen reconcile.ExistingSeen) {
	name := seen.Backend
	if !tx.Service(name).IsExisting() {
		return
	}
	tx.define(baseOwner, spec.Service{Name: name})
	found := room{Fixed: seen.Fixed, Slots: slices.DeleteFunc(slices.Clone(seen.Slots), func(slot string) bool {
		_, isLoaded := carry.Find(seen.Live, slot)
		return !isLoaded
	})}
	if seen.Fault != nil {
		found.Fault = escape.Line(seen.Fault.Error())
	}
	if d := *definitions.Get(tx, name, baseOwner); !sameJSON(d.Room, found) {
		d.Room = found
		definitions.Put(tx, &d)
		tx.revised = true
		tx.touched.Servers.Add(name)
	}
	tx.reportServers(seen)

	for _, e := range tx.Present(name) {
		isItsRun := func(s render.Server) bool {
			return s.Name == e.Server && s.Address == e.Target && s.Generation == e.Generation && s.Admin != render.Maint
		}
		live, isLoaded := carry.Find(seen.Live, e.Server)
		if isLoaded && e.enabled() && slices.ContainsFunc(seen.Wanted, isItsRun) {
			tx.setHealth(*e, !live.Down)
		}
	}
}

// reportServers makes endpoints of those that are no slots. One that someone had taken out already stays out.
func (tx *txn) reportServers(seen reconcile.ExistingSeen) {
	service := spec.Service{Name: seen.Backend}
	var takenOut []spec.Selector
	for _, s := range seen.Live {
		if slices.Contains(seen.Slots, s.Name) || !s.Address.Addr().IsValid() {
			continue
		}
		e := spec.Endpoint{ID: s.Name, Address: s.Address.String(), Weight: s.Weight}
		if s.Weight == 0 {
			e.Phase, e.Reason = spec.PhaseUnready, "its weight is 0"
		}
		if old := endpoints.Get(tx, seen.Backend, s.Name, baseOwner); slices.Contains(seen.Disabled, s.Name) {
			e.Phase, e.Reason = spec.PhaseStopped, "your config has it disabled"
		} else if (old == nil || old.Removed) && s.Admin != render.Ready {
			takenOut = append(takenOut, spec.Selector{Service: seen.Backend, ID: s.Name, Owner: baseOwner})
		}
		service.Endpoints = append(service.Endpoints, e)
	}
	tx.replaceEndpoints(baseOwner, service, nil, nil)
	for _, s := range takenOut {
		rows, _ := tx.Find(s)
		hold := spec.HoldStatus{Selector: s, By: baseOwner, Cause: "it was out when lbctl first saw it", Since: tx.now}
		tx.putHold(hold, rows, spec.Event{})
	}
}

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

// existingFaults says what the user must add to their config.
func (v View) existingFaults(service string) (messages []string) {
	room := v.room(service)
	if room.Fault != "" {
		messages = append(messages, room.Fault)
	}
	if v.Override(service).Maintenance != nil {
		messages = append(messages, errExistingMaintenance.Error())
	}
	waiting := slices.DeleteFunc(v.Present(service), func(e *Endpoint) bool { return !e.LacksSlot() })
	if len(waiting) > 0 && definitions.Get(v, service, baseOwner) != nil {
		messages = append(messages, room.describeLack(waiting[0], len(waiting)))
	}
	return messages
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
				return fault.Errorf(spec.ErrRejected, "%s is stored, and gets no traffic: %s", e.Name(), lack)
			}
		}
	}
	return nil
}

var errExistingMaintenance = errors.New("maintenance is not possible in a backend of your own config")
