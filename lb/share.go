package lb

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/resolve"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
)

// A shared is all that a fleet has in common: the rows that come from neither a
// member's config nor its sources, and what operators have said of any endpoint. Its JSON is stored in etcd.
type shared struct {
	Secret  []byte   `json:"secret"`
	Members []string `json:"members"`
	// Definitions are oldest first, since the earlier of two wins.
	Definitions  []sharedDefinition       `json:"definitions"`
	Endpoints    []sharedEndpoint         `json:"endpoints"`
	Certificates map[string][]Certificate `json:"certificates"`
	Holds        []HoldStatus             `json:"holds"`
	States       []lifecycleState         `json:"fates"`
}

type sharedDefinition struct {
	Owner   string  `json:"owner"`
	Service Service `json:"service"`
}

type sharedEndpoint struct {
	Owner   string `json:"owner"`
	Service string `json:"service"`
	Endpoint
}

// A lifecycleState is what events have made of an endpoint, beyond what its owner says.
type lifecycleState struct {
	Selector
	Run     string `json:"run,omitempty"`
	Stopped bool   `json:"stopped,omitempty"`
	// Until, if it is drained, is when it rejoins at the latest.
	Until time.Time `json:"until,omitzero"`
}

func (v view) lifecycleOf(e *endpoint) lifecycleState {
	l := lifecycleState{Selector: e.selector(), Run: e.Run, Stopped: e.Stopped && e.Phase != PhaseStopped}
	if e.Drain != nil && !e.Stopped && e.Hold == nil && e.Phase != PhaseDraining {
		l.Until = cmp.Or(e.Due, e.Drain.Deadline.Add(v.service(e.Service).rejoinAfter()))
	}
	return l
}

// local reports whether an owner's rows come from this Controller's own config or sources.
func (v view) local(owner string) bool { return owner == configOwner || v.isSource(owner) }

func (v view) cookieSecret(own []byte) []byte {
	if secret := v.fleet().Secret; secret != nil {
		return secret
	}
	return own
}

func (v view) share(secret []byte) shared {
	s := shared{Secret: v.cookieSecret(secret), Members: v.fleet().Members, Certificates: map[string][]Certificate{}}
	for _, d := range slices.SortedStableFunc(definitions.All(v, primary), func(a, b *definition) int { return cmp.Compare(a.Since, b.Since) }) {
		if !v.local(d.Owner) && (!d.Void || d.Refused != nil) {
			s.Definitions = append(s.Definitions, sharedDefinition{Owner: d.Owner, Service: *cmp.Or(d.Refused, &d.Service)})
		}
	}
	for e := range endpoints.All(v, primary) {
		if !e.Removed && !v.local(e.Owner) {
			said := e.Endpoint
			said.Run = e.Reported
			s.Endpoints = append(s.Endpoints, sharedEndpoint{Owner: e.Owner, Service: e.Service, Endpoint: said})
		}
		if l := v.lifecycleOf(e); !e.Removed && l != (lifecycleState{Selector: l.Selector, Run: e.Reported}) {
			s.States = append(s.States, l)
		}
	}
	for c := range certificates.All(v, primary) {
		if !v.local(c.Owner) {
			s.Certificates[c.Owner] = append(s.Certificates[c.Owner], Certificate{
				Name:     c.Name,
				PEM:      c.PEM,
				Hosts:    c.Only,
				Listener: c.Listener,
				Default:  c.Default,
			})
		}
	}
	for h := range holds.All(v, primary) {
		s.Holds = append(s.Holds, *h)
	}
	return s
}

func (tx *txn) adoptFleet(s shared, mode replica.Mode, own []byte) {
	row := tx.fleet()
	if mode == replica.Fill { // a newcomer's other members are not this fleet's
		return
	}
	if !slices.Equal(tx.cookieSecret(own), s.Secret) {
		tx.revised = true
		tx.touched.Settings = true
	}
	row.Secret = s.Secret
	row.Members = s.Members
	fleets.Put(tx, &row)
}

// adoptRows returns the endpoints that it took from the state.
func (tx *txn) adoptRows(s shared, mode replica.Mode, names resolve.Answers) (taken set.Set[Selector]) {
	var listed set.Set[Selector]
	for _, d := range s.Definitions {
		listed.Add(Selector{Service: d.Service.Name, Owner: d.Owner})
		if !tx.local(d.Owner) && valid.Name(d.Service.Name) == nil && (mode != replica.Fill || definitions.Get(tx, d.Service.Name, d.Owner) == nil) {
			if err := tx.defineWhatIsSound(d.Owner, d.Service); err != nil {
				tx.record(Record{
					Kind:    KindRejected,
					Service: d.Service.Name,
					Owner:   d.Owner,
					Message: escape.Line(err.Error()),
				})
			}
		}
	}
	for _, e := range s.Endpoints {
		listed.Add(Selector{Service: e.Service, ID: e.ID, Owner: e.Owner})
		old := endpoints.Get(tx, e.Service, e.ID, e.Owner)
		if !tx.local(e.Owner) && e.validate() == nil && (mode != replica.Fill || old == nil || old.Removed) {
			tx.report(e.Owner, e.Service, e.Endpoint, names)
			taken.Add(Selector{Service: e.Service, ID: e.ID, Owner: e.Owner})
		}
	}
	if mode != replica.Exactly {
		return taken
	}
	for _, old := range endpoints.List(tx, primary) {
		if e := *old; !e.Removed && !tx.local(e.Owner) && !listed.Has(e.selector()) {
			tx.remove(&e)
			tx.put(old, &e)
		}
	}
	for _, d := range definitions.List(tx, primary) {
		if !tx.local(d.Owner) && !listed.Has(Selector{Service: d.Service.Name, Owner: d.Owner}) {
			tx.undefine(d)
		}
	}
	return taken
}

func (tx *txn) adoptCertificates(byOwner map[string][]parsedCertificate, mode replica.Mode) {
	owners := slices.Collect(maps.Keys(byOwner))
	for c := range certificates.All(tx, primary) {
		owners = append(owners, c.Owner)
	}
	for _, owner := range slices.Compact(slices.Sorted(slices.Values(owners))) {
		list := slices.DeleteFunc(byOwner[owner], func(c parsedCertificate) bool {
			return mode == replica.Fill && certificates.Get(tx, owner, c.Listener, c.Name) != nil
		})
		if !tx.local(owner) {
			tx.replaceCertificates(owner, list, mode != replica.Exactly)
		}
	}
}

func (tx *txn) adoptHolds(list []HoldStatus, mode replica.Mode) {
	for _, h := range list {
		if holds.Get(tx, h.key()...) == nil {
			rows, _ := tx.find(h.Selector)
			tx.putHold(h, rows, Event{})
		}
	}
	for _, h := range holds.List(tx, primary) {
		if mode == replica.Exactly && !slices.ContainsFunc(list, func(listed HoldStatus) bool { return listed.Selector == h.Selector }) {
			rows, _ := tx.find(h.Selector)
			tx.deleteHold(h, rows)
		}
	}
}

// adoptStates goes by the state for the endpoints that were taken from it. For those of the config and the sources, it goes by the fleet's and never a newcomer's.
func (tx *txn) adoptStates(list []lifecycleState, mode replica.Mode, taken set.Set[Selector]) {
	states := map[Selector]lifecycleState{}
	for _, l := range list {
		states[l.Selector] = l
	}
	for _, old := range endpoints.List(tx, primary) {
		e := *old
		have := tx.lifecycleOf(old)
		want, listed := states[e.selector()]
		if !listed && !tx.local(e.Owner) {
			want.Run = e.Reported
			listed = true
		}
		followed := tx.isSource(e.Owner)
		drained := want.Until.After(tx.now)
		if e.Removed || followed && e.outlived(want.Run) || !taken.Has(e.selector()) && (mode == replica.Fill || !tx.local(e.Owner)) {
			continue
		}
		switch {
		case listed && !followed && want.Run != e.Run:
			e.Run = want.Run
			tx.readd(&e, "it has a new run, "+e.Run)
		case !want.Stopped && (have.Stopped || !have.Until.IsZero() && !drained):
			tx.readd(&e, "the fleet has it back")
		}
		if want.Stopped && (!followed || want.Run != "") { // with no run to go by, its source may have started it since
			tx.stop(&e)
		} else if drained && e.Drain == nil {
			tx.drain(&e, 0, false)
		}
		if e != *old {
			tx.put(old, &e)
		}
	}
}

// loadShared returns the edit that takes on a shared state. What is the same already, it leaves alone.
func (c *Controller) loadShared(ctx context.Context, state []byte, mode replica.Mode) (func(*txn) error, error) {
	var s shared
	if err := json.Unmarshal(state, &s); err != nil {
		return nil, err
	}
	var addresses []string
	for _, e := range s.Endpoints {
		addresses = append(addresses, e.Address)
	}
	names, err := c.lookup.All(ctx, addresses)
	if err != nil {
		return nil, err
	}
	parsed := map[string][]parsedCertificate{}
	for owner, list := range s.Certificates {
		parsed[owner] = c.store.view().parseCertificates(owner, list)
	}

	return func(tx *txn) error {
		tx.adoptFleet(s, mode, c.store.secret)
		taken := tx.adoptRows(s, mode, names)
		tx.adoptCertificates(parsed, mode)
		tx.adoptHolds(s.Holds, mode)
		tx.adoptStates(s.States, mode, taken)
		return nil
	}, nil
}
