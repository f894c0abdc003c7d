package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/lb/spec"
)

// An acceptance says what HAProxy has made of a value, which it may turn out to refuse, and keeps the way back.
type acceptance[T any] struct {
	// Accepted is whether HAProxy has accepted the value in force. Until it has, Good is the last that it did.
	Accepted bool `json:"proven,omitempty"`
	Good     *T   `json:"good,omitempty"`
	// Refused is what was asked for and refused, and Reason is why.
	Refused *T     `json:"refused,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

// next returns the acceptance of a value that replaces present, whose acceptance is t.
func (t acceptance[T]) next(present T) acceptance[T] {
	if t.Accepted {
		return acceptance[T]{Good: &present}
	}
	return acceptance[T]{Good: t.Good}
}

func (t acceptance[T]) stage() reconcile.Acceptance {
	switch {
	case t.Accepted:
		return reconcile.Passed
	case t.Good != nil:
		return reconcile.Revised
	default:
		return reconcile.Untried
	}
}

// accept notes that HAProxy runs a value: the one in force or, if that has changed again, the one before it.
func (t *acceptance[T]) accept(running T, inForce bool) {
	t.Accepted = inForce
	t.Good = nil
	if !inForce {
		t.Good = &running
	}
}

// markAccepted notes that HAProxy runs the frame, and the given services, as a view has them.
func (tx *txn) markAccepted(seen View, services []string) {
	for _, name := range services {
		running := seen.Definition(name)
		if running == nil || running.Accepted || seen.stranded(running) {
			continue
		}
		if row := definitions.Get(tx, name, running.Owner); row != nil && !row.Void {
			d := *row
			d.accept(running.Service, row == running)
			definitions.Put(tx, &d)
		}
	}
	if running := seen.Setup(); !running.Accepted {
		s := *tx.Setup()
		s.accept(running.frame(), sameJSON(s.frame(), running.frame()))
		settings.Put(tx, &s)
	}
}

// refuseServices takes HAProxy's words on the services of a view, but for those that have changed since.
func (tx *txn) refuseServices(seen View, words map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(words)) {
		if d := tx.Definition(name); d != nil && sameJSON(d.Enforced(), seen.Service(name)) {
			tx.refuse(d, "HAProxy refused it: "+words[name])
		}
	}
}

// refuse puts a definition's last good version back in force. With none, the
// service is not served at all: what was refused may have been its access rules.
func (tx *txn) refuse(old *Definition, reason string) {
	d := *old
	d.acceptance = acceptance[spec.Service]{Refused: cmp.Or(old.Refused, &old.Service), Reason: cmp.Or(old.Reason, reason)}
	d.Void = old.Good == nil
	if !d.Void {
		d.Service = *old.Good
		d.Accepted = true
	}
	tx.putDefinition(old, &d)
	tx.record(spec.Record{Kind: spec.KindRejected, Service: d.Service.Name, Owner: d.Owner, Message: reason})
}

// reinstate tries a refused definition again, unless it has changed since.
func (tx *txn) reinstate(old *Definition) {
	if definitions.Get(tx, old.Service.Name, old.Owner) != old {
		return
	}
	d := *old
	d.Service = *old.Refused
	d.Void = false
	d.acceptance = old.next(old.Service)
	tx.putDefinition(old, &d)
	tx.record(spec.Record{Kind: spec.KindDefined, Service: d.Service.Name, Owner: d.Owner})
}

// refuseFrame puts back the last good frame in place of one that was tried, unless that has changed since.
func (tx *txn) refuseFrame(tried *Setup, cause error) {
	s := *tx.Setup()
	refused := s.frame()
	if !sameJSON(refused, tried.frame()) {
		return
	}
	s.setFrame(*tried.Good)
	s.acceptance = acceptance[frame]{Accepted: true, Refused: &refused, Reason: cause.Error()}
	tx.putSetup(&s)
	tx.record(spec.Record{Kind: spec.KindRejected, Owner: ConfigOwner, Message: cause.Error()})
}

// reinstateFrame tries a refused frame again, unless the settings have changed since.
func (tx *txn) reinstateFrame(old *Setup) {
	if tx.Setup() != old {
		return
	}
	tx.putSetup(old.revisedTo(*old.Refused))
}
