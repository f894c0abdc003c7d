package store

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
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
	// Weights has the weight of each slot.
	Weights map[string]int `json:"weights,omitempty"`
	Fault   string         `json:"fault,omitempty"`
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
	found := room{Fixed: seen.Fixed, Weights: map[string]int{}}
	for _, slot := range seen.Slots {
		if live, isLoaded := carry.Find(seen.Live, slot); isLoaded {
			found.Slots = append(found.Slots, slot)
			found.Weights[slot] = live.Weight
		}
	}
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
	for _, h := range holds.List(tx, primary, seen.Backend) { // nobody asked for these, so they go with their servers
		isListed := slices.ContainsFunc(service.Endpoints, func(e spec.Endpoint) bool { return e.ID == h.ID })
		if h.By == baseOwner && len(seen.Live) > 0 && !isListed {
			tx.deleteHold(h, endpoints.List(tx, primary, h.Service, h.ID))
		}
	}
}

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

var errExistingMaintenance = errors.New("maintenance is not possible in a backend of your own config")
