package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

// CheckEntry returns the error that an entry would meet here, and changes nothing.
func (s *Store) CheckEntry(ctx context.Context, e replica.Entry) error {
	var edit func(*txn) error
	switch {
	case !e.ACME.IsZero(), e.Trial != nil, e.Releases != nil:
		return nil
	case e.Backup != nil:
		st := s.prepare(ctx, e, false)
		if st.err != nil {
			return st.err
		}
		edit = st.edit
	case e.Snapshot != nil:
		loaded, err := s.loadEntrySnapshot(ctx, e)
		if err != nil {
			return err
		}
		edit = func(tx *txn) error {
			tx.replaceSnapshot(e.Owner, loaded, nil)
			return nil
		}
	case e.Await == replica.Serving:
		_, err := s.View().Pick(placeOf(e.Events[0]))
		return err
	default:
		batch, err := s.LoadEvents(ctx, "", e.Events)
		if err != nil {
			return err
		}
		edit = func(tx *txn) error { return tx.applyAll(batch.actor, e.Events) }
	}
	_, err := s.rehearse(edit)
	return err
}

// A step is one entry on its way into the store.
type step struct {
	replica.Entry
	edit func(*txn) error
	err  error
	// rejections has the rejections of each owner whose rows it replaces.
	rejections map[string][]rejection
	// begun has the endpoints of a drain that is awaited, and obsolete is whether that came too late.
	begun    []*Endpoint
	obsolete bool
}

// ApplyEntries applies entries as one change, and returns a Wait for each.
// With late set, they are what this member has missed, and some may be long out of date.
func (s *Store) ApplyEntries(ctx context.Context, entries []replica.Entry, late bool) ([]replica.Wait, error) {
	steps := make([]*step, len(entries))
	for i, e := range entries {
		steps[i] = s.prepare(ctx, e, late)
		if err := cmp.Or(checkKeywords(e), steps[i].err); errors.Is(err, valid.ErrUnknownKey) {
			return nil, fmt.Errorf("entry %d of the log has more than this lbctl reads: upgrade lbctl: %w", e.Sequence, err)
		}
	}
	if ctx.Err() != nil { // which is no fault of the entries, so they must not be passed over
		return nil, context.Cause(ctx)
	}

	revision, err := s.commitSteps(steps, late)
	pastLimit := errors.Is(err, spec.ErrInvalid) // with this member's own rows added
	if pastLimit && len(entries) > 1 {
		return s.applyWhatFits(ctx, entries, late)
	}
	if pastLimit {
		steps[0].err = err
		revision, err = s.update(origin{}, func(tx *txn) error {
			tx.advance(entries[0], steps[0].err)
			return nil
		})
	}
	if err != nil {
		return nil, err
	}

	waits := make([]replica.Wait, len(steps))
	for i, st := range steps {
		if st.Snapshot != nil && st.err == nil && !late {
			s.rivalries.observe(st.Owner, *st.Snapshot)
		}
		if st.err == nil && st.Await != replica.Serving {
			st.err = errors.Join(s.problems.rejectAll(st.rejections), s.View().checkSlots(st.Events))
		}
		waits[i] = func(ctx context.Context, progress func(drain.Result)) (drain.Result, error) {
			return s.wait(ctx, st, revision, progress)
		}
	}
	return waits, nil
}

// checkKeywords refuses an entry that asks for something of a kind that this lbctl does not have.
func checkKeywords(e replica.Entry) error {
	errs := []error{valid.OneOf(e.Mode, replica.Override, replica.Fill), valid.OneOf(e.Await, replica.Drained, replica.Serving)}
	for _, ev := range e.Events {
		errs = append(errs, validate.EventType(ev.Type))
	}
	if e.Trial != nil {
		errs = append(errs, checkAction(e.Trial.Action))
	}
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("%w: %w", valid.ErrUnknownKey, err)
	}
	return nil
}

// applyWhatFits applies the first entry by itself, and then the rest.
func (s *Store) applyWhatFits(ctx context.Context, entries []replica.Entry, late bool) ([]replica.Wait, error) {
	first, err := s.ApplyEntries(ctx, entries[:1], late)
	if err != nil {
		return nil, err
	}
	rest, err := s.ApplyEntries(ctx, entries[1:], late)
	return append(first, rest...), err
}

// commitSteps takes the steps in one transaction. It moves past each, also one that fails.
func (s *Store) commitSteps(steps []*step, late bool) (spec.Revision, error) {
	before := s.View()
	return s.update(origin{}, func(tx *txn) error {
		for _, st := range steps {
			tx.origin = newOrigin(st.Caller, st.Cause)
			if st.err == nil {
				st.err = st.edit(tx)
			}
			tx.advance(st.Entry, nil)
		}
		if late {
			tx.keepServing(before)
		}
		return nil
	})
}

// prepare does what is slow, and so must come before the transaction.
func (s *Store) prepare(ctx context.Context, e replica.Entry, late bool) *step {
	st := &step{Entry: e, edit: func(*txn) error { return nil }}
	switch {
	case e.State != nil:
		loaded, err := s.loadShared(ctx, e.State)
		st.err = err
		st.edit = func(tx *txn) error {
			tx.adopt(loaded, e.Mode)
			return nil
		}
	case e.Backup != nil:
		loaded, err := s.loadShared(ctx, e.Backup)
		st.err = err
		st.edit = func(tx *txn) error {
			st.rejections = tx.restore(loaded)
			return nil
		}
	case e.Snapshot != nil:
		st.Snapshot.Caller = e.Caller
		st.Snapshot.Cause = e.Cause
		loaded, err := s.loadEntrySnapshot(ctx, e)
		st.err = err
		st.edit = func(tx *txn) error {
			st.rejections = map[string][]rejection{e.Owner: tx.replaceSnapshot(e.Owner, loaded, nil)}
			return nil
		}
	case !e.ACME.IsZero():
		st.edit = func(tx *txn) error {
			tx.applyACME(e.ACME)
			return nil
		}
	case e.Trial != nil:
		st.edit = func(tx *txn) error { return tx.stepTrial(*e.Trial) }
	case e.Releases != nil:
		st.edit = func(tx *txn) error {
			tx.putReleases(*e.Releases)
			return nil
		}
	case e.Await != "" && len(e.Events) != 1:
		st.err = fault.Errorf(spec.ErrInvalid, "an entry that is awaited needs one event")
	case e.Await != replica.Serving:
		before := s.View()
		batch, err := s.LoadEvents(ctx, "", e.Events)
		batch.actor.relayed = true
		st.err = err
		st.edit = func(tx *txn) error { return st.applyEvents(tx, batch.actor, before, late) }
	}
	return st
}

func (s *Store) loadEntrySnapshot(ctx context.Context, e replica.Entry) (LoadedSnapshot, error) {
	if err := s.CheckOwner(e.Owner); err != nil {
		return LoadedSnapshot{}, err
	}
	return s.LoadSnapshot(ctx, e.Owner, *e.Snapshot)
}

// applyEvents applies a step's events, each by itself. For a late step, the view is from before the missed entries.
func (st *step) applyEvents(tx *txn, a actor, before View, late bool) error {
	var failed error
	for _, ev := range st.Events {
		st.obsolete = late && before.isObsolete(ev, st.Time)
		if st.obsolete {
			continue
		}
		// Each member has its own sources, and an endpoint that it does not have gets no traffic from it.
		if err := tx.apply(a, ev); !errors.Is(err, spec.ErrNotFound) {
			failed = errors.Join(failed, err)
		}
	}
	if st.Await == replica.Drained {
		st.begun, _ = tx.Find(st.Events[0].Selector())
	}
	return failed
}

// wait returns once a step has had its effect on this member's HAProxy.
func (s *Store) wait(ctx context.Context, st *step, revision spec.Revision, progress func(drain.Result)) (drain.Result, error) {
	if st.err != nil && !errors.Is(st.err, spec.ErrRejected) {
		return drain.Result{}, st.err
	}
	err := errors.Join(st.err, s.Confirm(ctx, revision))
	switch {
	case err == nil && st.Trial != nil && st.Trial.Action == replica.ShareTrial && st.Trial.Percent < replica.Whole:
		return drain.Result{}, s.watchTrial(ctx, *st.Trial)
	case err != nil || st.Await != replica.Drained:
		return drain.Result{}, err
	case st.obsolete:
		return drain.Result{Outcome: drain.Superseded}, nil
	default:
		return s.awaitDrains(ctx, st.begun, st.Events[0].Run, progress)
	}
}
