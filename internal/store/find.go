package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

// Present returns a service's endpoints, less those that were removed.
func (v View) Present(service string) []*Endpoint {
	return slices.DeleteFunc(endpoints.List(v, primary, service), func(e *Endpoint) bool { return e.Removed })
}

// HasService reports whether [View.AllServices] has a name.
func (v View) HasService(name string) bool {
	return definitions.First(v, primary, name) != nil || len(v.Present(name)) > 0
}

// AllServices also returns those that have endpoints and that nobody defines.
func (v View) AllServices() []string {
	names := v.serviceNames()
	defined := len(names)
	for rows := range endpoints.Groups(v) {
		_, isDefined := slices.BinarySearch(names[:defined], rows[0].Service)
		if !isDefined && slices.ContainsFunc(rows, func(e *Endpoint) bool { return !e.Removed }) {
			names = append(names, rows[0].Service)
		}
	}
	slices.Sort(names)
	return names
}

// Pick returns the endpoints that a selector picks, but for removed ones. A Service with no ID picks all of its own.
func (v View) Pick(s spec.Selector) ([]*Endpoint, error) {
	if s.Service != "" && s == (spec.Selector{Service: s.Service, Owner: s.Owner}) {
		rows := slices.DeleteFunc(v.Present(s.Service), func(e *Endpoint) bool { return cmp.Or(s.Owner, e.Owner) != e.Owner })
		if len(rows) == 0 && v.Definition(s.Service) == nil {
			return nil, v.NotFound(s)
		}
		return rows, nil
	}
	if err := validate.Selector(s); err != nil {
		return nil, err
	}
	rows, err := v.Find(s)
	if err == nil && rows[0].Removed {
		return nil, v.NotFound(s)
	}
	return rows, err
}

// Find returns the endpoints that a selector picks. One that it names by id
// may be a removed one, so that an event which comes twice is no error.
func (v View) Find(s spec.Selector) ([]*Endpoint, error) {
	if s.ID == "" {
		return v.findAt(s)
	}
	e, err := v.named(s)
	if e == nil {
		return nil, cmp.Or(err, v.NotFound(s))
	}
	return []*Endpoint{e}, nil
}

// named returns the endpoint with a selector's id, which may be a removed one, or nil.
func (v View) named(s spec.Selector) (*Endpoint, error) {
	var found, removed []*Endpoint
	var owners []string
	for e := range endpoints.All(v, primary, s.Service, s.ID) {
		switch {
		case s.Owner != "" && e.Owner != s.Owner:
		case e.Removed:
			removed = append(removed, e)
		default:
			found = append(found, e)
			owners = append(owners, e.Owner)
		}
	}
	switch {
	case len(found) > 1:
		return nil, fault.Errorf(spec.ErrAmbiguous,
			"the owners %s each have %s: say which with --owner", strings.Join(owners, " and "), s)
	case len(found) == 1:
		return found[0], nil
	case len(removed) > 0:
		return removed[0], nil
	default:
		return nil, nil
	}
}

// NotFound returns the error for a selector that picks nothing, with a guess at what was meant.
func (v View) NotFound(s spec.Selector) error {
	var ids []string
	for _, e := range v.Present(s.Service) {
		ids = append(ids, e.ID)
	}
	switch d := definitions.First(v, primary, s.Service); {
	case d != nil && v.Definition(s.Service) == nil:
		return fault.Errorf(spec.ErrNotFound, "the service %q is not in force, since its definition was rejected", s.Service)
	case d == nil:
		hint := cmp.Or(Suggest(s.Service, v.serviceNames()), ": define it in the config file, or apply it")
		return fault.Errorf(spec.ErrNotFound, "unknown service %q%s", s.Service, hint)
	case s.Owner != "":
		return fault.Errorf(spec.ErrNotFound, "owner %s has no endpoint %s", s.Owner, s)
	default:
		return fault.Errorf(spec.ErrNotFound, "service %s has no endpoint %q%s", s.Service, s.ID, Suggest(s.ID, ids))
	}
}

// KnownAs reports whether an id is a name, or that name with what a source adds to make it unique.
func KnownAs(id, name string) bool { return id == name || strings.HasPrefix(id, name+":") }

// Suggest returns the end of a message, or "".
func Suggest(word string, known []string) string {
	meant := prose.Closest(word, known)
	if i := slices.IndexFunc(known, func(id string) bool { return KnownAs(id, word) }); i >= 0 {
		meant = known[i]
	}
	if meant == "" || len(word) < 3 && !KnownAs(meant, word) { // all short words are close
		return ""
	}
	return fmt.Sprintf(": did you mean %q?", meant)
}
