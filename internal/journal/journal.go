// Package journal copies a store's rows to disk behind its changes, so that the
// way from an event to traffic never waits for a disk. All that arrives during
// one commit shares the next.
package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/retry"
	"github.com/lbctl/lbctl/internal/statedir"
	"github.com/lbctl/lbctl/internal/wake"
)

// revisionKey is the row that holds the last revision on disk.
const revisionKey = "revision/"

// ErrClosed is a wait for a revision that will never be stored.
var ErrClosed = errors.New("the journal is closed")

// CommitError is why a revision is not on disk yet. It is tried again.
type CommitError struct{ error }

func (e CommitError) Unwrap() error { return e.error }

// Disk keeps rows through a crash. The real one is a [statedir.DB].
type Disk interface {
	Load(visit func(statedir.Row) error) error
	Commit([]statedir.Row) error
}

// Rows maps a key to its row, which is stored as JSON, or to nil to delete it.
type Rows map[string]any

// Journal is safe for concurrent use, once it has been loaded.
type Journal struct {
	disk Disk
	wake chan struct{}

	mu      sync.Mutex
	pending Rows
	// queued is the last revision in pending, and stored the last on disk.
	queued, stored uint64
	// failed is the last revision of a commit that failed, and err is why.
	failed  uint64
	err     error
	closed  bool
	changed wake.Signal
}

// New returns a journal for a disk. With a nil disk it stores nothing, and nobody waits.
func New(disk Disk) *Journal {
	return &Journal{disk: disk, wake: make(chan struct{}, 1), pending: Rows{}}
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
	maps.Copy(j.pending, rows)
	if revision != 0 {
		j.queued = revision
		j.pending[revisionKey] = revision
	}
	wake.Nudge(j.wake)
}

// Run commits what is queued until ctx ends. Before each commit it calls yield
// with the last revision queued, and afterwards it tells report how that went.
func (j *Journal) Run(ctx context.Context, yield func(revision uint64), report func(error)) {
	attempts := retry.New(100*time.Millisecond, 5*time.Second)
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.wake:
		case <-again:
		}
		yield(j.lastQueued())
		err := j.flush()
		report(err)
		if err == nil {
			attempts.Reset()
			continue
		}
		attempts.Fail()
		again = time.After(time.Until(attempts.At))
		wake.Pause(ctx, 50*time.Millisecond) // new changes get a new try, but no faster than this
	}
}

func (j *Journal) lastQueued() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.queued
}

// flush commits what is pending. If that fails, it stays pending, under any later changes.
func (j *Journal) flush() error {
	j.mu.Lock()
	batch, revision := j.pending, j.queued
	j.pending = Rows{}
	j.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}

	err := j.commit(batch)

	j.mu.Lock()
	defer j.mu.Unlock()
	j.err = err
	if err == nil {
		j.stored = revision
	} else {
		maps.Copy(batch, j.pending)
		j.pending = batch
		j.failed = revision
	}
	j.changed.Broadcast()
	return err
}

func (j *Journal) commit(batch Rows) error {
	rows := make([]statedir.Row, 0, len(batch))
	for key, value := range batch {
		row := statedir.Row{Key: key}
		if value != nil {
			var err error
			if row.Value, err = json.Marshal(value); err != nil {
				return fmt.Errorf("encode the row %q: %w", key, err)
			}
		}
		rows = append(rows, row)
	}
	return j.disk.Commit(rows)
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
