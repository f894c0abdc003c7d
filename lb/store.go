package lb

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/journal"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/table"
	"github.com/lbctl/lbctl/internal/valid"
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
	// unseen holds the changes that the reconciler has yet to report on, and reported returns its latest reconcile.Report.
	unseen   []reconcile.Change
	reported func() reconcile.Report
}

// A view is a consistent snapshot of the store, or a transaction's own state.
type view struct{ table.View }

type totals struct{ services, endpoints int }

func newStore(journal *journal.Journal, history *history, secret []byte, reported func() reconcile.Report) *store {
	return &store{
		db:        openTables(),
		journal:   journal,
		history:   history,
		secret:    secret,
		snapshots: map[string]Revision{},
		reported:  reported,
		wake:      make(chan struct{}, 1),
		retimed:   make(chan struct{}, 1),
	}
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

// origin is who asked for a change, and why.
type origin struct {
	caller, cause string
}

// newOrigin takes a caller's own words.
func newOrigin(caller, cause string) origin {
	return origin{caller: valid.AsLabel(caller), cause: valid.AsLabel(cause)}
}

// A txn is one update in progress.
type txn struct {
	view
	*table.Txn
	origin
	now time.Time
	// next is the revision that the update has if it sets revised.
	next    Revision
	revised bool
	// timed is whether it has put an endpoint that has a timer.
	timed   bool
	touched reconcile.Change
	// asked holds the services whose endpoints the caller named, whether or not that changed them.
	asked   set.Set[string]
	totals  totals
	records []Record
	claims  int // made so far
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
	tx.revised = tx.revised || s.needsOwnRevision(tx, latest)
	if tx.revised {
		s.revision = tx.next
		tx.touched.Revision = uint64(tx.next)
		tx.touched.Made = tx.now
		for service := range tx.asked {
			tx.touched.Servers.Add(service)
		}
		s.unseen = append(s.unseen, tx.touched)
		s.start = cmp.Or(s.start, s.revision)
	}
	if tx.revised || len(tx.touched.Servers) > 0 {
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
	if !tx.revised {
		return s.repeated(tx, latest), tx.records, nil
	}
	if tx.touched.Owner != "" {
		s.snapshots[tx.touched.Owner] = s.revision
	}
	return s.revision, tx.records, nil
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

func (tx *txn) run(edit func(*txn) error) error {
	if err := edit(tx); err != nil {
		return err
	}
	return checkTotals(tx.totals.services, tx.totals.endpoints)
}

func (v view) settings() *setup { return settings.Get(v, "") }

// put replaces old, which may be nil, with e, and keeps e's derived fields true.
func (tx *txn) put(old, e *endpoint) {
	if old == nil {
		old = &endpoint{Removed: true}
	}
	if old.Removed && !e.Removed {
		tx.totals.endpoints++
		e.Server = tx.serverName(e)
	} else if e.Removed && !old.Removed {
		tx.totals.endpoints--
	}
	e.Hold = tx.holdOn(e)
	if e.Drain != nil && !e.Drain.Closed && (e.Stopped || e.Removed || e.Phase == PhaseUnready || !old.enabled()) {
		closed := *e.Drain
		closed.Closed = true
		e.Drain = &closed
	}
	if e.Generation != old.Generation || e.Target != old.Target {
		e.Claimed = tx.next
		e.Began = tx.now
		e.Health = unproven
	} else if !e.enabled() {
		e.Health = unproven
	}
	if e.Generation != old.Generation || e.Stopped != old.Stopped || !e.Stopped && (e.draining() != old.draining() || e.live() != old.live()) {
		e.Since = tx.now
		e.By = cmp.Or(tx.caller, e.By)
	}

	rejoins := e.Drain != nil && !e.Stopped && e.Hold == nil && e.Phase != PhaseDraining
	if e.draining() || !rejoins && !e.Removed {
		e.Due = time.Time{}
	} else if e.Due.IsZero() || e.Removed != old.Removed {
		e.Due = tx.now.Add(tx.service(e.Service).rejoinAfter())
	}
	endpoints.Put(tx, e)
	tx.timed = tx.timed || !e.Due.IsZero()
	tx.revised = true
	tx.touched.Servers.Add(e.Service)
}

// serverName is the endpoint's id, unless another owner's endpoint has that name.
func (tx *txn) serverName(e *endpoint) string {
	for other := range endpoints.All(tx, primary, e.Service, e.ID) {
		if other.Owner != e.Owner && other.Server == e.ID && (!other.Removed || other.draining()) {
			return e.ID + ownerSeparator + e.Owner
		}
	}
	return e.ID
}

func (tx *txn) record(r Record) {
	r.Time = tx.now
	r.Caller = tx.caller
	r.Cause = tx.cause
	tx.records = append(tx.records, r)
}

func (tx *txn) recordOn(e *endpoint, kind Kind, message string) {
	tx.record(Record{
		Kind:    kind,
		Service: e.Service,
		ID:      e.ID,
		Owner:   e.Owner,
		Message: message,
		quiet:   e.flapping(tx.now),
	})
}

func (tx *txn) recordDrained(e *endpoint, outcome drain.Outcome, detail string) {
	tx.recordOn(e, KindDrained, string(outcome)+detail)
	tx.records[len(tx.records)-1].class = string(outcome)
}
