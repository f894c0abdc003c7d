package lb

import "github.com/lbctl/lbctl/internal/set"

// present returns a service's endpoints, less those that were removed.
func (v view) present(service string) []*endpoint {
	var rows []*endpoint
	for e := range endpoints.All(v, primary, service) {
		if !e.Removed {
			rows = append(rows, e)
		}
	}
	return rows
}

func (v view) isSource(owner string) bool { return sources.Get(v, owner) != nil }

// A rowName is a service or, with an id, one of its endpoints.
type rowName struct{ service, id string }

// owned returns the names of an owner's services and endpoints.
func (v view) owned(owner string) set.Set[rowName] {
	var names set.Set[rowName]
	for d := range definitions.All(v, byOwner, owner) {
		names.Add(rowName{service: d.Service.Name})
		for _, e := range v.present(d.Service.Name) {
			if e.Owner == owner {
				names.Add(rowName{service: e.Service, id: e.ID})
			}
		}
	}
	return names
}
