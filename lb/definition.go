package lb

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/lbctl/lbctl/internal/route"
)

// A definition is one owner's word on a service, apart from its endpoints.
// Every owner but "api" has one for each service in which it has endpoints.
type definition struct {
	Owner string `json:"owner"`
	// Service is the version in force, unless Void says that there is none.
	Service Service `json:"service"`
	Void    bool    `json:"void,omitempty"`
	// Bare is a name with no settings, which yields to any other definition.
	Bare bool `json:"bare,omitempty"`
	// Since is when the owner first defined it.
	Since Revision `json:"since"`
	// StandIns says which of its routes are there only because others were bad.
	StandIns standIns `json:"stand_ins,omitzero"`
	trial[Service]
}

// spec returns a service's settings in a form that is equal when they are, in any order.
func (s Service) spec() []byte {
	s.Endpoints = nil
	s.Routes = slices.SortedStableFunc(slices.Values(s.Routes), func(a, b Route) int {
		return cmp.Or(cmp.Compare(a.Listener, b.Listener), cmp.Compare(a.match().Key(), b.match().Key()))
	})
	return must(json.Marshal(s))
}

func (s Service) sameSpec(other Service) bool { return bytes.Equal(s.spec(), other.spec()) }

// bare reports whether a service has a name, and no settings or routes.
func (s Service) bare() bool {
	s.Endpoints = nil
	return reflect.DeepEqual(s, Service{Name: s.Name})
}

// define stores a valid definition. One that HAProxy has refused already stays refused.
func (tx *txn) define(owner string, s Service) {
	spec := s.spec()
	old := definitions.Get(tx, s.Name, owner)
	d := &definition{Owner: owner, Since: tx.next}
	switch {
	case old == nil:
	case old.Refused != nil && bytes.Equal(old.Refused.spec(), spec):
		return
	case old.Refused == nil && !old.Void && bytes.Equal(old.Service.spec(), spec):
		return
	default:
		d.trial = old.next(old.Service)
		if !old.Bare && !old.Void {
			d.Since = old.Since
		}
	}
	must(d, json.Unmarshal(spec, &d.Service)) // a copy that shares nothing with the caller's
	tx.record(Record{Kind: KindDefined, Service: s.Name, Owner: owner})
	tx.putDefinition(old, d)
}

func (tx *txn) putDefinition(old, d *definition) {
	if old == nil {
		tx.totals.services++
	}
	d.Bare = d.Service.bare()
	definitions.Put(tx, d)
	tx.redefine(d.Service.Name)
}

func (tx *txn) undefine(d *definition) {
	tx.totals.services--
	definitions.Delete(tx, d)
	tx.record(Record{Kind: KindRemoved, Service: d.Service.Name, Owner: d.Owner})
	tx.redefine(d.Service.Name)
}

// definition returns the definition of a service that is in force, or nil:
// the config's if it has one, and otherwise the earliest.
func (v view) definition(service string) *definition {
	rank := func(d *definition) int {
		switch {
		case d.Bare && !d.Void:
			return 3
		case d.Void:
			return 2
		case d.Owner != configOwner:
			return 1
		default:
			return 0
		}
	}
	var best *definition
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

// service returns the settings of a service, which are zero if none are in force.
func (v view) service(name string) *Service {
	if d := v.definition(name); d != nil {
		return &d.Service
	}
	return &Service{}
}

// serviceNames returns, in order, the name of every service that anyone has defined or tried to.
func (v view) serviceNames() []string {
	var names []string
	for d := range definitions.All(v, primary) {
		names = append(names, d.Service.Name)
	}
	return slices.Compact(names)
}

// A setup is the Config in force, without its services, sources and logger.
// Its frame is on trial, as a definition is.
type setup struct {
	Config `json:"config"`
	trial[frame]
}

// A frame is the part of a Config that HAProxy loads, and may refuse.
type frame struct {
	Listeners []Listener `json:"listeners"`
	AccessLog string     `json:"access_log,omitempty"`
	Snippets  Snippets   `json:"snippets,omitzero"`
	Exporter  string     `json:"exporter,omitempty"`
}

func (c *Config) frame() frame {
	return frame{Listeners: c.Listeners, AccessLog: c.AccessLog, Snippets: c.Snippets, Exporter: c.HAProxy.Exporter}
}

func (c *Config) setFrame(f frame) {
	c.Listeners = f.Listeners
	c.AccessLog = f.AccessLog
	c.Snippets = f.Snippets
	c.HAProxy.Exporter = f.Exporter
}

func sameJSON[T any](a, b T) bool {
	return bytes.Equal(must(json.Marshal(a)), must(json.Marshal(b)))
}

// setUp stores a valid Config. A frame that HAProxy has refused already stays refused, unless this is a start.
func (tx *txn) setUp(config Config, start bool) {
	config.Services = nil
	config.Sources = nil
	config.Logger = nil
	s := &setup{Config: config}
	old := tx.settings()
	switch {
	case old == nil:
	case old.Refused != nil && !start && sameJSON(*old.Refused, config.frame()):
		s.trial = old.trial
		s.setFrame(old.frame())
	case old.Refused == nil && sameJSON(old.frame(), config.frame()):
		s.trial = old.trial
	default:
		s.trial = old.next(old.frame())
	}
	if !start && sameJSON(old, s) && maps.Equal(old.SourceOptions, s.SourceOptions) {
		return
	}
	if old != nil && !sameJSON(old, s) {
		tx.record(Record{Kind: KindConfigured, Owner: configOwner})
	}
	tx.putSetup(s)
}

func (tx *txn) putSetup(s *setup) {
	settings.Put(tx, s)
	tx.revised = true
	tx.touched.Settings = true
	for _, name := range tx.serviceNames() { // routes follow the listeners
		tx.reclaim(name)
	}
}

// listeners returns those that were asked for, against which routes are validated.
func (s *setup) listeners() []Listener {
	if s.Refused != nil {
		return s.Refused.Listeners
	}
	return s.Listeners
}

func (s *setup) askedListeners() route.Listeners { return routingListeners(s.listeners()) }

// loadedListeners returns those that are in force, on which routes are placed.
func (s *setup) loadedListeners() route.Listeners { return routingListeners(s.Listeners) }
