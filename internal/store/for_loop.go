package store

import (
	"fmt"

	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/lb/spec"
)

// loopStore is the store as the reconcile loop sees it. Only the loop's goroutine uses it.
type loopStore struct {
	*Store
	// taken is the view that the loop last took, which its observations are about.
	taken View
	// checked is whether the first health checks have decided.
	checked bool
}

// ForLoop returns the store as the reconcile loop sees it.
func (s *Store) ForLoop() reconcile.Store { return &loopStore{Store: s} }

// Changed implements [reconcile.Store].
func (l *loopStore) Changed() <-chan struct{} { return l.wake }

// Publish implements [reconcile.Store].
func (l *loopStore) Publish(r reconcile.Report) {
	if r.Ready && !r.AwaitsChecks && !l.checked {
		l.checked = true
		l.note("health check", (*txn).failUnconfirmed)
	}
	l.progress.publish(r)
}

// Take implements [reconcile.Store].
func (l *loopStore) Take(putOff *reconcile.Change) reconcile.Update {
	v, changes := l.take()
	l.taken = v
	taken := len(changes)
	if putOff != nil {
		changes = append(changes, *putOff)
	}
	update := v.compileChanges(changes, l.Secret)
	update.Changes = changes[:taken]
	update.Settings = v.Setup().compile()
	update.State = loopState{view: v, secret: l.Secret}
	return update
}

// Observe implements [reconcile.Store].
func (l *loopStore) Observe(observation reconcile.Observation) { l.observe(l.taken, observation) }

func (l *loopStore) observe(seen View, observation reconcile.Observation) {
	const checkCause, retryCause = "config check", "it passes its check now"
	switch o := observation.(type) {
	case reconcile.About:
		if state, ok := o.State.(loopState); ok {
			l.observe(state.view, o.Observation)
		}
	case reconcile.HealthChanged:
		l.note("health check", func(tx *txn) { tx.noteHealth(o) })
	case reconcile.RolesChanged:
		l.note("health check", func(tx *txn) { tx.noteRoles(o) })
	case reconcile.DrainsCounted:
		l.note("", func(tx *txn) { tx.noteDrains(seen, o) })
	case reconcile.ExistingSeen:
		l.note("your HAProxy config", func(tx *txn) { tx.noteExisting(o) })
	case reconcile.Loaded:
		l.note("", func(tx *txn) { tx.markLoaded(seen) })

	case reconcile.Accepted:
		l.note("", func(tx *txn) { tx.markAccepted(seen, o.Services) })
	case reconcile.ServicesRefused:
		l.note(checkCause, func(tx *txn) { tx.refuseServices(seen, o) })
	case reconcile.FrameRefused:
		l.note(checkCause, func(tx *txn) { tx.refuseFrame(seen.Setup(), o.Cause) })
	case reconcile.ServicePasses:
		l.note(retryCause, func(tx *txn) { tx.reinstate(definitions.Get(seen, o.Service, o.Owner)) })
	case reconcile.FramePasses:
		l.note(retryCause, func(tx *txn) { tx.reinstateFrame(seen.Setup()) })

	case reconcile.Started:
		l.history.Add(spec.Record{Kind: spec.KindStarted, Message: o.Message})
	case reconcile.Reloaded:
		l.history.stats.countReload(o.Class)
		l.history.Add(spec.Record{Kind: spec.KindReloaded, Message: o.Reason})
	case reconcile.ReloadedByOthers:
		message := fmt.Sprintf("by someone else, to worker %d", o.Worker)
		l.history.stats.countReload(reconcile.ReloadForeign)
		l.history.Add(spec.Record{Kind: spec.KindReloaded, Cause: "someone else", Message: message})
	case reconcile.WorkerEnded:
		l.history.Add(spec.Record{Kind: spec.KindStopped, Cause: o.Cause, Message: o.Message})
	case reconcile.Repaired:
		l.history.stats.countRepairs(o)
		l.history.Add(repairRecords(o)...)
	case reconcile.WentLive:
		l.history.stats.applied(o.After)

	case reconcile.CertificateRefused:
		l.problems.Set(spec.ProblemRejected, "certificate "+o.ID, o.Err)
	case reconcile.Problem:
		if o.Condition == reconcile.Unreachable && o.Err != nil { // so that nobody sees the problem beside a report that is ready
			l.progress.setTrouble(o.Err)
		}
		key := loopProblems[o.Condition]
		l.problems.Set(key.kind, key.subject, o.Err)
	}
}

var loopProblems = map[reconcile.Condition]problemKey{
	reconcile.Unreachable:         {kind: spec.ProblemHAProxyUnreachable, subject: "haproxy"},
	reconcile.ReloadFailing:       {kind: spec.ProblemReloadFailed, subject: "haproxy"},
	reconcile.ConnectionsCut:      {kind: spec.ProblemConnectionsCut, subject: "haproxy"},
	reconcile.FilesUnwritable:     {kind: spec.ProblemStorageFailing, subject: "config"},
	reconcile.StateFileUnwritable: {kind: spec.ProblemStorageFailing, subject: "server-state-file"},
	reconcile.FilesUnloadable:     {kind: spec.ProblemConfigUnloadable, subject: "haproxy"},
	reconcile.OldWorkerSilent:     {kind: spec.ProblemWorkerFrozen, subject: "haproxy"},
	reconcile.DescriptorsLow:      {kind: spec.ProblemDescriptorsLow, subject: "haproxy"},
	reconcile.LogFailing:          {kind: spec.ProblemLogFailing, subject: "access log"},
}

func repairRecords(repairs []reconcile.Repair) []spec.Record {
	records := make([]spec.Record, len(repairs))
	for i, r := range repairs {
		records[i] = spec.Record{
			Kind:    spec.KindRepaired,
			Service: r.Backend,
			ID:      idOf(r.Server),
			Cause:   "audit",
			Message: "was " + r.Before + "; now " + r.After,
		}
	}
	return records
}
