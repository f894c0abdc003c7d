package lb

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/statedir"
	"github.com/lbctl/lbctl/internal/wake"
)

// A disk keeps rows through a crash. The real one is a [statedir.DB].
type disk interface {
	Load(visit func(statedir.Row) error) error
	Commit([]statedir.Row) error
}

// writes maps a row's key on disk to the row, which is stored as JSON, or to nil to delete it.
type writes map[string]any

// Keys on disk are a table's name, a slash, and the row's primary key. These two are not tables.
const (
	revisionKey   = "revision/"
	historyPrefix = "history/"
)

// The journal copies the store to disk behind the changes, so the way from an
// event to traffic never waits for a disk. All that arrives during one commit
// shares the next.
type journal struct {
	disk disk
	wake chan struct{}

	mu      sync.Mutex
	pending writes
	// queued is the last revision in pending, and stored the last on disk.
	queued, stored Revision
	// failed is the last revision of a commit that failed, and err is why.
	failed  Revision
	err     error
	closed  bool
	changed wake.Signal
}

func newJournal(disk disk) *journal {
	return &journal{disk: disk, wake: make(chan struct{}, 1), pending: writes{}}
}

// add queues rows, with the revision that they complete, or 0.
func (j *journal) add(revision Revision, rows writes) {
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

// run commits what is queued until ctx ends. Before each commit it calls yield
// with the last revision queued, and afterwards it tells report how that went.
func (j *journal) run(ctx context.Context, yield func(Revision), report func(error)) {
	retry := newRetry(100*time.Millisecond, 5*time.Second)
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.wake:
		case <-again:
		}
		j.mu.Lock()
		queued := j.queued
		j.mu.Unlock()
		yield(queued)
		err := j.flush()
		report(err)
		if err != nil {
			retry.fail()
			again = time.After(time.Until(retry.at))
			wake.Pause(ctx, 50*time.Millisecond) // new changes get a new try, but no faster than this
		} else {
			retry.reset()
		}
	}
}

func (j *journal) flush() error {
	j.mu.Lock()
	batch, revision := j.pending, j.queued
	j.pending = writes{}
	j.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	rows := make([]statedir.Row, 0, len(batch))
	for key, value := range batch {
		row := statedir.Row{Key: key}
		if value != nil {
			row.Value = must(json.Marshal(value))
		}
		rows = append(rows, row)
	}
	err := j.disk.Commit(rows)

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

// close commits what is left.
func (j *journal) close() error {
	err := j.flush()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closed = true
	j.changed.Broadcast()
	return err
}

// wait returns nil once a revision is on disk.
func (j *journal) wait(ctx context.Context, revision Revision) error {
	for j.disk != nil {
		j.mu.Lock()
		stored := j.stored
		failed := j.failed
		err := j.err
		closed := j.closed
		changed := j.changed.Next()
		j.mu.Unlock()
		switch {
		case revision <= stored:
			return nil
		case revision <= failed && err != nil:
			return errorf(ErrStorage, "the change is in effect, but is not stored, and would be lost in a restart: %w", err)
		case closed:
			return ErrClosed
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// restore fills an empty store from the disk.
func (s *store) restore() error {
	tx := &txn{view: view{s.db.Txn(true)}}
	defer tx.Abort()
	var records []Record
	var rows []*endpoint
	err := s.journal.disk.Load(func(row statedir.Row) error {
		name, _, _ := strings.Cut(row.Key, "/")
		switch name {
		case string(endpoints): // after the holds
			rows = append(rows, new(endpoint))
			return json.Unmarshal(row.Value, rows[len(rows)-1])
		case string(definitions):
			s.totals.services++
			return definitions.restore(tx, row.Value)
		case string(claims):
			return claims.restore(tx, row.Value)
		case string(holds):
			return holds.restore(tx, row.Value)
		case string(certificates):
			return certificates.restore(tx, row.Value)
		case string(sources):
			return sources.restore(tx, row.Value)
		case string(fleets):
			return fleets.restore(tx, row.Value)
		case string(settings):
			return settings.restore(tx, row.Value)
		case strings.TrimSuffix(historyPrefix, "/"):
			records = append(records, Record{})
			return json.Unmarshal(row.Value, &records[len(records)-1])
		case strings.TrimSuffix(revisionKey, "/"):
			return json.Unmarshal(row.Value, &s.revision)
		default:
			return fmt.Errorf("the row %q is of no known table", row.Key)
		}
	})
	if err != nil {
		return err
	}
	for _, e := range rows {
		e.Hold = tx.holdOn(e)
		if !e.Removed {
			s.totals.endpoints++
		}
		endpoints.note(tx, e)
	}
	tx.Commit()
	s.journal.queued = s.revision
	s.journal.stored = s.revision
	s.history.restore(records)
	return nil
}
