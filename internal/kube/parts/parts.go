// Package parts divides a plan into parts that have nothing to do with each other, so that a change needs
// only its own part planned again. It knows nothing of what is planned. Each member is first planned by itself, each
// plan says what it has touched, and the members of plans that clash are planned again as one, until none do.
package parts

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/set"
)

// A Key names a member, such as an Ingress, or anything that a plan can touch, such as a host.
type Key struct{ Kind, Name string }

// Compare orders keys.
func Compare(a, b Key) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) }

// A Footprint is all that a plan has touched. Two plans clash if one has taken a key that the other has taken or read.
type Footprint struct{ Taken, Read []Key }

// Take notes something that the plan decides.
func (f *Footprint) Take(kind, name string) { f.Taken = append(f.Taken, Key{Kind: kind, Name: name}) }

// Use notes something that the plan only depends on.
func (f *Footprint) Use(kind, name string) { f.Read = append(f.Read, Key{Kind: kind, Name: name}) }

// A Planner makes the plans, which are of the type P.
type Planner[P any] interface {
	// IsMember reports whether there is something to plan under a key.
	IsMember(key Key) bool
	// Plan takes members, in order.
	Plan(members []Key) (P, Footprint)
	// Drop is told of each plan that is no longer in force, before the one that replaces it is made.
	Drop(plan P)
}

type part[P any] struct {
	members []Key
	plan    P
	Footprint
}

// Set holds the plans in force. The zero value is empty. It is for one goroutine at a time.
type Set[P any] struct {
	// alone has each member's footprint from when it was last planned by itself. It is a guess at which belong together.
	alone map[Key]Footprint
	// taker and readers have the parts in force, by the keys that they have touched. A part has taken its members' keys.
	taker   map[Key]*part[P]
	readers map[Key]set.Set[*part[P]]
}

// Members returns the keys of all members.
func (s *Set[P]) Members() []Key { return slices.Collect(maps.Keys(s.alone)) }

// Update plans again what depends on some keys, whose objects may have come, changed or gone. It returns the new plans.
func (s *Set[P]) Update(planner Planner[P], changed []Key) (made []P) {
	if s.alone == nil {
		s.alone, s.taker, s.readers = map[Key]Footprint{}, map[Key]*part[P]{}, map[Key]set.Set[*part[P]]{}
	}
	u := update[P]{Set: s, planner: planner, loose: map[Key]*part[P]{}}
	for _, key := range changed {
		u.dissolveAll(key)
	}
	for _, key := range slices.Compact(slices.SortedFunc(slices.Values(changed), Compare)) {
		delete(s.alone, key)
		delete(u.loose, key)
		if planner.IsMember(key) {
			u.loose[key] = u.plan([]Key{key})
			s.alone[key] = u.loose[key].Footprint
		}
	}
	for _, p := range u.settle() {
		s.enter(p)
		made = append(made, p.plan)
	}
	return made
}

func (s *Set[P]) enter(p *part[P]) {
	for _, key := range p.Taken {
		s.taker[key] = p
	}
	for _, key := range p.Read {
		readers := s.readers[key]
		readers.Add(p)
		s.readers[key] = readers
	}
}

func (s *Set[P]) remove(p *part[P]) {
	for _, key := range p.Taken {
		delete(s.taker, key)
	}
	for _, key := range p.Read {
		if delete(s.readers[key], p); len(s.readers[key]) == 0 {
			delete(s.readers, key)
		}
	}
}
