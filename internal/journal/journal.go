// Package journal copies a store's rows to disk behind its changes, so that the
// way from an event to traffic never waits for a disk. All that arrives during
// one commit shares the next.
package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lbctl/lbctl/internal/statedir"
	"github.com/lbctl/lbctl/internal/wake"
)

const (
	// revisionKey is the row that holds the last revision on disk.
	revisionKey = "revision/"
	// verifyInterval is how soon a state that was lost is noticed, if nothing changes.
	verifyInterval = 2 * time.Second
	// slowCommit is how long a commit may take before the disk is said to hang.
	slowCommit = 12 * time.Second
	// A commit has all its rows in memory, three times over. So for a change to more than
	// manyRows, and to more than half of all, the state is written anew, chunkRows at a time.
	manyRows  = 5000
	chunkRows = 1000
)

var errHanging = errors.New("the disk does not finish writing the state file")

// ErrClosed is a wait for a revision that will never be stored.
var ErrClosed = errors.New("the journal is closed")

// CommitError is why a revision is not on disk yet. It is tried again.
type CommitError struct{ error }

func (e CommitError) Unwrap() error { return e.error }

// Disk keeps rows through a crash. The real one is a [statedir.Dir].
type Disk interface {
	Load(visit func(statedir.Row) error) error
	// Commit and Verify fail with [statedir.ErrLost] once what was stored is gone.
	Commit([]statedir.Row) error
	Verify() error
	// Rewrite stores all anew, or nothing. It takes the rows a few at a time.
	Rewrite(iter.Seq2[[]statedir.Row, error]) error
}

// Store is the one whose rows are copied.
type Store interface {
	// Dump returns all of its rows, and their revision.
	Dump() (uint64, iter.Seq2[string, any])
	// Rewritten tells it why they had to be written anew.
	Rewritten(cause error)
}

// Rows maps a key to its row, which is stored as JSON, or to nil to delete it.
type Rows map[string]any

// Journal is safe for concurrent use, once it has been loaded.
type Journal struct {
	disk  Disk
	store Store
	// hanging is set while a commit is taking longer than slowCommit.
	hanging atomic.Bool
	wake    chan struct{}

	mu      sync.Mutex
	pending Rows
	// outdated is whether pending has dropped rows, so that all must be written anew.
	outdated bool
	// size is the number of rows at the last load or rewrite.
	size int
	// queued is the last revision in pending, and stored the last on disk.
	queued, stored uint64
	// failed is the last revision of a commit that failed, and err is why.
	failed  uint64
	err     error
	closed  bool
	changed wake.Signal
}

// New returns a journal for a disk. With a nil disk it stores nothing, and nobody waits.
func New(disk Disk, store Store) *Journal {
	return &Journal{disk: disk, store: store, wake: make(chan struct{}, 1), pending: Rows{}}
}

// Load visits the stored rows, and returns their revision.
func (j *Journal) Load(visit func(key string, value []byte) error) (uint64, error) {
	if j.disk == nil {
		return 0, nil
	}
	err := j.disk.Load(func(row statedir.Row) error {
		if row.Key == revisionKey {
			return json.Unmarshal(row.Value, &j.stored)
		}
		j.size++
		return visit(row.Key, row.Value)
	})
	j.queued = j.stored
	return j.stored, err
}

// Add queues rows, with the revision that they complete, or 0.
func (j *Journal) Add(revision uint64, rows Rows) {
	if j.disk == nil || revision == 0 && len(rows) == 0 {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(rows) > max(manyRows, j.size/2) {
		j.outdated = true
	} else {
		maps.Copy(j.pending, rows)
	}
	if revision != 0 {
		j.queued = revision
		j.pending[revisionKey] = revision
	}
	wake.Nudge(j.wake)
}

// Run commits what is queued, and watches that the disk keeps it, until ctx ends. Before each
// commit it calls yield with the last revision queued. It tells report how each went, or that one hangs.
func (j *Journal) Run(ctx context.Context, yield func(revision uint64), report func(error)) {
	if j.disk == nil {
		return
	}
	attempts := wake.NewBackoff(100*time.Millisecond, 5*time.Second)
	next := time.NewTimer(verifyInterval)
	defer next.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.wake:
			yield(j.lastQueued())
		case <-next.C:
		}
		err := j.flushOrReport(report)
		report(err)
		if err == nil {
			attempts.Reset()
			next.Reset(verifyInterval)
			continue
		}
		attempts.Fail()
		next.Reset(time.Until(attempts.At))
		wake.Pause(ctx, 50*time.Millisecond) // new changes get a new try, but no faster than this
	}
}

// flushOrReport is flush, but tells report meanwhile if the disk hangs.
func (j *Journal) flushOrReport(report func(error)) error {
	reported := make(chan struct{})
	alarm := time.AfterFunc(slowCommit, func() {
		defer close(reported)
		j.hanging.Store(true)
		report(errHanging)
	})
	err := j.flush()
	if !alarm.Stop() {
		<-reported
		j.hanging.Store(false)
	}
	return err
}

func (j *Journal) lastQueued() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.queued
}

// flush commits what is pending. If that fails, it stays pending, under any later changes.
func (j *Journal) flush() error {
	if j.disk == nil {
		return nil
	}
	j.mu.Lock()
	batch, revision, outdated := j.pending, j.queued, j.outdated
	j.pending, j.outdated = Rows{}, false
	j.mu.Unlock()

	err := j.commit(batch, outdated)
	if errors.Is(err, statedir.ErrLost) {
		err = j.replaceLost(err)
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	j.err = err
	if err == nil {
		j.stored = revision
	} else {
		maps.Copy(batch, j.pending)
		j.pending = batch
		j.outdated = j.outdated || outdated
		j.failed = revision
	}
	j.changed.Broadcast()
	return err
}

func (j *Journal) commit(batch Rows, outdated bool) error {
	if len(batch) > 0 && !outdated {
		rows, err := encode(batch)
		if err != nil {
			return err
		}
		return j.disk.Commit(rows)
	}
	if err := j.disk.Verify(); err != nil || !outdated {
		return err
	}
	return j.rewrite()
}

// rewrite stores all of the store's rows. They include the batch at hand, and what is pending is no older.
func (j *Journal) rewrite() error {
	revision, all := j.store.Dump()
	size := 0
	err := j.disk.Rewrite(func(yield func([]statedir.Row, error) bool) {
		chunk := Rows{revisionKey: revision}
		for key, row := range all {
			chunk[key] = row
			if size++; len(chunk) < chunkRows {
				continue
			}
			if !yield(encode(chunk)) {
				return
			}
			clear(chunk)
		}
		yield(encode(chunk))
	})
	j.mu.Lock()
	defer j.mu.Unlock()
	j.size = size
	return err
}

// replaceLost stores all anew, once what was stored has been lost.
func (j *Journal) replaceLost(cause error) error {
	if err := j.rewrite(); err != nil {
		return fmt.Errorf("%w; %w", cause, err)
	}
	j.store.Rewritten(cause)
	return nil
}

func encode(batch Rows) ([]statedir.Row, error) {
	rows := make([]statedir.Row, 0, len(batch))
	for key, value := range batch {
		row := statedir.Row{Key: key}
		if value != nil {
			var err error
			if row.Value, err = json.Marshal(value); err != nil {
				return nil, fmt.Errorf("encode the row %q: %w", key, err)
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// Close commits what is left. Run must have returned.
func (j *Journal) Close() error {
	err := j.flush()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closed = true
	j.changed.Broadcast()
	return err
}

// Wait returns nil once a revision is on disk, and a [CommitError] if its commit has failed.
func (j *Journal) Wait(ctx context.Context, revision uint64) error {
	for j.disk != nil {
		changed, err := j.check(revision)
		if changed == nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			if j.hanging.Load() {
				return CommitError{errHanging}
			}
			return context.Cause(ctx)
		}
	}
	return nil
}

// check returns what has become of a revision or, if that is still open, a channel that says when to ask again.
func (j *Journal) check(revision uint64) (<-chan struct{}, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case revision <= j.stored:
		return nil, nil
	case revision <= j.failed && j.err != nil:
		return nil, CommitError{j.err}
	case j.closed:
		return nil, ErrClosed
	default:
		return j.changed.Next(), nil
	}
}
