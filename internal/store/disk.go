package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/journal"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/lb/spec"
)

// historyPrefix begins the keys of the records, which are on disk beside the tables' rows.
const historyPrefix = "history/"

// Open fills an empty store from the disk.
func (s *Store) Open() error {
	tx := s.begin(s.db, origin{})
	defer tx.Abort()
	var records []spec.Record
	revision, err := s.journal.Load(func(key string, value []byte) error {
		if !strings.HasPrefix(key, historyPrefix) {
			return tx.Restore(key, value)
		}
		records = append(records, spec.Record{})
		return json.Unmarshal(value, &records[len(records)-1])
	})
	if err != nil {
		return err
	}

	// The totals and the holds on each endpoint are not stored, since they follow from the rest.
	s.totals.services = len(definitions.List(tx, primary))
	for _, e := range endpoints.List(tx, primary) {
		e.Hold = tx.holdOn(e) // in place: nobody has seen the row yet, and no index has this field
		if e.Health == Passing {
			e.Health = Unconfirmed
		}
		if !e.Removed {
			s.totals.endpoints++
		}
	}
	tx.Commit()
	s.revision = spec.Revision(revision)
	s.history.restore(records)
	return nil
}

// awaitStored returns nil once a revision is on disk.
func (s *Store) awaitStored(ctx context.Context, revision spec.Revision) error {
	err := s.journal.Wait(ctx, uint64(revision))
	switch {
	case errors.As(err, new(journal.CommitError)):
		return fault.Errorf(spec.ErrStorage,
			"the change is in effect, but is not stored, and would be lost in a restart: %w", err)
	case errors.Is(err, journal.ErrClosed):
		return spec.ErrClosed
	default:
		return err
	}
}

func historyKey(r spec.Record) string {
	return fmt.Sprintf("%s%04d", historyPrefix, r.Sequence%historySize)
}

// Dump implements [journal.Store].
func (s *Store) Dump() (uint64, iter.Seq2[string, any]) {
	v, revision := s.ViewAndRevision()
	records := s.history.Records()
	return uint64(revision), func(yield func(string, any) bool) {
		for path, row := range s.db.Dump(v.View) {
			if !yield(path, row) {
				return
			}
		}
		for _, r := range records {
			if !yield(historyKey(r), r) {
				return
			}
		}
	}
}

// Rewritten implements [journal.Store].
func (s *Store) Rewritten(cause error) {
	s.history.Add(spec.Record{Kind: spec.KindProblem, Message: fmt.Sprintf("%v, and has been written anew from memory", cause)})
}

// keepJournal stores changes until ctx ends. It lets each go out to HAProxy
// first, since the two would compete for the cores, but does not wait out a reload.
func (s *Store) keepJournal(ctx context.Context) {
	awaitLoop := func(ctx context.Context, revision uint64) {
		_ = s.progress.await(ctx, func(r reconcile.Report) (bool, error) { return r.Seen >= revision, nil })
	}
	yield := func(revision uint64) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		awaitLoop(ctx, revision)
	}
	awaitLoop(ctx, 1) // the first state can be large
	s.journal.Run(ctx, yield, func(err error) { s.problems.Set(spec.ProblemStorageFailing, "state", err) })
}
