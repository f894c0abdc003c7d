package store

import (
	"slices"

	"github.com/lbctl/lbctl/internal/acme"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
)

// restore takes on a backup, and returns what it has rejected of each owner's.
//
// A backup's word on a process is out of date.
// Replaying it would stop an endpoint that has come back, or bring back one that is dead.
func (tx *txn) restore(backup loadedShared) map[string][]rejection {
	backup.Members = tx.fleet().Members
	backup.Endpoints = slices.Clone(backup.Endpoints)
	var unknown set.Set[spec.Selector]
	for i, e := range backup.Endpoints {
		if now := endpoints.Get(tx, e.Service, e.ID, e.Owner); now != nil && !now.Removed {
			e.Run, e.Phase, e.Reason = now.Reported, now.Phase, now.Reason
			backup.Endpoints[i] = e
		} else {
			unknown.Add(e.selector())
		}
	}

	tx.adoptFleet(backup, replica.Exactly)
	rejected := tx.restoreDefinitions(backup)
	tx.adoptEndpoints(backup, replica.Exactly)
	for owner, list := range tx.adoptCertificates(backup.certificates, replica.Exactly) {
		rejected[owner] = append(rejected[owner], list...)
	}
	tx.restoreACME(backup.ACME)
	tx.adoptHolds(backup.Holds, replica.Exactly)
	tx.adoptOverrides(backup.Overrides, replica.Exactly)
	tx.adoptReleases(backup.Releases, replica.Exactly)

	// Of an endpoint that is new here, its health check will tell. With none, the backup's word is all that there is.
	for _, state := range backup.States {
		old := endpoints.Get(tx, state.Service, state.ID, state.Owner)
		isUnchecked := tx.Service(state.Service).Health.Type == spec.HealthNone
		if old != nil && state.Stopped && unknown.Has(state.Selector) && isUnchecked {
			e := *old
			tx.stop(&e)
			tx.putIfChanged(old, &e)
		}
	}
	return rejected
}

// restoreDefinitions keeps a route whose listener is missing, as the store does when a listener goes.
func (tx *txn) restoreDefinitions(backup loadedShared) map[string][]rejection {
	rejected := map[string][]rejection{}
	for _, d := range backup.Definitions {
		if tx.local(d.Owner) {
			continue
		}
		tx.locateLogins(loginHostsOf(d.Service.AllRules()), backup.names)
		var faults []rejection
		if tx.validateFrom(d.Owner, d.Service, nil) == nil {
			tx.define(d.Owner, d.Service)
		} else if err := tx.defineWhatIsSound(d.Owner, d.Service); err != nil {
			faults = rejectionsOf(d.Service, err)
		}
		rejected[d.Owner] = append(rejected[d.Owner], faults...)
	}
	return rejected
}

// restoreACME takes no certificate in the place of one that lasts longer, and no order that was under way.
func (tx *txn) restoreACME(backup acme.Change) {
	change := acme.Change{Accounts: backup.Accounts}
	for _, h := range backup.Hosts {
		if now := acmeHosts.Get(tx, h.Name); now == nil || h.Expires().After(now.Expires()) {
			h.Thumbprint = ""
			change.Hosts = append(change.Hosts, h)
		}
	}
	tx.applyACME(change)
}
