package store

import (
	"cmp"

	clone "github.com/huandu/go-clone/generic"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

// CheckOwner refuses a name that is not for a writer other than a source.
func (s *Store) CheckOwner(owner string) error {
	if err := valid.Name(owner); err != nil {
		return &spec.FieldError{Field: "owner", Err: err}
	}
	if owner == APIOwner || s.View().local(owner) {
		return fault.Errorf(spec.ErrNotOwner, "the owner name %q is taken, by lbctl itself or by a source: choose another", owner)
	}
	return nil
}

// Owners that are built in.
const (
	ConfigOwner = "config"
	APIOwner    = "api"
)

// OwnerConflicts returns a problem for each owner's name that two writers seem to share.
func (s *Store) OwnerConflicts() []spec.Problem { return s.rivalries.problems() }

// Owned returns the names of an owner's services and endpoints.
func (v View) Owned(owner string) set.Set[RowName] {
	var names set.Set[RowName]
	for d := range definitions.All(v, byOwner, owner) {
		names.Add(RowName{Service: d.Service.Name})
		for _, e := range v.Present(d.Service.Name) {
			if e.Owner == owner {
				names.Add(RowName{Service: e.Service, ID: e.ID})
			}
		}
	}
	return names
}

// IsSource reports whether an owner is one of the config's sources.
func (v View) IsSource(owner string) bool { return sources.Get(v, owner) != nil }

// local reports whether an owner's rows come from this Controller's own config or sources, or follow from other rows.
func (v View) local(owner string) bool {
	return owner == ConfigOwner || owner == acmeOwner || owner == baseOwner || v.IsSource(owner)
}

// ServicesOf returns copies of an owner's services, with their endpoints, as the owner last gave them.
func (v View) ServicesOf(owner string) []spec.Service {
	if owner == APIOwner {
		return v.servicesAmong(owner, v.AllServices())
	}
	var names []string
	for d := range definitions.All(v, byOwner, owner) {
		names = append(names, d.Service.Name)
	}
	return v.servicesAmong(owner, names)
}

// servicesAmong is [View.ServicesOf] for those that have some names.
func (v View) servicesAmong(owner string, names []string) []spec.Service {
	services := make([]spec.Service, 0, len(names))
	for _, name := range names {
		service := spec.Service{Name: name}
		d := definitions.Get(v, name, owner)
		if d != nil {
			service = *clone.Clone(cmp.Or(d.Refused, &d.Service))
		}
		for _, e := range v.Present(name) {
			if e.Owner == owner {
				service.Endpoints = append(service.Endpoints, e.asReported())
			}
		}
		if d != nil || len(service.Endpoints) > 0 {
			services = append(services, service)
		}
	}
	return services
}
