package store

import (
	"cmp"
	"context"
	"hash/maphash"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/journal"
	"github.com/lbctl/lbctl/internal/logqueue"
	"github.com/lbctl/lbctl/internal/meter"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/table"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb/spec"
)

// Options are what a store has of the world outside.
type Options struct {
	Host haproxy.Host
	// Disk may be nil, and then nothing is stored.
	Disk journal.Disk
	// Secret keys the sticky cookies.
	Secret []byte
	Log    *logqueue.Queue
	// Lookup resolves host names. Default: the system's resolver.
	Lookup address.Lookup
	// Boot tells this run of the machine from any other.
	Boot string
	// InMemory is whether HAProxy is a test's imitation, so that no login server is looked up and no port is tried.
	InMemory bool
	// Alive reports whether the reconcile loop is turning.
	Alive func() bool
}

// A Store holds what should be running. Each update is atomic, and leaves a
// change that tells the reconcile loop where to look. It is safe for concurrent use.
type Store struct {
	Options

	meter     *meter.Meter
	history   *History
	problems  *Problems
	db        *table.DB
	journal   *journal.Journal
	progress  progress
	rivalries rivalries
	hurry     hurry
	// fleet is nil unless the store follows a fleet's log.
	fleet atomic.Pointer[replica.Fleet]
	// configuring keeps a change of config apart from a reload of its certificate files, and configs counts those changes.
	configuring sync.Mutex
	configs     atomic.Uint64

	// wake has a value while there are changes to take.
	wake chan struct{}
	// retimed has a value when a timer may have been set.
	retimed chan struct{}

	mu       sync.Mutex // orders updates, and guards what follows
	revision spec.Revision
	// start is the revision of this process's first change, which is live once HAProxy has all that was stored.
	start   spec.Revision
	totals  totals
	changes []reconcile.Change
	closed  bool
	// snapshots has the revision of each owner's last snapshot that changed anything.
	snapshots map[string]spec.Revision
	// unseen holds the changes that the reconcile loop has yet to report on.
	unseen []reconcile.Change
}

// A View is a consistent snapshot of the store, or a transaction's own state.
type View struct{ table.View }

type totals struct{ services, endpoints int }

// New returns an empty store. [Store.Open] fills it from the disk.
func New(options Options) *Store {
	s := &Store{
		Options:   options,
		meter:     meter.New(options.Host),
		db:        openTables(),
		rivalries: rivalries{seed: maphash.MakeSeed(), owners: map[string]*rivalry{}},
		snapshots: map[string]spec.Revision{},
		wake:      make(chan struct{}, 1),
		retimed:   make(chan struct{}, 1),
	}
	if s.Lookup == nil {
		s.Lookup = net.DefaultResolver.LookupNetIP
	}
	s.journal = journal.New(options.Disk, s)
	s.history = &History{logger: options.Log, journal: s.journal, stats: newStats()}
	s.problems = newProblems(s.history)
	return s
}

// Run does the store's own work until ctx ends: it writes to the disk, runs the
// endpoints' timers, and follows the traffic, host names, certificate files and certificates' dates.
func (s *Store) Run(ctx context.Context) {
	started := time.Now()
	var group sync.WaitGroup
	group.Go(func() { s.keepJournal(ctx) })
	group.Go(func() { s.runTimers(ctx) })
	group.Go(func() { s.followTraffic(ctx) })
	group.Go(func() { s.followNames(ctx) })
	group.Go(func() { s.followCertificateFiles(ctx) })
	group.Go(func() { s.followCertificateDates(ctx, started) })
	group.Wait()
}

// Seal refuses all further changes.
func (s *Store) Seal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

// Close seals the store, writes what is left to the disk, and ends every wait. The cause may be nil.
func (s *Store) Close(cause error) error {
	s.Seal()
	if cause != nil {
		s.progress.end(fault.Errorf(spec.ErrClosed, "%w", cause))
	} else {
		s.progress.end(spec.ErrClosed)
	}
	s.history.close()
	return s.journal.Close()
}

// View returns the present state, and never waits.
func (s *Store) View() View { return View{s.db.View()} }

// ViewAndRevision returns a view, and its revision.
func (s *Store) ViewAndRevision() (View, spec.Revision) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.View(), s.revision
}

// take returns the changes since the last call, and a view that has just those.
func (s *Store) take() (View, []reconcile.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.wake:
	default:
	}
	changes := s.changes
	s.changes = nil
	return s.View(), changes
}

// update runs edit, and keeps all that it did or, if it fails, nothing.
// It returns a revision that is live only once HAProxy has what was asked for. That
// is a new one only if something changed, or if the last one would give a wrong answer.
func (s *Store) update(by origin, edit func(*txn) error) (spec.Revision, error) {
	revision, tx, err := s.commit(by, edit)
	if err != nil {
		return 0, err
	}
	s.history.log(tx.records)
	return revision, nil
}

// note is update for an edit that is no caller's, and cannot fail. Once the store has closed, it does nothing.
func (s *Store) note(cause string, edit func(*txn)) {
	_, _ = s.update(origin{cause: cause}, func(tx *txn) error {
		edit(tx)
		return nil
	})
}

func (s *Store) commit(by origin, edit func(*txn) error) (spec.Revision, *txn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, nil, spec.ErrClosed
	}
	tx := s.begin(s.db, by)
	defer tx.Abort()
	if err := tx.run(edit); err != nil {
		return 0, nil, err
	}
	tx.Commit()
	s.totals = tx.totals

	latest := s.progress.latest()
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

	for i := range tx.records.list {
		tx.records.list[i].Revision = spec.Revision(tx.touched.Revision)
	}
	s.history.stats.countDrains(tx.endedDrains)
	s.history.append(tx.records, spec.Revision(tx.touched.Revision), tx.Changed)
	if !revised {
		return s.repeated(tx, latest), tx, nil
	}
	return s.revision, tx, nil
}

// revise gives a transaction the next revision.
func (s *Store) revise(tx *txn) {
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

// A rehearsal has a copy of the store as it was and as an edit left it, and what the edit touched.
type rehearsal struct {
	before, after View
	touched       reconcile.Change
}

// rehearse runs edit on a copy of the store.
func (s *Store) rehearse(edit func(*txn) error) (rehearsal, error) {
	s.mu.Lock()
	before, db := s.View(), s.db.Copy()
	tx := s.begin(db, origin{})
	s.mu.Unlock()
	err := tx.run(edit)
	tx.Commit()
	return rehearsal{before: before, after: View{db.View()}, touched: tx.touched}, err
}

func (s *Store) begin(db *table.DB, by origin) *txn {
	tx := db.Begin()
	return &txn{View: View{tx.Reader()}, Txn: tx, origin: by, now: time.Now(), next: s.revision + 1, totals: s.totals}
}

// Revision returns the revision of the last change.
func (s *Store) Revision() spec.Revision {
	_, revision := s.ViewAndRevision()
	return revision
}

// History returns the records of what has happened.
func (s *Store) History() *History { return s.history }

// Problems returns the problems that are raised, and do not follow from the rows.
func (s *Store) Problems() *Problems { return s.problems }

// Meter returns the one that has HAProxy's traffic.
func (s *Store) Meter() *meter.Meter { return s.meter }
