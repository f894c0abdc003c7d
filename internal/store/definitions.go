package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

const (
	defaultDrainTimeout = 30 * time.Second
	defaultRejoinAfter  = 60 * time.Second
)

func rejoinAfter(s *spec.Service) time.Duration { return cmp.Or(s.RejoinAfter, defaultRejoinAfter) }

// A Definition is one owner's word on a service, apart from its endpoints.
// Every owner but "api" has one for each service in which it has endpoints.
type Definition struct {
	Owner string `json:"owner"`
	// Service is the version in force, unless Void says that there is none.
	Service spec.Service `json:"service"`
	Void    bool         `json:"void,omitempty"`
	// Bare is a name with no settings, which yields to any other definition.
	Bare bool `json:"bare,omitempty"`
	// Since is when the owner first defined it.
	Since spec.Revision `json:"since"`
	// KeptRoutes says which of its routes are there only because others were bad.
	KeptRoutes keptRoutes `json:"stand_ins,omitzero"`
	// Room is for the owner of the servers in a backend of the user's own.
	Room room `json:"room,omitzero"`
	// Barred is why its owner's endpoints get no traffic, if they get none. See rivals.go.
	Barred string `json:"barred,omitempty"`
	acceptance[spec.Service]
	// restricted is Service with the restrictions of the other definitions, if it is in force and they add any.
	restricted *spec.Service
}

// fingerprint returns a service's settings in a form that is equal when they are, in any order.
func fingerprint(s spec.Service) []byte {
	s.Endpoints = nil
	s.Routes = slices.SortedStableFunc(slices.Values(s.Routes), func(a, b spec.Route) int {
		return cmp.Or(cmp.Compare(a.Listener, b.Listener), cmp.Compare(compile.Match(a).Key(), compile.Match(b).Key()))
	})
	return must(json.Marshal(s))
}

// SameSettings reports whether two services differ in nothing but their endpoints, and the order of their routes.
func SameSettings(s, other spec.Service) bool {
	s.Endpoints, other.Endpoints = nil, nil
	return reflect.DeepEqual(&s, &other) || bytes.Equal(fingerprint(s), fingerprint(other))
}

// IsBare reports whether a service has a name, and no settings or routes.
func IsBare(s spec.Service) bool {
	s.Endpoints = nil
	return reflect.DeepEqual(s, spec.Service{Name: s.Name})
}

// define stores a valid definition. One that HAProxy has refused already stays refused.
func (tx *txn) define(owner string, s spec.Service) {
	old := definitions.Get(tx, s.Name, owner)
	d := &Definition{Owner: owner, Since: tx.next}
	switch {
	case old == nil:
	case old.Refused != nil && SameSettings(*old.Refused, s):
		return
	case old.Refused == nil && !old.Void && SameSettings(old.Service, s):
		return
	default:
		d.acceptance = old.next(old.Service)
		if !old.Bare && !old.Void {
			d.Since = old.Since
		}
	}
	// What is in force is read from its stored form, so that it is exactly the same after a restart.
	must(d, json.Unmarshal(fingerprint(s), &d.Service))
	tx.record(spec.Record{Kind: spec.KindDefined, Service: s.Name, Owner: owner})
	tx.putDefinition(old, d)
}

func (tx *txn) putDefinition(old, d *Definition) {
	if old == nil {
		tx.totals.services++
	} else {
		d.Barred = old.Barred // until it is weighed anew
	}
	d.Bare = IsBare(d.Service)
	definitions.Put(tx, d)
	tx.touched.Rules = true
	tx.redefine(d.Service.Name)
}

func (tx *txn) undefine(d *Definition) {
	tx.totals.services--
	definitions.Delete(tx, d)
	tx.record(spec.Record{Kind: spec.KindRemoved, Service: d.Service.Name, Owner: d.Owner})
	tx.touched.Rules = true
	tx.redefine(d.Service.Name)
}

// Definition returns the definition of a service that is in force, or nil:
// the config's if it has one, and otherwise the earliest.
func (v View) Definition(service string) *Definition {
	rank := func(d *Definition) int {
		switch {
		case d.Bare && !d.Void:
			return 3
		case d.Void:
			return 2
		case d.Owner != ConfigOwner:
			return 1
		default:
			return 0
		}
	}
	var best *Definition
	for d := range definitions.All(v, primary, service) {
		if best == nil || cmp.Or(cmp.Compare(rank(d), rank(best)), cmp.Compare(d.Since, best.Since)) < 0 {
			best = d
		}
	}
	if best == nil || best.Void {
		return nil
	}
	return best
}

// Service returns the settings of a service, which are zero if none are in force.
func (v View) Service(name string) *spec.Service {
	if d := v.Definition(name); d != nil {
		return d.Enforced()
	}
	return &spec.Service{}
}

// unserved returns how long a service's requests wait for an endpoint: as it says, or else as a source that reports it does.
func (v View) unserved(name string) (limit time.Duration) {
	s := v.Service(name)
	if own := s.Timeouts.Unserved; own != nil {
		return *own
	}
	if defaults := v.Setup().unserved; len(defaults) > 0 && !s.IsExisting() {
		for d := range definitions.All(v, primary, name) {
			limit = max(limit, defaults[d.Owner])
		}
	}
	return limit
}

// Waits is for [spec.ServiceStatus.Waits].
func (v View) Waits(name string) bool {
	s := v.Setup()
	isPossible := !s.noLua && !v.HasOwnConfig()
	return isPossible && v.unserved(name) > 0 && compile.Mode(*v.Service(name), s.LoadedListeners()) == render.HTTP
}

// serviceNames returns, in order, the name of every service that anyone has defined or tried to.
func (v View) serviceNames() []string {
	var names []string
	for d := range definitions.All(v, primary) {
		names = append(names, d.Service.Name)
	}
	return slices.Compact(names)
}

// DiffersFrom reports whether a definition asks for other settings than the one in force has.
func (d *Definition) DiffersFrom(inForce *Definition) bool {
	return d != inForce && !d.Bare && !SameSettings(d.Service, inForce.Service)
}
