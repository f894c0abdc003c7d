package lb

import (
	"maps"
	"slices"
)

// A repeat is a request that changes nothing. Its caller still waits on a
// revision, which must be live when HAProxy has what was asked for, and only then.

// needsOwnRevision reports whether no revision so far would give a repeat the right answer.
func (s *store) needsOwnRevision(tx *txn, latest report) bool {
	for service := range tx.asked {
		if latest.behind.Has(service) {
			return true
		}
	}
	owner := tx.touched.owner
	takesLast := len(tx.asked) > 0 || owner != "" && s.snapshots[owner] == 0 && !latest.foreign
	return takesLast && latest.open[s.revision] != nil // that one fails for reasons of its own
}

// repeated returns the revision for a repeat. It is as live as what it repeats, whatever has come since.
func (s *store) repeated(tx *txn, latest report) Revision {
	owner := tx.touched.owner
	unsettled := latest.ready && len(latest.open)+len(s.unseen) > 0
	if revision := s.snapshots[owner]; revision != 0 && (owner != configOwner || unsettled) {
		return revision
	}
	for _, c := range slices.Backward(s.unseen) {
		for service := range tx.asked {
			if c.servers.Has(service) {
				return c.revision
			}
		}
	}
	if owner != "" && owner != configOwner && (!latest.ready || latest.foreign) { // its first try was before our start
		return s.start
	}
	return s.revision
}

// withUnfinished adds to a snapshot what its owner's last one is still waiting for, since it asks for that again.
func (r *reconciler) withUnfinished(c change) change {
	if c.owner == "" {
		return c
	}
	for _, last := range slices.Backward(r.open) {
		if last.owner != c.owner {
			continue
		}
		services := maps.Clone(last.services)
		for d := range definitions.All(r.view, byRefusal) { // Replace itself tells of those
			delete(services, d.Service.Name)
		}
		c.settings = c.settings || last.settings
		c.certificates = c.certificates || last.certificates
		c.services = c.services.Union(services)
		c.servers = c.servers.Union(last.servers)
		c.routes = c.routes.Union(last.routes)
		break
	}
	return c
}
