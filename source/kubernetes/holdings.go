package kubernetes

import (
	"cmp"
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// holdings are the parts of a plan that are in force, joined. No two have a service of one name.
type holdings struct {
	services map[string]planned
	// users has the services that each Service feeds, by its key.
	users map[string]set.Set[string]
	// These have the parts that have any of their kind.
	withListeners, withCertificates, withNotes set.Set[*plan.Plan]
}

// planned is a service, and where it gets its pods.
type planned struct {
	lb.Service
	targets []ingress.Target
	// place is its index among the services of its part. Of two that ask for one route, the earlier gets it.
	place int
}

func (s planned) asksTheSame(other planned) bool {
	return reflect.DeepEqual(s.Service, other.Service) && slices.Equal(s.targets, other.targets)
}

// A difference is what a change of parts has changed in the holdings.
type difference struct {
	services                       set.Set[string]
	listeners, certificates, notes bool
}

func (d difference) isEmpty() bool {
	return len(d.services) == 0 && !d.listeners && !d.certificates && !d.notes
}

func newHoldings() *holdings {
	return &holdings{services: map[string]planned{}, users: map[string]set.Set[string]{}}
}

// replace takes some parts out, and puts others in.
func (h *holdings) replace(gone, made []*plan.Plan) (d difference) {
	before := map[string]planned{}
	for _, p := range gone {
		for _, s := range p.Services {
			if old, isHeld := h.services[s.Name]; isHeld {
				before[s.Name] = old
				d.services.Add(s.Name)
				h.remove(old)
			}
		}
		delete(h.withListeners, p)
		delete(h.withCertificates, p)
		delete(h.withNotes, p)
	}
	for _, p := range made {
		for place, s := range p.Services {
			now := planned{Service: s, targets: p.Targets[s.Name], place: place}
			h.add(now)
			if d.services.Add(s.Name); now.asksTheSame(before[s.Name]) {
				delete(d.services, s.Name)
			}
		}
		addIf(&h.withListeners, p, len(p.Listeners) > 0)
		addIf(&h.withCertificates, p, len(p.Certificates) > 0)
		addIf(&h.withNotes, p, len(p.Notes) > 0)
	}
	d.listeners = !reflect.DeepEqual(listenersOf(gone), listenersOf(made))
	d.certificates = !reflect.DeepEqual(certificatesOf(gone), certificatesOf(made))
	d.notes = !slices.Equal(notesOf(gone), notesOf(made))
	return d
}

func addIf(parts *set.Set[*plan.Plan], p *plan.Plan, wanted bool) {
	if wanted {
		parts.Add(p)
	}
}

func (h *holdings) add(s planned) {
	h.services[s.Name] = s
	for _, t := range s.targets {
		users := h.users[t.Key]
		users.Add(s.Name)
		h.users[t.Key] = users
	}
}

func (h *holdings) remove(s planned) {
	delete(h.services, s.Name)
	for _, t := range s.targets {
		if delete(h.users[t.Key], s.Name); len(h.users[t.Key]) == 0 {
			delete(h.users, t.Key)
		}
	}
}

// among returns the held services that have some names. Those of one part keep their order.
func (h *holdings) among(names iter.Seq[string]) (list []planned) {
	for name := range names {
		if s, isHeld := h.services[name]; isHeld {
			list = append(list, s)
		}
	}
	slices.SortFunc(list, func(a, b planned) int { return cmp.Or(cmp.Compare(a.place, b.place), cmp.Compare(a.Name, b.Name)) })
	return list
}

func listOf(parts set.Set[*plan.Plan]) []*plan.Plan { return slices.Collect(maps.Keys(parts)) }

// The next three give the same result for any order of the parts. Items that clash
// are in one part, and keep the order that they have there, since the earlier wins.

func listenersOf(parts []*plan.Plan) (all []lb.Listener) {
	hasNone := func(p *plan.Plan) bool { return len(p.Listeners) == 0 }
	byFirst := func(a, b *plan.Plan) int { return cmp.Compare(a.Listeners[0].Name, b.Listeners[0].Name) }
	for _, p := range slices.SortedFunc(slices.Values(slices.DeleteFunc(slices.Clone(parts), hasNone)), byFirst) {
		all = append(all, p.Listeners...)
	}
	return all
}

// certificatesOf leaves out one that is the same as another, as when two objects name one Secret.
func certificatesOf(parts []*plan.Plan) (all []lb.Certificate) {
	for _, p := range parts {
		all = append(all, p.Certificates...)
	}
	slices.SortStableFunc(all, func(a, b lb.Certificate) int { return cmp.Compare(a.Name, b.Name) })
	return withoutRepeats(all, func(c lb.Certificate) string { return c.Name })
}

func notesOf(parts []*plan.Plan) (all []lb.Note) {
	for _, p := range parts {
		all = append(all, p.Notes...)
	}
	slices.SortFunc(all, func(a, b lb.Note) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(all)
}
