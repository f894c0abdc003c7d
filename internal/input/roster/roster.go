// Package roster gathers what a source has seen, piece by piece, into one snapshot.
package roster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb"
)

// Roster is a snapshot in the making. The zero value is empty.
type Roster struct {
	lb.Snapshot
	index    map[string]int    // of each service in the snapshot
	definers map[string]string // who gave each its settings
	// rivals has, for each service, the parts whose restrictions are to be added to it in the end.
	rivals map[string][]rival
	// good holds the labels that were read for this snapshot, and before those of the last.
	good, before map[string]*goodLabels
}

type goodLabels struct {
	given labels.List
	set   labels.Set
}

// Memory carries good labels from each Roster to the next, also when a source reconnects. The zero value is ready.
type Memory struct {
	last atomic.Pointer[map[string]*goodLabels]
}

// Fill returns a Roster that fill has filled.
func (m *Memory) Fill(fill func(*Roster)) *Roster {
	r := &Roster{}
	if last := m.last.Load(); last != nil {
		r.before = *last
	}
	fill(r)
	r.restrict()
	m.last.Store(new(r.good))
	return r
}

// Follow has m's next Roster begin with what another remembers.
func (m *Memory) Follow(other *Memory) { m.last.Store(other.last.Load()) }

// Learn adds what another remembers. It is only for a Memory that has filled no Roster, and follows none.
func (m *Memory) Learn(other *Memory) {
	m.last.CompareAndSwap(nil, &map[string]*goodLabels{})
	if learnt := other.last.Load(); learnt != nil {
		maps.Copy(*m.last.Load(), *learnt)
	}
}

// Add joins a part of a service, given by who, to the rest. Routes and
// endpoints add up. The first part with settings decides them, but the restrictions of all apply.
func (r *Roster) Add(who string, part lb.Service) {
	s := r.Named(part.Name)
	routes := s.Routes
	endpoints := s.Endpoints
	endpoints = append(endpoints, part.Endpoints...)

	settings := settingsOf(part)
	definer := r.definers[part.Name]
	switch {
	case GivesNoSettings(part):
	case definer == "":
		*s = settings
		r.definers[part.Name] = who
	case !reflect.DeepEqual(settings, settingsOf(*s)):
		r.Fault(part.Name, "", fmt.Errorf("%s gives it other settings than %s, whose are in force", who, definer))
		r.keepRestrictions(part, false)
		part.Routes = nil // they may count on rules that are not in force
	}

	for _, route := range part.Routes {
		if !slices.ContainsFunc(routes, func(have lb.Route) bool { return reflect.DeepEqual(have, route) }) {
			routes = append(routes, route)
		}
	}
	s.Routes = routes
	s.Endpoints = endpoints
}

// Has reports whether a part of a service has been added.
func (r *Roster) Has(service string) bool {
	_, known := r.index[service]
	return known
}

// Named returns the snapshot's service of a name, and adds it if it is new.
func (r *Roster) Named(name string) *lb.Service {
	if r.index == nil {
		r.index = map[string]int{}
		r.definers = map[string]string{}
		r.rivals = map[string][]rival{}
	}
	i, known := r.index[name]
	if !known {
		i = len(r.Services)
		r.index[name] = i
		r.Services = append(r.Services, lb.Service{Name: name})
	}
	return &r.Services[i]
}

// GivesNoSettings reports whether a part has only routes and endpoints, and so takes the settings of the others.
func GivesNoSettings(part lb.Service) bool {
	return reflect.DeepEqual(settingsOf(part), lb.Service{Name: part.Name})
}

// settingsOf returns a service without its routes and endpoints.
func settingsOf(s lb.Service) lb.Service {
	s.Routes = nil
	s.Endpoints = nil
	return s
}

// AddSpare is Add for a part that may be out of date.
// It gives settings only if there are none, and routes only if there are none.
func (r *Roster) AddSpare(who string, part lb.Service) {
	if i, known := r.index[part.Name]; known && len(r.Services[i].Routes) > 0 {
		part.Routes = nil
	}
	if r.definers[part.Name] != "" {
		part = lb.Service{Name: part.Name, Routes: part.Routes, Endpoints: part.Endpoints}
	}
	r.Add(who, part)
}

// Read parses the labels of a container, and reports whether they opt in.
func (r *Roster) Read(id string, given map[string]string) (labels.Set, bool) {
	return r.read(id, labels.FromMap(given), labels.List.ParseContainer)
}

// ReadList is Read for the labels of one service, which may repeat a key.
func (r *Roster) ReadList(id string, given labels.List) (labels.Set, bool) {
	return r.read(id, given, labels.List.Parse)
}

type parser func(labels.List) (labels.Set, error)

func (r *Roster) read(id string, given labels.List, parse parser) (labels.Set, bool) {
	if len(given) == 0 {
		r.Pass("", id, "it has no "+labels.Prefix+"service")
		return labels.Set{}, false
	}
	set, ok := r.settings(id, given, parse)
	optsIn := len(set.All()) > 0
	if ok && !optsIn && set.Unknown == nil {
		r.Fault("", id, errors.New("it has no "+labels.Prefix+"service, which opts in"))
	}
	return set, optsIn
}

// Settings parses the labels of id, and notes what is wrong with them. In the place of bad ones it
// returns the last that were good, unless those lack a restriction that is now asked for. Or else it reports false.
func (r *Roster) Settings(id string, given map[string]string) (labels.Set, bool) {
	return r.settings(id, labels.FromMap(given), labels.List.Parse)
}

func (r *Roster) settings(id string, given labels.List, parse parser) (labels.Set, bool) {
	if len(given) == 0 {
		return labels.Set{}, true
	}
	last := cmp.Or(r.before[id], &goodLabels{})
	set, err := last.set, error(nil)
	if !slices.Equal(given, last.given) { // most are as they were
		set, err = parseValid(given, parse)
	}
	if err != nil {
		r.Fault(set.Service.Name, id, err)
		if last.given == nil || given.RestrictsMoreThan(last.given) {
			return labels.Set{}, false
		}
		given, set = last.given, last.set
	} else if set.Unknown != nil {
		r.Fault(set.Service.Name, id, set.Unknown)
	}
	r.remember(id, &goodLabels{given: given, set: set})
	return set, true
}

func (r *Roster) remember(id string, good *goodLabels) {
	if r.good == nil {
		r.good = make(map[string]*goodLabels, len(r.before))
	}
	r.good[id] = good
}

// Carry is for a Roster that reads only the labels of some IDs. It hands on those of the others to the next.
func (r *Roster) Carry(isRead func(id string) bool) {
	for id, good := range r.before {
		if !isRead(id) {
			r.remember(id, good)
		}
	}
}

func parseValid(given labels.List, parse parser) (labels.Set, error) {
	set, err := parse(given)
	if err != nil {
		return set, err
	}
	return set, set.Validate()
}

// Pass notes why something is left out, which is nobody's fault.
func (r *Roster) Pass(service, id, why string) {
	r.Notes = append(r.Notes, lb.Note{Service: service, ID: id, Message: why})
}

// Fault notes something that its owner should put right.
func (r *Roster) Fault(service, id string, err error) {
	r.Notes = append(r.Notes, lb.Note{Service: service, ID: id, Message: err.Error(), Fault: true})
}

// Send reports the snapshot. A part that is rejected is no error: the Controller shows it.
func (r *Roster) Send(ctx context.Context, sink lb.Sink, cause string) error {
	r.restrict()
	r.Cause = cause
	_, err := sink.ReplaceContext(ctx, r.Snapshot)
	return UnlessRejected(err)
}

// SendWithin is Send for a Roster that stands for only some services. See [lb.ReplaceWithin].
func (r *Roster) SendWithin(ctx context.Context, sink lb.Sink, cause string, services set.Set[string]) error {
	r.restrict()
	r.Cause = cause
	_, err := lb.ReplaceWithin(ctx, sink, store.Scope{Services: services}, r.Snapshot)
	return UnlessRejected(err)
}

// UnlessRejected drops the error for a part of a report, which the Controller shows.
func UnlessRejected(err error) error {
	if errors.Is(err, lb.ErrRejected) {
		return nil
	}
	return err
}

// ID joins a platform's names into an endpoint's id. A name that would not do
// is mended and gets a hash, so that different names never give one id.
func ID(names ...string) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = idPart(name)
	}
	return strings.Join(parts, ":")
}

func idPart(name string) string {
	const maxLength = 100
	part := strings.Map(dashIfInvalid, name[:min(len(name), maxLength)])
	part = strings.TrimLeft(part, "-._")
	if part == name && name != "" {
		return part
	}
	hash := fmt.Sprintf("%.4x", sha256.Sum256([]byte(name)))
	if part == "" {
		return hash
	}
	return part + "-" + hash
}

func dashIfInvalid(r rune) rune {
	switch {
	case r >= 'a' && r <= 'z', r >= 'A' && r <= 'Z', r >= '0' && r <= '9', r == '.', r == '_':
		return r
	default:
		return '-'
	}
}

// Scale fits a platform's weight to ours. A weight of 1 becomes the default of
// 100, unless the heaviest would then pass HAProxy's limit. None becomes 0.
func Scale(weight, heaviest int) int {
	factor := min(100, 256/float64(max(heaviest, 1)))
	scaled := math.Round(float64(weight) * factor)
	return max(int(scaled), 1)
}

// KeyOf is the same for routes that take the same requests, on whichever listener.
func KeyOf(r lb.Route) string { return compile.Match(r).Key() }
