package store

import (
	"cmp"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/table"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

// origin is who asked for a change, and why.
type origin struct {
	caller, cause string
}

// newOrigin takes a caller's own words.
func newOrigin(caller, cause string) origin {
	return origin{caller: valid.AsLabel(caller), cause: valid.AsLabel(cause)}
}

// A txn is one update in progress.
type txn struct {
	View
	*table.Txn
	origin
	now time.Time
	// next is the revision that the update has if it sets revised.
	next    spec.Revision
	revised bool
	// timed is whether it has put an endpoint that has a timer.
	timed   bool
	touched reconcile.Change
	// startedOrStopped holds the services in which an endpoint has begun or ceased to run.
	startedOrStopped set.Set[string]
	// asked holds the services whose endpoints the caller named, whether or not that changed them.
	asked set.Set[string]
	// listed holds the services of the snapshot that is being applied, if one is.
	listed  set.Set[string]
	totals  totals
	records records
	// endedDrains has the outcome of each drain that the update has ended.
	endedDrains []drain.Outcome
	// unreadUsers says why each list of users could not be read, while a config is being applied.
	unreadUsers map[string]error
	claims      int // made so far
}

func (tx *txn) run(edit func(*txn) error) error {
	if err := edit(tx); err != nil {
		return err
	}
	tx.passOnIdleRoutes()
	tx.reviewSlots()
	tx.keepHalfServing()
	return validate.Totals(tx.totals.services, tx.totals.endpoints)
}

// put replaces old, which may be nil, with e, and keeps e's derived fields true.
func (tx *txn) put(old, e *Endpoint) {
	if old == nil {
		old = &Endpoint{Removed: true}
	}
	switch {
	case old.Removed && !e.Removed:
		tx.totals.endpoints++
		e.Server = tx.serverName(e)
	case e.Removed && !old.Removed:
		tx.totals.endpoints--
	case e.Socket() != old.Socket():
		e.Server = tx.serverName(e)
	}
	e.Hold = tx.holdOn(e)
	e.Barred = tx.barOn(e)
	e.placeIndexed = tx.indexesPlaces()

	// Sticky clients may stay on a draining endpoint only while it runs, and only if they could reach it before.
	if e.Drain != nil && !e.Drain.Closed && (e.unfit() || !old.enabled()) {
		closed := *e.Drain
		closed.Closed = true
		e.Drain = &closed
	}
	switch {
	case e.Generation != old.Generation || e.Target != old.Target:
		e.Claimed = tx.next
		e.Began = tx.now
		e.forgetFindings()
	case !e.enabled():
		e.forgetFindings()
	case !e.Live():
		e.Ejection = nil
	}
	if e.changesState(old) {
		e.Since = tx.now
		e.By = cmp.Or(tx.caller, e.By)
	}
	tx.setTimer(old, e)

	if e.runs() != old.runs() {
		tx.startedOrStopped.Add(e.Service)
	}
	endpoints.Put(tx, e)
	tx.revised = true
	tx.touched.Servers.Add(e.Service)
}

func (tx *txn) putIfChanged(old, e *Endpoint) {
	if old == nil || *e != *old {
		tx.put(old, e)
	}
}

// serverName is the endpoint's id, unless another owner's endpoint has that name.
// HAProxy neither shows nor changes the path of a socket, so each path gets a server of its own.
func (tx *txn) serverName(e *Endpoint) string {
	if path := e.Socket(); path != "" {
		return e.ID + validate.OwnerSeparator + rules.Digest(e.Owner+path)
	}
	for other := range endpoints.All(tx, primary, e.Service, e.ID) {
		if other.Owner != e.Owner && other.Server == e.ID && (!other.Removed || other.Draining()) {
			return e.ID + validate.OwnerSeparator + e.Owner
		}
	}
	return e.ID
}

func (tx *txn) record(r spec.Record) {
	r.Time = tx.now
	r.Message = secret.Redact(r.Message)
	r.Caller = tx.caller
	r.Cause = tx.cause
	tx.records.add(r)
}

func (tx *txn) recordOn(e *Endpoint, kind spec.Kind, message string) {
	if e.Flapping(tx.now) {
		tx.records.quiet.Add(len(tx.records.list))
	}
	tx.record(spec.Record{Kind: kind, Service: e.Service, ID: e.ID, Owner: e.Owner, Message: message})
}

func (tx *txn) recordDrained(e *Endpoint, outcome drain.Outcome, detail string) {
	tx.recordOn(e, spec.KindDrained, string(outcome)+detail)
	tx.endedDrains = append(tx.endedDrains, outcome)
}
