package lb

import (
	"net/netip"
	"slices"

	"github.com/lbctl/lbctl/internal/table"
)

// An endpoint's places are its node and its IP address. Their index takes about as much memory as the
// endpoints do, and many balancers never use it. So it is empty until a change first selects by place,
// and whole from then on. Only speed depends on it.

// expect readies the store for events. It takes a transaction of its own, since theirs may fail or be a rehearsal.
func (s *store) expect(events ...Event) {
	selectsPlace := func(ev Event) bool { return ev.selector().ID == "" }
	if slices.ContainsFunc(events, selectsPlace) {
		s.note("", (*txn).indexPlaces)
	}
}

func (v view) indexesPlaces() bool { return endpoints.First(v, byPlace) != nil }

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

func placeKeys(e *endpoint) (keys [][]byte) {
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
func (v view) findAt(s Selector) (found []*endpoint, err error) {
	if s.Node != "" {
		found = v.at("node", s.Node, func(e *endpoint) bool { return e.Node == s.Node })
	} else if ip, err := netip.ParseAddr(s.Address); err == nil {
		ip = ip.Unmap()
		found = v.at("ip", ip.String(), func(e *endpoint) bool { return e.Target.Addr() == ip })
	}
	if len(found) == 0 {
		return nil, errorf(ErrNotFound, "no endpoint has the %s", s)
	}
	return found, nil
}

// at returns the endpoints that are present at a place: from the index if there is one, or else by testing each.
func (v view) at(kind, place string, isThere func(*endpoint) bool) (found []*endpoint) {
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
