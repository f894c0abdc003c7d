package lb

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/spelling"
)

// find returns the endpoints that a selector picks. One that it names by id
// may be a removed one, so that an event which comes twice is no error.
func (v view) find(s Selector) ([]*endpoint, error) {
	var found, removed []*endpoint
	if s.ID == "" {
		ip, _ := netip.ParseAddr(s.Address)
		for e := range endpoints.All(v, primary) {
			if !e.Removed && (s.Node != "" && e.Node == s.Node || ip.IsValid() && e.Target.Addr() == ip.Unmap()) {
				found = append(found, e)
			}
		}
		if len(found) == 0 {
			return nil, errorf(ErrNotFound, "no endpoint has the %s", s)
		}
		return found, nil
	}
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
		return nil, errorf(ErrAmbiguous, "the owners %s each have %s: say which with --owner", strings.Join(owners, " and "), s)
	case len(found) == 1:
		return found, nil
	case len(removed) > 0:
		return removed[:1], nil
	default:
		return nil, v.notFound(s)
	}
}

func (v view) notFound(s Selector) error {
	var ids []string
	for _, e := range v.present(s.Service) {
		ids = append(ids, e.ID)
	}
	switch d := definitions.First(v, primary, s.Service); {
	case d != nil && v.definition(s.Service) == nil:
		return errorf(ErrNotFound, "the service %q is not in force, since its definition was rejected", s.Service)
	case d == nil:
		return errorf(ErrNotFound, "unknown service %q%s", s.Service, cmp.Or(suggest(s.Service, v.serviceNames()), ": define it in the config file, or apply it"))
	case s.Owner != "":
		return errorf(ErrNotFound, "owner %s has no endpoint %s", s.Owner, s)
	default:
		return errorf(ErrNotFound, "service %s has no endpoint %q%s", s.Service, s.ID, suggest(s.ID, ids))
	}
}

// knownAs reports whether an id is a name, or that name with what a source adds to make it unique.
func knownAs(id, name string) bool { return id == name || strings.HasPrefix(id, name+":") }

// suggest returns the end of a message, or "".
func suggest(word string, known []string) string {
	meant := spelling.Closest(word, known)
	if i := slices.IndexFunc(known, func(id string) bool { return knownAs(id, word) }); i >= 0 {
		meant = known[i]
	}
	if meant == "" || len(word) < 3 && !knownAs(meant, word) { // all short words are close
		return ""
	}
	return fmt.Sprintf(": did you mean %q?", meant)
}
