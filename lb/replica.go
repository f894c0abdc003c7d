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
)

type entry = seam.Entry[Event, Snapshot]

// A fleetRow is a Controller's place in its fleet.
type fleetRow struct {
	seam.Position
	Members []string `json:"members"`
	// Secret keys the sticky cookies, in place of the state folder's.
	Secret []byte `json:"secret,omitempty"`
}

func (v view) fleet() fleetRow {
	if row := fleets.get(v, ""); row != nil {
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

func (r replica) Members() []string { return slices.Clone(r.c.store.view().fleet().Members) }

func (r replica) SetProblem(kind, subject string, err error) {
	r.c.problems.set(ProblemKind(kind), subject, err)
}

func (r replica) Export() entry {
	v := r.c.store.view()
	return entry{Position: v.fleet().Position, Time: time.Now(), State: must(json.Marshal(v.share(r.c.store.secret)))}
}

func (r replica) Check(e entry) error {
	var edit func(*txn) error
	switch {
	case e.Snapshot != nil:
		if err := errors.Join(r.c.Owner(e.Owner).check(), checkSize(e.Snapshot.Services)); err != nil {
			return err
		}
		replace := r.c.replacement(e.Owner, *e.Snapshot, nil)
		edit = func(tx *txn) error { replace(tx); return nil }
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
}

func (r replica) Apply(entries []entry, late bool) ([]seam.Wait, error) {
	steps := make([]*step, len(entries))
	for i, e := range entries {
		steps[i] = r.prepare(e, late)
	}
	apply := func(edits bool) (Revision, error) {
		before := r.c.store.view()
		return r.c.store.update(origin{}, func(tx *txn) error {
			for _, s := range steps {
				if tx.origin = (origin{caller: printable(s.Caller), cause: printable(s.Cause)}); edits && s.err == nil {
					s.err = s.edit(tx)
				}
				tx.advance(s.entry)
			}
			if late {
				tx.keepServing(before)
			}
			return nil
		})
	}
	revision, err := apply(true)
	if errors.Is(err, ErrInvalid) { // with its own rows, this member is past a limit; it must still follow the rest
		for _, s := range steps {
			s.err = err
		}
		revision, err = apply(false)
	}
	if err != nil {
		return nil, err
	}
	waits := make([]seam.Wait, len(steps))
	for i, s := range steps {
		if s.Snapshot != nil && s.err == nil {
			if s.err = r.c.problems.reject(s.Owner, "", s.rejections); !late {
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
		s.Snapshot.Caller, s.Snapshot.Cause, s.err = e.Caller, e.Cause, r.c.Owner(e.Owner).check()
		replace := r.c.replacement(e.Owner, *e.Snapshot, nil)
		s.edit = func(tx *txn) error { s.rejections = replace(tx); return nil }
	case e.Await != "" && len(e.Events) != 1:
		s.err = errorf(ErrInvalid, "an entry that is awaited needs one event")
	case e.Await != seam.Serving:
		var a actor
		a, s.err = r.c.actorFor("", e.Events)
		a.relayed = true
		s.edit = func(tx *txn) (failed error) {
			for _, ev := range e.Events {
				if late && tx.obsolete(ev, tx.now.Sub(e.Time)) {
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

// obsolete reports whether something that is not in the log will have overtaken
// an event of some age: rejoin_after, or the word of the endpoint's own source.
func (tx *txn) obsolete(ev Event, age time.Duration) bool {
	const fresh = 30 * time.Second
	rows, err := tx.find(ev.selector())
	switch {
	case err != nil:
		return false
	case ev.Type == Drain:
		return age > tx.service(rows[0].Service).rejoinAfter()
	case ev.Type == Stop || ev.Type == Start:
		return age > fresh && sources.get(tx.view, rows[0].Owner) != nil
	default:
		return false
	}
}

func (tx *txn) advance(e entry) {
	row := tx.fleet()
	row.Position, row.Members = e.Position, slices.DeleteFunc(slices.Clone(row.Members), func(name string) bool { return name == e.Retire })
	if e.Retire != "" {
		tx.record(Record{Kind: KindRemoved, Message: "the member " + printable(e.Retire)})
	}
	if e.Join != "" && !slices.Contains(row.Members, e.Join) {
		row.Members = slices.Sorted(slices.Values(append(row.Members, e.Join)))
		tx.record(Record{Kind: KindAdded, Message: "the member " + printable(e.Join)})
	}
	fleets.put(tx, &row)
}

// keepServing leaves in rotation what was in it before, and is to be still, though it
// owes their re-adds a reload. A member that has missed a rolling restart would
// otherwise begin every endpoint's new generation at once, and have none until they were checked.
func (tx *txn) keepServing(before view) {
	for service := range tx.touched.servers {
		for _, now := range tx.present(service) {
			if old := endpoints.get(before, service, now.ID, now.Owner); old != nil && old.live() && now.live() && old.Target == now.Target {
				e := *now
				e.Health, e.Generation, e.Loaded = old.Health, old.Generation, old.Generation-min(now.Generation-now.Loaded, old.Generation)
				endpoints.put(tx, &e)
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
	if s.Await == seam.Drained {
		return r.c.awaitDrains(ctx, s.begun, ev.Run, progress)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, ev.Timeout, fmt.Errorf("gave up after %s", ev.Timeout.Round(time.Millisecond)))
	defer cancel()
	if err := r.c.WaitServing(ctx, ev.place()); !errors.Is(err, ErrNotFound) {
		return drain.Result{}, err
	}
	return drain.Result{}, nil
}
