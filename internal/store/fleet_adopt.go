package store

import (
	"context"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

// A loadedShared has all that is slow to get, so that it can be stored with no I/O under a lock.
type loadedShared struct {
	shared
	names        address.Answers
	certificates map[string][]parsedCertificate
	// ownSecret is the state folder's.
	ownSecret []byte
}

func (s *Store) loadShared(ctx context.Context, state []byte) (loaded loadedShared, err error) {
	if err := valid.UnmarshalStrict(state, &loaded.shared); err != nil {
		return loaded, err
	}
	var addresses []string
	for _, e := range loaded.Endpoints {
		addresses = append(addresses, e.Address)
	}
	for _, d := range loaded.Definitions {
		addresses = append(addresses, s.newLoginAddresses(d.Service)...)
	}
	if loaded.names, err = s.Lookup.All(ctx, addresses); err != nil {
		return loaded, err
	}
	loaded.ownSecret = s.Secret
	loaded.certificates = map[string][]parsedCertificate{}
	for owner, list := range loaded.Certificates {
		loaded.certificates[owner] = s.View().parseCertificates(owner, list)
	}
	return loaded, nil
}

// adopt takes on a fleet's state. What is the same already, it leaves alone.
func (tx *txn) adopt(s loadedShared, mode replica.Mode) {
	tx.adoptFleet(s, mode)
	tx.adoptDefinitions(s, mode)
	taken := tx.adoptEndpoints(s, mode)
	tx.adoptCertificates(s.certificates, mode)
	tx.adoptACME(s.ACME, mode)
	tx.adoptHolds(s.Holds, mode)
	tx.adoptOverrides(s.Overrides, mode)
	tx.adoptReleases(s.Releases, mode)
	tx.adoptStates(s.States, mode, taken)
}

func (tx *txn) adoptFleet(s loadedShared, mode replica.Mode) {
	row := tx.fleet()
	if mode == replica.Fill { // a newcomer's other members are not this fleet's
		return
	}
	if !slices.Equal(tx.cookieSecret(s.ownSecret), s.Secret) {
		tx.revised = true
		tx.touched.Settings = true
	}
	row.Secret = s.Secret
	row.Members = s.Members
	fleets.Put(tx, &row)
}

func (tx *txn) adoptDefinitions(s loadedShared, mode replica.Mode) {
	for _, d := range s.Definitions {
		name := d.Service.Name
		keepOurs := mode == replica.Fill && definitions.Get(tx, name, d.Owner) != nil
		if keepOurs || tx.local(d.Owner) || valid.Name(name) != nil {
			continue
		}
		tx.locateLogins(loginHostsOf(d.Service.AllRules()), s.names)
		if err := tx.defineWhatIsSound(d.Owner, d.Service); err != nil {
			tx.record(spec.Record{Kind: spec.KindRejected, Service: name, Owner: d.Owner, Message: escape.Line(err.Error())})
		}
	}
}

// adoptEndpoints returns the endpoints that it took from the state.
// It comes after the definitions, and also removes the ones that must go.
func (tx *txn) adoptEndpoints(s loadedShared, mode replica.Mode) (taken set.Set[spec.Selector]) {
	var listed set.Set[spec.Selector]
	for _, d := range s.Definitions {
		listed.Add(spec.Selector{Service: d.Service.Name, Owner: d.Owner})
	}
	for _, e := range s.Endpoints {
		listed.Add(e.selector())
		old := endpoints.Get(tx, e.Service, e.ID, e.Owner)
		keepOurs := mode == replica.Fill && old != nil && !old.Removed
		if keepOurs || tx.local(e.Owner) || validate.Endpoint(e.Endpoint) != nil {
			continue
		}
		tx.report(e.Owner, e.Service, e.Endpoint, s.names)
		taken.Add(e.selector())
	}
	if mode == replica.Exactly {
		tx.removeUnlisted(listed)
	}
	return taken
}

// removeUnlisted removes the shared endpoints and definitions that the fleet does not have.
func (tx *txn) removeUnlisted(listed set.Set[spec.Selector]) {
	for _, e := range endpoints.List(tx, primary) {
		if !e.Removed && !tx.local(e.Owner) && !listed.Has(e.Selector()) {
			tx.removeRow(e)
		}
	}
	for _, d := range definitions.List(tx, primary) {
		if !tx.local(d.Owner) && !listed.Has(spec.Selector{Service: d.Service.Name, Owner: d.Owner}) {
			tx.undefine(d)
		}
	}
}

// adoptCertificates returns what it has rejected of each owner's.
func (tx *txn) adoptCertificates(byOwner map[string][]parsedCertificate, mode replica.Mode) map[string][]rejection {
	rejected := map[string][]rejection{}
	owners := slices.Collect(maps.Keys(byOwner))
	for c := range certificates.All(tx, primary) {
		owners = append(owners, c.Owner)
	}
	for _, owner := range slices.Compact(slices.Sorted(slices.Values(owners))) {
		list := slices.DeleteFunc(byOwner[owner], func(c parsedCertificate) bool {
			return mode == replica.Fill && certificates.Get(tx, owner, c.Listener, c.Name) != nil
		})
		if !tx.local(owner) {
			rejected[owner] = tx.replaceCertificates(owner, list, mode != replica.Exactly)
		}
	}
	return rejected
}

func (tx *txn) adoptHolds(list []spec.HoldStatus, mode replica.Mode) {
	holdsPlace := func(h spec.HoldStatus) bool { return h.ID == "" }
	if slices.ContainsFunc(list, holdsPlace) {
		tx.indexPlaces()
	}
	var listed set.Set[spec.Selector]
	for _, h := range list {
		listed.Add(h.Selector)
		if holds.Get(tx, holdKey(h.Selector)...) == nil {
			rows, _ := tx.Find(h.Selector)
			tx.putHold(h, rows, spec.Event{})
		}
	}
	for _, h := range holds.List(tx, primary) {
		if mode == replica.Exactly && !listed.Has(h.Selector) {
			rows, _ := tx.Find(h.Selector)
			tx.deleteHold(h, rows)
		}
	}
}

// adoptStates takes the fleet's word on the endpoints that were taken from its state.
// It does so for those of the config and the sources too, unless that word is only a newcomer's.
func (tx *txn) adoptStates(list []lifecycleState, mode replica.Mode, taken set.Set[spec.Selector]) {
	states := map[spec.Selector]lifecycleState{}
	for _, state := range list {
		states[state.Selector] = state
	}
	for _, e := range endpoints.List(tx, primary) {
		local := tx.local(e.Owner)
		believed := taken.Has(e.Selector()) || local && mode != replica.Fill
		if e.Removed || !believed {
			continue
		}
		want, listed := states[e.Selector()]
		if !listed && !local { // then no event has changed what its owner reported
			want.Run = e.Reported
			listed = true
		}
		tx.adoptState(e, want, listed)
	}
}

// adoptState brings one endpoint to a state. Its run counts only if runKnown is set.
func (tx *txn) adoptState(old *Endpoint, want lifecycleState, runKnown bool) {
	followed := tx.IsSource(old.Owner)
	if followed && old.outlived(want.Run) {
		return
	}
	e := *old
	have := tx.lifecycleOf(old)
	drained := want.Until.After(tx.now)
	switch {
	case runKnown && !followed && want.Run != e.Run:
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
	tx.putIfChanged(old, &e)
}
