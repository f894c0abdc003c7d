package lb

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	clone "github.com/huandu/go-clone/generic"

	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/internal/wake"
)

const defaultEmptyGrace = 30 * time.Second

// A feed is a running Source, and what is remembered of its reports.
type feed struct {
	store  *store.Store
	name   string
	source Source
	// stop is nil until it is started, and done closes when it has ended.
	stop context.CancelFunc
	done chan struct{}
	// static is whether a person writes its addresses.
	static bool
	// graceMoved has a value when the end of the grace has changed, and unheardGrew when there are more rows to watch.
	graceMoved, unheardGrew chan struct{}

	// turn is held by the one report that is being loaded and stored, so that a grace cannot end in the middle of it.
	// Nothing but the source's own reports waits for it.
	turn chan struct{}

	mu     sync.Mutex
	status SourceStatus
	// afterOutage is set from an outage, or the start, until the next report.
	afterOutage bool
	// judgedBy has the settings that its last whole report was validated against.
	judgedBy *store.Setup
	// keptRows holds the rows from before an outage that it has not reported since. They stay
	// while its reports are incomplete, and until status.GraceUntil. last is its last report meanwhile.
	keptRows set.Set[store.RowName]
	last     Snapshot
	// unheard holds the rows of which it could not tell if they went. See source_witness.go.
	unheard set.Set[store.RowName]
}

func newFeed(s *store.Store, name string, source Source) *feed {
	static, says := source.(interface{ Static() bool })
	return &feed{
		static:      says && static.Static(),
		unheardGrew: make(chan struct{}, 1),
		store:       s,
		name:        name,
		source:      source,
		done:        make(chan struct{}),
		turn:        make(chan struct{}, 1),
		graceMoved:  make(chan struct{}, 1),
		status:      SourceStatus{Name: name},
		afterOutage: true,
	}
}

// run runs the source until ctx ends, and then clears the problems that go with it.
func (f *feed) run(ctx context.Context) {
	var group sync.WaitGroup
	group.Go(func() { f.timeGrace(ctx) })
	if !f.static && !f.store.InMemory {
		f.unheard = f.store.View().Owned(f.name)
		group.Go(func() { f.witness(ctx) })
	}
	f.supervise(ctx)
	group.Wait()

	f.store.Problems().Set(ProblemSourceFailing, f.name, nil)
	if !f.store.View().IsSource(f.name) {
		f.store.Problems().Forget(f.name)
	}
}

func (f *feed) hasEnded() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// supervise runs the source again, with backoff, each time that it returns.
func (f *feed) supervise(ctx context.Context) {
	attempts := wake.NewBackoff(100*time.Millisecond, 5*time.Second)
	for {
		began := time.Now()
		err := f.source.Run(ctx, f.sink())
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			err = errors.New("it stopped, and gave no reason")
		}
		f.fail(err)

		if time.Since(began) > 10*time.Second {
			attempts.Reset()
		}
		attempts.Fail()
		if !wake.Pause(ctx, time.Until(attempts.At)) {
			return
		}
	}
}

func (f *feed) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.afterOutage = true
	f.status.Error = err.Error()
	f.status.GraceUntil = time.Time{}
	wake.Nudge(f.graceMoved)
	f.store.Problems().Set(ProblemSourceFailing, f.name, err)
	f.unheard = f.store.View().Owned(f.name)
	wake.Nudge(f.unheardGrew)
	f.trustIfStatic()
}

// trustIfStatic is for a source that has tried to read what a person wrote, and failed. What it last read still holds.
func (f *feed) trustIfStatic() {
	if f.static {
		f.store.DropDoubts(f.name)
	}
}

func (f *feed) state() SourceStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	status := f.status
	if source, says := f.source.(interface{ Trouble() error }); says && status.Error == "" {
		if err := source.Trouble(); err != nil {
			status.Error = secret.Redact(err.Error())
		}
	}
	return status
}

func (f *feed) sink() Sink { return Sink{store: f.store, owner: f.name, feed: f} }

// writer needs mu to be held.
func (f *feed) writer() store.Writer {
	return store.Writer{Owner: f.name, IsSource: true, Kept: f.keptRows}
}

// takeTurn waits until no other report is under way. For an owner that is no source, f is nil, and there is no wait.
func (f *feed) takeTurn(ctx context.Context) (done func(), err error) {
	if f == nil {
		return func() {}, nil
	}
	select {
	case f.turn <- struct{}{}:
		return func() { <-f.turn }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// needsWhole reports whether the next report must have all of the source's rows.
func (f *feed) needsWhole() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.afterOutage || len(f.keptRows) > 0 || f.judgedBy != f.store.View().Setup()
}

// replace applies a report. After an outage, its removals may have to wait for a grace.
func (f *feed) replace(snapshot store.LoadedSnapshot) (Revision, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if snapshot.Scope != nil {
		return f.applyWithin(snapshot)
	}
	if f.afterOutage {
		v := f.store.View()
		f.keptRows = v.Owned(f.name)
		if hasLostHalf(f.keptRows, snapshot.Services) {
			grace := cmp.Or(v.Setup().SourceOptions[f.name].EmptyGrace, defaultEmptyGrace)
			f.status.GraceUntil = time.Now().Add(grace)
			wake.Nudge(f.graceMoved)
		}
	}
	return f.apply(snapshot)
}

// hasLostHalf reports whether a report has half of the endpoints or services that
// there were, or fewer. Its platform may have lost its data, and be filling up again.
func hasLostHalf(had set.Set[store.RowName], reported []Service) bool {
	var hadServices, hadEndpoints int
	for row := range had {
		if row.ID == "" {
			hadServices++
		} else {
			hadEndpoints++
		}
	}
	endpoints := 0
	for _, s := range reported {
		endpoints += len(s.Endpoints)
	}
	lostEndpoints := hadEndpoints > 0 && 2*endpoints <= hadEndpoints
	lostServices := hadServices > 0 && 2*len(reported) <= hadServices
	return lostEndpoints || lostServices
}

// apply stores a report, and keeps the rows that the grace, or an incomplete report, calls for.
func (f *feed) apply(snapshot store.LoadedSnapshot) (Revision, error) {
	complete := snapshot.Incomplete == nil
	if f.status.GraceUntil.IsZero() && complete {
		f.keptRows = nil
	}
	for _, s := range snapshot.Services {
		f.markReported(s, complete)
	}
	if len(f.keptRows) > 0 {
		f.last = cloneSnapshot(snapshot.Snapshot)
	} else {
		f.last = Snapshot{}
		f.status.GraceUntil = time.Time{}
	}

	snapshot.Caller = cmp.Or(snapshot.Caller, f.name)
	setup := f.store.View().Setup()
	revision, err := f.store.Replace(f.writer(), snapshot)
	if err != nil && !errors.Is(err, ErrRejected) {
		return revision, err
	}

	f.judgedBy = setup
	f.afterOutage = false
	f.status.LastSync = time.Now()
	f.status.Revision = cmp.Or(f.status.Revision, revision)
	f.status.Error = ""
	if !complete {
		f.status.Error = snapshot.Incomplete.Error()
		f.trustIfStatic()
	}
	f.store.Problems().Set(ProblemSourceFailing, f.name, snapshot.Incomplete)
	return revision, err
}

// applyWithin stores a report of some rows. It does not end an outage that has begun since they were gathered.
func (f *feed) applyWithin(snapshot store.LoadedSnapshot) (Revision, error) {
	for _, s := range snapshot.Services {
		f.markReported(s, true)
	}
	snapshot.Caller = f.name
	revision, err := f.store.Replace(f.writer(), snapshot)
	if revision != 0 && !f.afterOutage {
		f.status.LastSync = time.Now()
	}
	return revision, err
}

// markReported stops keeping the rows that have been reported. A service's settings are believed if they
// are whole: if they are what they were, or come from a complete report and are more than a name.
func (f *feed) markReported(s Service, complete bool) {
	if name := (store.RowName{Service: s.Name}); f.keptRows.Has(name) {
		stored := f.store.View().DefinitionBy(f.name, s.Name)
		if complete && !store.IsBare(s) || stored == nil || store.SameSettings(stored.Service, s) {
			delete(f.keptRows, name)
		}
	}
	for _, e := range s.Endpoints {
		f.hear(store.RowName{Service: s.Name, ID: e.ID}, e.Remembered)
	}
}

// hear notes that an endpoint has been reported.
func (f *feed) hear(row store.RowName, remembered bool) {
	delete(f.keptRows, row)
	if !remembered {
		delete(f.unheard, row)
	} else if f.unheard.Add(row) {
		wake.Nudge(f.unheardGrew)
	}
}

// applyEvents applies the events of the source itself. An endpoint that they add or start has been reported.
func (f *feed) applyEvents(batch store.Batch) (Revision, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	revision, err := f.store.Apply(batch)
	for _, ev := range batch.Events {
		if revision != 0 && (ev.Type == Add || ev.Type == Start) {
			f.hear(store.RowName{Service: ev.Service, ID: ev.ID}, false)
		}
	}
	return revision, err
}

func (f *feed) replaceEndpoints(loaded store.LoadedEndpoints) (Revision, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := loaded.Service
	f.markReported(s, false)
	if f.status.GraceUntil.IsZero() { // of this service, it has seen everything
		for row := range f.keptRows {
			if row.Service == s.Name && row.ID != "" {
				delete(f.keptRows, row)
			}
		}
	}
	revision, err := f.store.ReplaceEndpoints(f.writer(), loaded)
	if revision != 0 && !f.afterOutage {
		f.status.LastSync = time.Now()
	}
	return revision, err
}

// cloneSnapshot returns a copy that shares nothing with the caller's.
func cloneSnapshot(s Snapshot) Snapshot {
	s.Services = clone.Clone(s.Services)
	s.Certificates = clone.Clone(s.Certificates)
	s.Listeners = clone.Clone(s.Listeners)
	s.Notes = slices.Clone(s.Notes)
	return s
}
