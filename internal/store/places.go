package store

import (
	"net/netip"
	"slices"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/table"
	"github.com/lbctl/lbctl/lb/spec"
)

// An endpoint's places are its node and its IP address. Their index takes about as much memory as the
// endpoints do, and many balancers never use it. So it is empty until a change first selects by place,
// and whole from then on. Only speed depends on it.

// expect readies the store for events. It takes a transaction of its own, since theirs may fail or be a rehearsal.
func (s *Store) expect(events ...spec.Event) {
	selectsPlace := func(ev spec.Event) bool { return ev.Selector().ID == "" }
	if slices.ContainsFunc(events, selectsPlace) {
		s.note("", (*txn).indexPlaces)
	}
}

func (v View) indexesPlaces() bool { return endpoints.First(v, byPlace) != nil }

func (tx *txn) indexPlaces() {
	if tx.indexesPlaces() {
		return
	}
	for _, old := range endpoints.List(tx, primary) {
		e := *old
		e.placeIndexed = true
		endpoints.Cache(tx, &e)
	}
}

func placeKeys(e *Endpoint) (keys [][]byte) {
	if !e.placeIndexed || e.Removed {
		return nil
	}
	if e.Node != "" {
		keys = append(keys, table.Key("node", e.Node, e.Service, e.ID, e.Owner))
	}
	if e.Target.IsValid() {
		keys = append(keys, table.Key("ip", e.Target.Addr().String(), e.Service, e.ID, e.Owner))
	}
	return keys
}

// findAt returns the endpoints on a selector's node, or at its address.
func (v View) findAt(s spec.Selector) (found []*Endpoint, err error) {
	if s.Node != "" {
		found = v.at("node", s.Node, func(e *Endpoint) bool { return e.Node == s.Node })
	} else if ip, err := netip.ParseAddr(s.Address); err == nil {
		ip = ip.Unmap()
		found = v.at("ip", ip.String(), func(e *Endpoint) bool { return e.Target.Addr() == ip })
	}
	if len(found) == 0 {
		return nil, fault.Errorf(spec.ErrNotFound, "no endpoint has the %s", s)
	}
	return found, nil
}

// at returns the endpoints that are present at a place: from the index if there is one, or else by testing each.
func (v View) at(kind, place string, isThere func(*Endpoint) bool) (found []*Endpoint) {
	if v.indexesPlaces() {
		return endpoints.List(v, byPlace, kind, place)
	}
	for e := range endpoints.All(v, primary) {
		if !e.Removed && isThere(e) {
			found = append(found, e)
		}
	}
	return found
}
