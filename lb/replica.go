package lb

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/seam"
	"github.com/lbctl/lbctl/internal/valid"
)

type entry = seam.Entry[Event, Snapshot]

// A fleetRow is a Controller's place in its fleet.
type fleetRow struct {
	seam.Position
	Members []string `json:"members"`
	// Gap is why it lacks a change that the others have.
	Gap string `json:"gap,omitempty"`
	// Secret keys the sticky cookies, in place of the state folder's.
	Secret []byte `json:"secret,omitempty"`
}

func (v view) fleet() fleetRow {
	if row := fleets.Get(v, ""); row != nil {
		return *row
	}
	return fleetRow{}
}

// A replica implements [seam.Replica].
type replica struct{ c *Controller }

func (r replica) Position() seam.Position { return r.c.store.view().fleet().Position }

func (r replica) Revision() uint64 {
	_, revision := r.c.store.snapshot()
	return uint64(revision)
}

func (r replica) Whole() bool { return r.c.store.view().fleet().Gap == "" }

func (r replica) Members() []string { return slices.Clone(r.c.store.view().fleet().Members) }

func (r replica) SetProblem(kind, subject string, err error) {
	r.c.problems.set(ProblemKind(kind), subject, err)
}

func (r replica) Export() entry {
	v := r.c.store.view()
	return entry{
		Position: v.fleet().Position,
		Time:     time.Now(),
		State:    must(json.Marshal(v.share(r.c.store.secret))),
	} //nolint:gosec // members must share the secret
}

func (r replica) Check(e entry) error {
	var edit func(*txn) error
	switch {
	case e.Snapshot != nil:
		if err := r.c.Owner(e.Owner).checkSnapshot(*e.Snapshot); err != nil {
			return err
		}
		replace := r.c.replacement(e.Owner, *e.Snapshot, nil)
		edit = func(tx *txn) error {
			replace(tx)
			return nil
		}
	case e.Await == seam.Serving:
		_, err := r.c.Endpoints(e.Events[0].place())
		return err
	default:
		a, err := r.c.actorFor("", e.Events)
		if err != nil {
			return err
		}
		edit = func(tx *txn) error { return tx.applyAll(a, e.Events) }
	}
	_, _, err := r.c.store.rehearse(edit)
	return err
}

// A step is one entry on its way into the store.
type step struct {
	entry
	edit       func(*txn) error
	err        error
	rejections []rejection
	begun      []*endpoint // by a drain that is awaited
	obsolete   bool
}

func (r replica) Apply(entries []entry, late bool) ([]seam.Wait, error) {
	steps := make([]*step, len(entries))
	for i, e := range entries {
		steps[i] = r.prepare(e, late)
	}
	before := r.c.store.view()
	revision, err := r.c.store.update(origin{}, func(tx *txn) error {
		for _, s := range steps {
			tx.origin = (origin{caller: valid.AsLabel(s.Caller), cause: valid.AsLabel(s.Cause)})
			if s.err == nil {
				s.err = s.edit(tx)
			}
			tx.advance(s.entry, nil)
		}
		if late {
			tx.keepServing(before)
		}
		return nil
	})
	if errors.Is(err, ErrInvalid) && len(entries) > 1 { // with its own rows, this member is past a limit: take what fits
		first, err := r.Apply(entries[:1], late)
		if err != nil {
			return nil, err
		}
		rest, err := r.Apply(entries[1:], late)
		return append(first, rest...), err
	} else if errors.Is(err, ErrInvalid) {
		steps[0].err = err
		revision, err = r.c.store.update(origin{}, func(tx *txn) error {
			tx.advance(entries[0], steps[0].err)
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	waits := make([]seam.Wait, len(steps))
	for i, s := range steps {
		if s.Snapshot != nil && s.err == nil {
			s.err = r.c.problems.reject(s.Owner, "", s.rejections)
			if !late {
				r.c.rivalries.observe(s.Owner, *s.Snapshot)
			}
		}
		waits[i] = func(ctx context.Context, progress func(drain.Result)) (drain.Result, error) {
			return r.wait(ctx, s, revision, progress)
		}
	}
	return waits, nil
}

// prepare does what is slow, and so must come before the transaction.
func (r replica) prepare(e entry, late bool) *step {
	s := &step{entry: e, edit: func(*txn) error { return nil }}
	switch {
	case e.State != nil:
		s.edit, s.err = r.c.adoption(e.State, e.Mode)
	case e.Snapshot != nil:
		s.Snapshot.Caller = e.Caller
		s.Snapshot.Cause = e.Cause
		s.err = r.c.Owner(e.Owner).check()
		replace := r.c.replacement(e.Owner, *e.Snapshot, nil)
		s.edit = func(tx *txn) error {
			s.rejections = replace(tx)
			return nil
		}
	case e.Await != "" && len(e.Events) != 1:
		s.err = errorf(ErrInvalid, "an entry that is awaited needs one event")
	case e.Await != seam.Serving:
		var a actor
		before := r.c.store.view()
		a, s.err = r.c.actorFor("", e.Events)
		a.relayed = true
		s.edit = func(tx *txn) (failed error) {
			for _, ev := range e.Events {
				s.obsolete = late && before.obsolete(ev, e.Time)
				if s.obsolete {
					continue
				}
				// Each member has its own sources, and an endpoint that it does not have gets no traffic from it.
				if err := tx.apply(a, ev); !errors.Is(err, ErrNotFound) {
					failed = errors.Join(failed, err)
				}
			}
			if e.Await == seam.Drained {
				s.begun, _ = tx.find(e.Events[0].selector())
			}
			return failed
		}
	}
	return s
}

// obsolete reports whether something that is not in the log has overtaken an event that was sent at some time:
// rejoin_after, or the word of the endpoint's own source. The view is from before the entries that were missed.
func (v view) obsolete(ev Event, sent time.Time) bool {
	if ev.Type == Drain && time.Since(sent) > v.service(ev.Service).rejoinAfter() {
		return true
	}
	rows, _ := v.find(ev.selector())
	return slices.ContainsFunc(rows, func(e *endpoint) bool {
		overtaken := (ev.Type == Drain || ev.Type == Stop) && e.Began.After(sent) || ev.Type == Start && e.Phase.ending()
		return overtaken && sources.Get(v, e.Owner) != nil
	})
}

// advance moves past an entry. If that could not be taken, missed is why.
func (tx *txn) advance(e entry, missed error) {
	row := tx.fleet()
	if missed != nil {
		row.Gap = missed.Error()
	} else if e.State != nil && e.Mode == seam.Exactly {
		row.Gap = ""
	}
	row.Position = e.Position
	row.Members = slices.DeleteFunc(slices.Clone(row.Members), func(name string) bool { return name == e.Retire })
	if e.Retire != "" {
		tx.record(Record{Kind: KindRemoved, Message: "the member " + valid.AsLabel(e.Retire)})
	}
	if e.Join != "" && !slices.Contains(row.Members, e.Join) {
		row.Members = slices.Sorted(slices.Values(append(row.Members, e.Join)))
		tx.record(Record{Kind: KindAdded, Message: "the member " + valid.AsLabel(e.Join)})
	}
	fleets.Put(tx, &row)
}

// keepServing leaves in rotation what was in it before, and is to be still, though it
// owes their re-adds a reload. A member that has missed a rolling restart would
// otherwise begin every endpoint's new generation at once, and have none until they were checked.
func (tx *txn) keepServing(before view) {
	for service := range tx.touched.Servers {
		for _, now := range tx.present(service) {
			if old := endpoints.Get(before, service, now.ID, now.Owner); old != nil && old.live() && now.live() && old.Target == now.Target {
				e := *now
				e.Health = old.Health
				e.Generation = old.Generation
				e.Loaded = old.Generation - min(now.Generation-now.Loaded, old.Generation)
				endpoints.Put(tx, &e)
			}
		}
	}
}

func (r replica) wait(ctx context.Context, s *step, revision Revision, progress func(drain.Result)) (drain.Result, error) {
	if s.err != nil && !errors.Is(s.err, ErrRejected) {
		return drain.Result{}, s.err
	}
	if err := errors.Join(s.err, r.c.Confirm(ctx, revision)); err != nil || s.Await == "" {
		return drain.Result{}, err
	}
	ev := s.Events[0]
	if s.Await == seam.Drained && s.obsolete {
		return drain.Result{Outcome: drain.Superseded}, nil
	} else if s.Await == seam.Drained {
		return r.c.awaitDrains(ctx, s.begun, ev.Run, progress)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, ev.Timeout, fmt.Errorf("gave up after %s", ev.Timeout.Round(time.Millisecond)))
	defer cancel()
	if _, err := r.c.store.view().find(ev.place()); ev.ID != "" && errors.Is(err, ErrNotFound) { // it has not even just been removed
		return drain.Result{}, nil
	}
	return drain.Result{}, r.c.WaitServing(ctx, ev.place())
}
