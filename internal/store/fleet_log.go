package store

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

// A fleetRow is a Controller's place in its fleet.
type fleetRow struct {
	replica.Position
	Members []string `json:"members"`
	// Gap is why it lacks a change that the others have.
	Gap string `json:"gap,omitempty"`
	// Secret keys the sticky cookies, in place of the state folder's.
	Secret []byte `json:"secret,omitempty"`
}

func (v View) fleet() fleetRow {
	if row := fleets.Get(v, ""); row != nil {
		return *row
	}
	return fleetRow{}
}

// advance moves past an entry. If that could not be taken, missed is why.
func (tx *txn) advance(e replica.Entry, missed error) {
	row := tx.fleet()
	row.Position = e.Position
	if missed != nil {
		row.Gap = missed.Error()
	} else if e.State != nil && e.Mode == replica.Exactly {
		row.Gap = ""
	}

	row.Members = slices.DeleteFunc(slices.Clone(row.Members), func(name string) bool { return name == e.Retire })
	if e.Retire != "" {
		tx.record(spec.Record{Kind: spec.KindRemoved, Message: "the member " + valid.AsLabel(e.Retire)})
	}
	if e.Join != "" && !slices.Contains(row.Members, e.Join) {
		row.Members = append(row.Members, e.Join)
		slices.Sort(row.Members)
		tx.record(spec.Record{Kind: spec.KindAdded, Message: "the member " + valid.AsLabel(e.Join)})
	}
	fleets.Put(tx, &row)
}

// isObsolete reports whether something that is not in the log has overtaken an event that
// was sent at some time: rejoin_after, or the word of the endpoint's own source.
func (v View) isObsolete(ev spec.Event, sent time.Time) bool {
	if isOverride(ev) {
		return false
	}
	if ev.Type == spec.Drain && time.Since(sent) > rejoinAfter(v.Service(ev.Service)) {
		return true
	}
	rows, _ := v.Find(ev.Selector())
	return slices.ContainsFunc(rows, func(e *Endpoint) bool {
		cameBack := (ev.Type == spec.Drain || ev.Type == spec.Stop) && e.Began.After(sent)
		wentAway := ev.Type == spec.Start && isEnding(e.Phase)
		return (cameBack || wentAway) && v.IsSource(e.Owner)
	})
}

// keepServing leaves in rotation what was in it before, and is to be still, though their re-adds
// keep their forced reload. A member that has missed a rolling restart would otherwise
// begin every endpoint's new generation at once, and have none until they were checked.
func (tx *txn) keepServing(before View) {
	for service := range tx.touched.Servers {
		for _, now := range tx.Present(service) {
			old := endpoints.Get(before, service, now.ID, now.Owner)
			if old == nil || !old.Live() || !now.Live() || old.Target != now.Target {
				continue
			}
			pending := now.Generation - now.Loaded
			e := *now
			e.Health = old.Health
			e.Generation = old.Generation
			e.Loaded = old.Generation - min(pending, old.Generation)
			endpoints.Put(tx, &e)
		}
	}
}

// Join has the store make its own shared changes, which are ACME's, through a fleet.
func (s *Store) Join(fleet replica.Fleet) { s.fleet.Store(&fleet) }

// Position returns the place of the last entry that was applied. The two are stored together.
func (s *Store) Position() replica.Position { return s.View().fleet().Position }

// Whole is false from an entry that the store could not take, until it has taken a whole State.
func (s *Store) Whole() bool { return s.View().fleet().Gap == "" }

// Members lists, in order, the members that have joined and have not been retired.
func (s *Store) Members() []string { return slices.Clone(s.View().fleet().Members) }

// Export returns an entry with the whole shared State, at the present Position.
func (s *Store) Export() replica.Entry {
	v := s.View()
	state := must(json.Marshal(v.share(s.Secret))) //nolint:gosec // members must share the secret
	return replica.Entry{Position: v.fleet().Position, Time: time.Now(), State: state}
}
