package lb

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/retry"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
)

const defaultEmptyGrace = 30 * time.Second

// A feed is a running Source, and what is remembered of its reports.
type feed struct {
	c      *Controller
	source Source
	stop   context.CancelFunc
	done   chan struct{}
	// regrace has a value when the end of the grace has changed.
	regrace chan struct{}

	mu     sync.Mutex
	status SourceStatus
	// afterOutage is set from an outage, or the start, until the next report.
	afterOutage bool
	// keptRows holds the rows from before an outage that it has not reported since.
	// They stay until status.GraceUntil, when last is applied in full, and while its reports are incomplete.
	keptRows set.Set[rowName]
	last     Snapshot
}

// A rowName is a service or, with an id, one of its endpoints.
type rowName struct{ service, id string }

func (f *feed) begin(ctx context.Context) {
	if ctx == nil {
		return
	}
	ctx, f.stop = context.WithCancel(ctx)
	f.done = make(chan struct{})
	go func() {
		defer close(f.done)
		var group sync.WaitGroup
		group.Go(func() { f.timeGrace(ctx) })
		f.supervise(ctx)
		group.Wait()
	}()
}

func (f *feed) end() {
	if f.stop != nil {
		f.stop()
		<-f.done
	}
	f.c.problems.set(ProblemSourceFailing, f.source.Name(), nil)
}

func (f *feed) supervise(ctx context.Context) {
	attempts := retry.New(100*time.Millisecond, 5*time.Second)
	for {
		began := time.Now()
		err := f.source.Run(ctx, Sink{c: f.c, owner: f.source.Name(), feed: f})
		if ctx.Err() != nil {
			return
		}
		f.fail(cmp.Or(err, errors.New("it stopped, and gave no reason")))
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
	wake.Nudge(f.regrace)
	f.c.problems.set(ProblemSourceFailing, f.status.Name, err)
}

// replace applies a report. One that comes after an outage with half the rows
// or fewer may be of a platform that has lost its data and is filling up again,
// so its removals wait.
func (f *feed) replace(snapshot Snapshot) (Revision, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	name := f.status.Name
	if f.afterOutage {
		v := f.c.store.view()
		owned := v.owned(name)
		had := 0
		has := len(addressesOf(snapshot.Services))
		for row := range owned {
			if row.id != "" {
				had++
			}
		}
		f.keptRows = owned
		if len(owned) > 0 && (had > 0 && 2*has <= had || 2*len(snapshot.Services) <= len(owned)-had) {
			f.status.GraceUntil = time.Now().Add(cmp.Or(v.settings().SourceOptions[name].EmptyGrace, defaultEmptyGrace))
			wake.Nudge(f.regrace)
		}
	}
	return f.apply(snapshot)
}

// apply spares what the grace, or an incomplete snapshot, calls for.
func (f *feed) apply(snapshot Snapshot) (Revision, error) {
	if f.status.GraceUntil.IsZero() && snapshot.Incomplete == nil {
		f.keptRows = nil
	}
	for _, s := range snapshot.Services {
		f.believe(s, snapshot.Incomplete == nil)
	}
	f.last = (Snapshot{})
	if len(f.keptRows) > 0 {
		f.last = snapshot.clone()
	} else {
		f.status.GraceUntil = time.Time{}
	}
	snapshot.Caller = cmp.Or(snapshot.Caller, f.status.Name)
	revision, err := f.c.replace(f.status.Name, true, snapshot, f.keptRows)
	if err == nil || errors.Is(err, ErrRejected) {
		f.afterOutage = false
		f.status.Error = ""
		f.status.LastSync = time.Now()
		if f.status.Revision == 0 {
			f.status.Revision = revision
		}
		f.c.problems.set(ProblemSourceFailing, f.status.Name, snapshot.Incomplete)
		if snapshot.Incomplete != nil {
			f.status.Error = snapshot.Incomplete.Error()
		}
	}
	return revision, err
}

// believe stops sparing what has been reported. A service's settings are believed
// if they are whole: if they are what they were, or come from a complete report and are more than a name.
func (f *feed) believe(s Service, complete bool) {
	if name := (rowName{service: s.Name}); f.keptRows.Has(name) {
		stored := definitions.Get(f.c.store.view(), s.Name, f.status.Name)
		if complete && !s.bare() || stored == nil || bytes.Equal(stored.Service.spec(), s.spec()) {
			delete(f.keptRows, name)
		}
	}
	for _, e := range s.Endpoints {
		delete(f.keptRows, rowName{service: s.Name, id: e.ID})
	}
}

func (f *feed) replaceEndpoints(s Service) (Revision, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.believe(s, false)
	if f.status.GraceUntil.IsZero() { // of this service, it has seen everything
		maps.DeleteFunc(f.keptRows, func(row rowName, _ struct{}) bool { return row.service == s.Name && row.id != "" })
	}
	if i := slices.IndexFunc(f.last.Services, func(l Service) bool { return l.Name == s.Name }); i >= 0 {
		f.last.Services[i].Endpoints = slices.Clone(s.Endpoints)
	}
	revision, err := f.c.replaceEndpoints(f.status.Name, true, s, f.keptRows)
	if revision != 0 && !f.afterOutage {
		f.status.LastSync = time.Now()
	}
	return revision, err
}

func (f *feed) timeGrace(ctx context.Context) {
	for {
		var over <-chan time.Time
		if until := f.state().GraceUntil; !until.IsZero() {
			over = time.After(time.Until(until))
		}
		select {
		case <-ctx.Done():
			return
		case <-f.regrace:
		case <-over:
			f.endGrace()
		}
	}
}

func (f *feed) endGrace() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if until := f.status.GraceUntil; until.IsZero() || until.After(time.Now()) {
		return
	}
	f.last.Cause = "empty_grace has passed"
	f.status.GraceUntil = time.Time{}
	_, _ = f.apply(f.last)
}

func (f *feed) state() SourceStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.status
}

// owned returns the names of an owner's services and endpoints.
func (v view) owned(owner string) set.Set[rowName] {
	var names set.Set[rowName]
	for d := range definitions.All(v, byOwner, owner) {
		names.Add(rowName{service: d.Service.Name})
		for _, e := range v.present(d.Service.Name) {
			if e.Owner == owner {
				names.Add(rowName{service: e.Service, id: e.ID})
			}
		}
	}
	return names
}
