package lb

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
)

// Snapshot is all that one owner wants.
type Snapshot struct {
	Services []Service `json:"services"`
	// Caller and Cause say who made the change and why, for the [Record].
	Caller string `json:"-"`
	Cause  string `json:"-"`
}

// Validate reports every fault that the snapshot has in itself, each as a
// [*FieldError]. Whether its routes fit the listeners is checked when it is applied.
func (s Snapshot) Validate() error {
	return validateServices(s.Services, nil)
}

func addressesOf(services []Service) []string {
	var addresses []string
	for _, s := range services {
		for _, e := range s.Endpoints {
			addresses = append(addresses, e.Address)
		}
	}
	return addresses
}

// replace makes an owner's rows match its services, which must be valid. It touches only what differs.
func (tx *txn) replace(owner string, services []Service, names resolved) {
	listed := make(set[string], len(services))
	for _, s := range services {
		listed.add(s.Name)
	}
	for _, d := range slices.Collect(definitions.all(tx.view, byOwner, owner)) {
		if !listed.has(d.Name) {
			tx.replaceEndpoints(owner, Service{Name: d.Name}, nil)
			tx.undefine(d)
		}
	}
	for _, s := range services {
		tx.define(owner, s)
		tx.replaceEndpoints(owner, s, names)
	}
}

func (tx *txn) replaceEndpoints(owner string, s Service, names resolved) {
	listed := make(set[string], len(s.Endpoints))
	for _, e := range s.Endpoints {
		listed.add(e.ID)
	}
	for _, old := range slices.Collect(endpoints.all(tx.view, primary, s.Name)) {
		if e := *old; e.Owner == owner && !e.Removed && !listed.has(e.ID) {
			tx.remove(&e)
			tx.put(old, &e)
		}
	}
	for _, e := range s.Endpoints {
		tx.report(owner, s.Name, e, names)
	}
}

// report applies what a snapshot says of one endpoint. It acts on what differs
// from the last report, so that a repeat undoes no event that came between.
func (tx *txn) report(owner, service string, said Endpoint, names resolved) {
	stored, e := tx.endpointToEdit(service, said.ID, owner)
	e.Node, e.Weight = said.Node, cmp.Or(said.Weight, defaultWeight)
	_ = names.locate(e, said.Address) // shown as its reason, and tried again

	var returned string
	if said.Run != e.Reported && said.Run != e.Run && said.Run != "" {
		e.Run, returned = said.Run, "it has a new run, "+said.Run
	} else if said.Phase == PhaseRunning && e.Phase != PhaseRunning && !e.live() {
		returned = "it was " + string(e.Phase) + ", and is running"
	}
	changed := said.Phase != e.Phase || returned != ""
	e.Reported, e.Phase = said.Run, said.Phase
	tx.admit(stored, e, returned)
	switch {
	case changed && said.Phase == PhaseDraining:
		tx.drain(e, 0, false)
	case changed && said.Phase == PhaseStopped:
		tx.stop(e)
	}
	if stored == nil || *e != *stored {
		tx.put(stored, e)
	}
}

// spec returns a service's settings in a form that is equal when they are, in any order.
func (s Service) spec() []byte {
	s.Endpoints = nil
	s.Routes = slices.SortedStableFunc(slices.Values(s.Routes), func(a, b Route) int {
		return cmp.Or(cmp.Compare(a.Listener, b.Listener), cmp.Compare(a.key(), b.key()))
	})
	return must(json.Marshal(s))
}

func (tx *txn) define(owner string, s Service) {
	spec, old := s.spec(), definitions.get(tx.view, s.Name, owner)
	if old != nil && bytes.Equal(old.spec(), spec) {
		return
	}
	d := &definition{Owner: owner, Bare: bytes.Equal(spec, Service{Name: s.Name}.spec()), Since: tx.next}
	must(d, json.Unmarshal(spec, &d.Service)) // a copy that shares nothing with the caller's
	if old == nil {
		tx.totals.services++
	} else if !old.Bare {
		d.Since = old.Since
	}
	definitions.put(tx, d)
	tx.record(Record{Kind: KindDefined, Service: s.Name, Owner: owner})
	tx.redefine(s.Name)
}

func (tx *txn) undefine(d *definition) {
	tx.totals.services--
	definitions.delete(tx, d)
	tx.record(Record{Kind: KindRemoved, Service: d.Name, Owner: d.Owner})
	tx.redefine(d.Name)
}

// definition returns the definition of a service that is in force, or nil:
// the config's if it has one, and otherwise the earliest.
func (v view) definition(service string) *definition {
	rank := func(d *definition) int {
		switch {
		case d.Bare:
			return 2
		case d.Owner != configOwner:
			return 1
		default:
			return 0
		}
	}
	var best *definition
	for d := range definitions.all(v, primary, service) {
		if best == nil || cmp.Or(cmp.Compare(rank(d), rank(best)), cmp.Compare(d.Since, best.Since)) < 0 {
			best = d
		}
	}
	return best
}

// service returns the settings of a service, which are zero if nobody defines it.
func (v view) service(name string) *Service {
	if d := v.definition(name); d != nil {
		return &d.Service
	}
	return &Service{}
}

// serviceNames returns the name of every service that is defined, in order.
func (v view) serviceNames() []string {
	var names []string
	for d := range definitions.all(v, primary) {
		names = append(names, d.Name)
	}
	return slices.Compact(names)
}
