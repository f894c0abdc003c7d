package roster

import (
	"reflect"
	"slices"

	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/lb"
)

// This file sees that no part's endpoints serve under weaker rules than it has asked for.

// A rival is a part whose restrictions its service may lack.
type rival struct {
	part lb.Service
	// isNext is whether it is a later release of a part that the service has.
	isNext bool
}

func (r rival) tighten(s lb.Service) lb.Service {
	if r.isNext {
		return restrict.ByNext(s, r.part)
	}
	return restrict.By(s, r.part)
}

// Tightens reports whether one part has restrictions that another lacks.
func Tightens(part, other lb.Service) bool {
	return !reflect.DeepEqual(part, other) && !reflect.DeepEqual(restrict.By(other, part), other)
}

// AddInstance is Add for a container or an instance. The restrictions of its routes also hold on the routes of the others.
func (r *Roster) AddInstance(who string, part lb.Service) {
	r.Add(who, part)
	if slices.ContainsFunc(part.Routes, func(own lb.Route) bool { return !reflect.ValueOf(own.Rules).IsZero() }) {
		r.keepRestrictions(part, false)
	}
}

// AddNext is AddInstance for a later release of an instance that is there, with other restrictions.
// It changes nothing until it serves, and then gives only those of them that can hold beside the present ones.
func (r *Roster) AddNext(who string, part lb.Service, serves bool) {
	r.Add(who, lb.Service{Name: part.Name, Endpoints: part.Endpoints})
	if serves {
		r.keepRestrictions(part, true)
	}
}

func (r *Roster) keepRestrictions(part lb.Service, isNext bool) {
	part.Endpoints = nil
	added := rival{part: part, isNext: isNext}
	if !slices.ContainsFunc(r.rivals[part.Name], func(have rival) bool { return reflect.DeepEqual(have, added) }) {
		r.rivals[part.Name] = append(r.rivals[part.Name], added)
	}
}

// restrict gives each service the restrictions of its rivals.
func (r *Roster) restrict() {
	for name, rivals := range r.rivals {
		s := r.Named(name)
		for _, rival := range rivals {
			*s = rival.tighten(*s)
		}
	}
	clear(r.rivals)
}
