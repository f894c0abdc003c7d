package lb

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/journal"
	"github.com/lbctl/lbctl/internal/logqueue"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/table"
	"github.com/lbctl/lbctl/internal/wake"
)

// The store holds what should be running. Each update is atomic, and leaves a
// change that tells the reconciler where to look.
type store struct {
	db      *table.DB
	journal *journal.Journal
	history *history
	// secret keys the sticky cookies.
	secret []byte
	// wake has a value while there are changes to take.
	wake chan struct{}
	// retimed has a value when a timer may have been set.
	retimed chan struct{}

	mu       sync.Mutex // orders updates, and guards what follows
	revision Revision
	// start is the revision of this process's first change, which is live once HAProxy has all that was stored.
	start   Revision
	totals  totals
	changes []reconcile.Change
	closed  bool
	// snapshots has the revision of each owner's last snapshot that changed anything.
	snapshots map[string]Revision
	// unseen holds the changes that the reconciler has yet to report on, and reported returns its latest report.
	unseen   []reconcile.Change
	reported func() reconcile.Report
}

// A view is a consistent snapshot of the store, or a transaction's own state.
type view struct{ table.View }

type totals struct{ services, endpoints int }

func newStore(disk journal.Disk, log *logqueue.Queue, secret []byte, reported func() reconcile.Report) *store {
	s := &store{
		db:        openTables(),
		secret:    secret,
		snapshots: map[string]Revision{},
		reported:  reported,
		wake:      make(chan struct{}, 1),
		retimed:   make(chan struct{}, 1),
	}
	s.journal = journal.New(disk, s)
	s.history = &history{logger: log, journal: s.journal, stats: newStats()}
	return s
}

func (s *store) view() view { return view{s.db.View()} }

// snapshot returns a view, and its revision.
func (s *store) snapshot() (view, Revision) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view(), s.revision
}

// take returns the changes since the last call, and a view that has just those.
func (s *store) take() (view, []reconcile.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.wake:
	default:
	}
	changes := s.changes
	s.changes = nil
	return s.view(), changes
}

func (s *store) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

// update runs edit, and keeps all that it did or, if it fails, nothing.
// It returns a revision that is live only once HAProxy has what was asked for. That
// is a new one only if something changed, or if the last one would give a wrong answer.
func (s *store) update(by origin, edit func(*txn) error) (Revision, error) {
	revision, records, err := s.commit(by, edit)
	s.history.log(records)
	return revision, err
}

// note is update for an edit that is no caller's, and cannot fail. Once the store has closed, it does nothing.
func (s *store) note(cause string, edit func(*txn)) {
	_, _ = s.update(origin{cause: cause}, func(tx *txn) error {
		edit(tx)
		return nil
	})
}

func (s *store) commit(by origin, edit func(*txn) error) (Revision, []Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, nil, ErrClosed
	}
	tx := s.begin(s.db, by)
	defer tx.Abort()
	if err := tx.run(edit); err != nil {
		return 0, nil, err
	}
	tx.Commit()
	s.totals = tx.totals

	latest := s.reported()
	s.unseen = slices.DeleteFunc(s.unseen, func(c reconcile.Change) bool { return c.Revision <= latest.Seen })
	revised := tx.revised || s.needsOwnRevision(tx, latest)
	if revised {
		s.revise(tx)
	}
	if revised || len(tx.touched.Servers) > 0 {
		s.changes = append(s.changes, tx.touched)
		wake.Nudge(s.wake)
	}
	if tx.timed {
		wake.Nudge(s.retimed)
	}

	for i := range tx.records {
		tx.records[i].Revision = Revision(tx.touched.Revision)
	}
	s.history.append(tx.records, Revision(tx.touched.Revision), tx.Changed)
	if !revised {
		return s.repeated(tx, latest), tx.records, nil
	}
	return s.revision, tx.records, nil
}

// revise gives a transaction the next revision.
func (s *store) revise(tx *txn) {
	s.revision = tx.next
	s.start = cmp.Or(s.start, s.revision)
	tx.touched.Revision = uint64(s.revision)
	tx.touched.Made = tx.now
	tx.touched.Servers.AddAll(tx.asked)
	s.unseen = append(s.unseen, tx.touched)
	if owner := tx.touched.Owner; owner != "" {
		s.snapshots[owner] = s.revision
	}
}

// rehearse runs edit on a copy of the store, and returns that as it was and as it would be.
func (s *store) rehearse(edit func(*txn) error) (before, after view, err error) {
	s.mu.Lock()
	before = s.view()
	tx := s.begin(s.db.Copy(), origin{})
	s.mu.Unlock()
	return before, tx.view, tx.run(edit)
}

func (s *store) begin(db *table.DB, by origin) *txn {
	tx := db.Begin()
	return &txn{view: view{tx.Reader()}, Txn: tx, origin: by, now: time.Now(), next: s.revision + 1, totals: s.totals}
}
