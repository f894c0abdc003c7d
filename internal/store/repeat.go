package store

import (
	"slices"

	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/lb/spec"
)

// A repeat is a request that changes nothing. Its caller still waits on a
// revision, which must be live when HAProxy has what was asked for, and only then.

// needsOwnRevision reports whether no revision so far would give a repeat the right answer.
func (s *Store) needsOwnRevision(tx *txn, latest reconcile.Report) bool {
	for service := range tx.asked {
		if latest.Behind.Has(service) {
			return true
		}
	}
	owner := tx.touched.Owner
	takesLast := len(tx.asked) > 0 || owner != "" && s.snapshots[owner] == 0 && !latest.Foreign
	return takesLast && latest.Open[uint64(s.revision)] != nil // that one fails for reasons of its own
}

// repeated returns the revision for a repeat. It is as live as what it repeats, whatever has come since.
func (s *Store) repeated(tx *txn, latest reconcile.Report) spec.Revision {
	owner := tx.touched.Owner
	unsettled := latest.Ready && len(latest.Open)+len(s.unseen) > 0
	if revision := s.snapshots[owner]; revision != 0 && (owner != ConfigOwner || unsettled) {
		return revision
	}
	for _, c := range slices.Backward(s.unseen) {
		for service := range tx.asked {
			if c.Servers.Has(service) {
				return spec.Revision(c.Revision)
			}
		}
	}
	startAwaitsReload := latest.HAProxy.PendingReload != "" && !latest.IsLive(uint64(s.start))
	if owner != "" && owner != ConfigOwner && (!latest.Ready || latest.Foreign || startAwaitsReload) {
		return s.start // its first try was before our start
	}
	return s.revision
}
