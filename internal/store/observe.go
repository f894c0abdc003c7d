package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// noteHealth stores what HAProxy's checks say of the servers that are still the endpoints' present runs.
func (tx *txn) noteHealth(news []reconcile.Health) {
	for _, n := range news {
		for _, e := range tx.runsAs(n.Backend, n.Server) {
			tx.setHealth(*e, !n.Server.Down)
		}
	}
}

// runsAs returns the endpoint, if any, whose present run is a server that is in rotation.
func (v View) runsAs(backend string, s render.Server) []*Endpoint {
	return slices.DeleteFunc(endpoints.List(v, primary, backend, idOf(s.Name)), func(e *Endpoint) bool {
		same := e.Server == s.Name && e.Generation == s.Generation && e.serverAddress() == s.Address
		return !same || !e.enabled()
	})
}

// setHealth raises no revision: it is what HAProxy says, not what anyone wants.
func (tx *txn) setHealth(e Endpoint, up bool) {
	switch {
	case up && e.Health != Passing:
		if e.Health == Failing { // it may have been restarted
			e.Ejection = nil
		}
		e.Health = Passing
		e.Standby = false
		if !e.Ejected() {
			tx.recordOn(&e, spec.KindUp, "")
		}
	case !up && e.Health == Passing:
		e.Health = Failing
		e.flap(tx.now)
		tx.recordOn(&e, spec.KindDown, "")
	default:
		return
	}
	tx.putFinding(&e)
}

// noteRoles stores which servers are healthy, and in another role than the one that their check asks for.
func (tx *txn) noteRoles(news []reconcile.Role) {
	for _, n := range news {
		for _, old := range tx.runsAs(n.Backend, n.Server) {
			if old.Standby != n.Standby {
				e := *old
				e.Standby = n.Standby
				tx.recordOn(&e, spec.KindChanged, tx.describeRole(&e))
				tx.putFinding(&e)
			}
		}
	}
}

func (v View) describeRole(e *Endpoint) string {
	if e.Standby {
		return "it is on standby, since it is no " + string(v.Service(e.Service).Health.Role)
	}
	return "it is no longer on standby"
}

// failUnconfirmed is for when the first checks have decided. What passed before and does not now is down, and not starting.
func (tx *txn) failUnconfirmed() {
	for _, old := range endpoints.List(tx, primary) {
		if old.Health == Unconfirmed && tx.Service(old.Service).Health.Type != spec.HealthNone {
			e := *old
			e.Health = Passing
			tx.setHealth(e, false)
		}
	}
}

// noteDrains stores a count of the drains that were under way in a view.
func (tx *txn) noteDrains(seen View, counted []drain.Drain) {
	for i, e := range endpoints.List(seen, byDrain) {
		if counted[i] != *e.Drain {
			tx.moveDrain(e, counted[i])
		}
	}
}

// moveDrain stores what a count made of a drain, unless the drain was changed or cancelled meanwhile.
func (tx *txn) moveDrain(counted *Endpoint, d drain.Drain) {
	old := endpoints.Get(tx, counted.Service, counted.ID, counted.Owner)
	if old == nil || old.Drain != counted.Drain {
		return
	}
	e := *old
	e.Drain = &d
	if d.Outcome == drain.Pending && d.Closed == old.Drain.Closed {
		endpoints.Cache(tx, &e) // only the count moved
		return
	}
	tx.put(old, &e)
	switch {
	case d.Outcome == drain.Finished:
		tx.recordDrained(&e, d.Outcome, fmt.Sprint(" after ", d.Ended.Sub(d.Began).Round(time.Millisecond)))
	case d.Outcome == drain.TimedOut && e.Cut:
		tx.recordDrained(&e, d.Outcome, fmt.Sprintf(", and %d still open were cut", d.Open))
	case d.Outcome == drain.TimedOut:
		tx.recordDrained(&e, d.Outcome, fmt.Sprintf(" with %d still open", d.Open))
	}
}

// markLoaded notes that a new worker has loaded a view. It settles only the
// generations in that view: a later re-add still awaits its own reload.
func (tx *txn) markLoaded(rendered View) {
	for was := range endpoints.All(rendered, byPendingReload) {
		row := endpoints.Get(tx, was.Service, was.ID, was.Owner)
		if row == nil {
			continue
		}
		e := *row
		e.Loaded = min(e.Loaded+was.Generation-was.Loaded, e.Generation)
		endpoints.Put(tx, &e)
	}
}
