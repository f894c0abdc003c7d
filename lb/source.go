package lb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"
)

// Source follows some platform, and reports what runs there.
type Source interface {
	// Name is the owner of all that the source reports.
	Name() string
	// Run calls [Sink.Replace] with the whole state, and again at each change,
	// until ctx ends. If it cannot tell what the state is, it must not report
	// an empty one: it returns an error, and is run again with backoff. Its
	// last state serves meanwhile, also through a restart of the Controller.
	Run(ctx context.Context, sink Sink) error
}

// SourceOptions say how far a [Source] is believed.
type SourceOptions struct {
	// EmptyGrace is how long its removals wait when it comes back from an outage with half its rows or fewer. Default 30s.
	EmptyGrace time.Duration
	// AllowSnippets lets it define services that have a Snippet. Whoever can
	// write one can do all that HAProxy can, so by default such a service is rejected.
	AllowSnippets bool
}

// SourceStatus is the state of one [Source].
type SourceStatus struct {
	Name string `json:"name"`
	// LastSync is when it last reported, and is zero until it has.
	LastSync time.Time `json:"last_sync,omitzero"`
	// Revision is that of its first report. [Controller.Wait] tells when that is live.
	Revision Revision `json:"revision,omitempty"`
	// Error is why it is failing.
	Error string `json:"error,omitempty"`
	// GraceUntil is when the removals that wait for EmptyGrace will be made.
	GraceUntil time.Time `json:"grace_until,omitzero"`
}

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
	// shaken is set from an outage, or the start, until the next report.
	shaken bool
	// spared holds the rows from before an outage that it has not reported since.
	// They stay until status.GraceUntil, when last is applied in full, and while its reports are incomplete.
	spared set[rowName]
	last   Snapshot
}

// A rowName is a service or, with an id, one of its endpoints.
type rowName struct{ service, id string }

// feeds holds the sources that are configured, by name.
type feeds struct {
	mu  sync.Mutex
	ctx context.Context // nil until Run
	all map[string]*feed
}

// set runs the given sources, and stops any other. A source that is the same value as before runs on.
func (fs *feeds) set(c *Controller, sources []Source) {
	fs.mu.Lock()
	old, ctx := fs.all, fs.ctx
	fs.all = map[string]*feed{}
	old = maps.Clone(old)
	var fresh []*feed
	for _, s := range sources {
		f := old[s.Name()]
		if f != nil && reflect.ValueOf(s).Comparable() && f.source == s {
			delete(old, s.Name())
		} else {
			f = &feed{c: c, source: s, shaken: true, status: SourceStatus{Name: s.Name()}, regrace: make(chan struct{}, 1)}
			fresh = append(fresh, f)
		}
		fs.all[s.Name()] = f
	}
	fs.mu.Unlock()
	for _, f := range old {
		f.end()
	}
	for _, f := range fresh {
		f.begin(ctx)
	}
}

func (fs *feeds) list() []*feed {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return slices.SortedFunc(maps.Values(fs.all), func(a, b *feed) int { return cmp.Compare(a.source.Name(), b.source.Name()) })
}

// runSources runs the sources, and those configured later, until ctx ends.
func (c *Controller) runSources(ctx context.Context) {
	each := func(ctx context.Context, do func(*feed)) {
		c.configuring.Lock()
		defer c.configuring.Unlock()
		c.feeds.ctx = ctx
		for _, f := range c.feeds.list() {
			do(f)
		}
	}
	each(ctx, func(f *feed) { f.begin(ctx) })
	<-ctx.Done()
	each(nil, (*feed).end)
}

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
	retry := newRetry(100*time.Millisecond, 5*time.Second)
	for {
		began := time.Now()
		err := f.source.Run(ctx, Sink{c: f.c, owner: f.source.Name(), feed: f})
		if ctx.Err() != nil {
			return
		}
		f.fail(cmp.Or(err, errors.New("it stopped, and gave no reason")))
		if time.Since(began) > 10*time.Second {
			retry.reset()
		}
		if retry.fail(); !pause(ctx, time.Until(retry.at)) {
			return
		}
	}
}

func (f *feed) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.shaken, f.status.Error, f.status.GraceUntil = true, err.Error(), time.Time{}
	nudge(f.regrace)
	f.c.problems.set(ProblemSourceFailing, f.status.Name, err)
}

// replace applies a report. One that comes after an outage with half the rows
// or fewer may be of a platform that has lost its data and is filling up again,
// so its removals wait.
func (f *feed) replace(snapshot Snapshot) (Revision, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	name := f.status.Name
	if f.shaken {
		v := f.c.store.view()
		owned, had, has := v.owned(name), 0, len(addressesOf(snapshot.Services))
		for row := range owned {
			if row.id != "" {
				had++
			}
		}
		if f.spared = owned; len(owned) > 0 && (had > 0 && 2*has <= had || 2*len(snapshot.Services) <= len(owned)-had) {
			f.status.GraceUntil = time.Now().Add(cmp.Or(v.settings().SourceOptions[name].EmptyGrace, defaultEmptyGrace))
			nudge(f.regrace)
		}
	}
	return f.apply(snapshot)
}

// apply spares what the grace, or an incomplete snapshot, calls for.
func (f *feed) apply(snapshot Snapshot) (Revision, error) {
	if f.status.GraceUntil.IsZero() && snapshot.Incomplete == nil {
		f.spared = nil
	}
	for _, s := range snapshot.Services {
		f.believe(s)
	}
	if f.last = (Snapshot{}); len(f.spared) > 0 {
		f.last = snapshot.clone()
	} else {
		f.status.GraceUntil = time.Time{}
	}
	snapshot.Caller = cmp.Or(snapshot.Caller, f.status.Name)
	revision, err := f.c.replace(f.status.Name, true, snapshot, f.spared)
	if err == nil || errors.Is(err, ErrRejected) {
		f.shaken, f.status.Error, f.status.LastSync = false, "", time.Now()
		if f.status.Revision == 0 {
			f.status.Revision = revision
		}
		if f.c.problems.set(ProblemSourceFailing, f.status.Name, snapshot.Incomplete); snapshot.Incomplete != nil {
			f.status.Error = snapshot.Incomplete.Error()
		}
	}
	return revision, err
}

// believe stops sparing what has been reported. A bare name does not speak for the settings that its service had.
func (f *feed) believe(s Service) {
	if len(f.spared) > 0 && !s.bare() {
		delete(f.spared, rowName{service: s.Name})
	}
	for _, e := range s.Endpoints {
		delete(f.spared, rowName{service: s.Name, id: e.ID})
	}
}

func (f *feed) replaceEndpoints(s Service) (Revision, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.believe(s)
	if i := slices.IndexFunc(f.last.Services, func(l Service) bool { return l.Name == s.Name }); i >= 0 {
		f.last.Services[i].Endpoints = slices.Clone(s.Endpoints)
	}
	revision, err := f.c.replaceEndpoints(f.status.Name, true, s, f.spared)
	if revision != 0 && !f.shaken {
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
	f.last.Cause, f.status.GraceUntil = "empty_grace has passed", time.Time{}
	_, _ = f.apply(f.last)
}

func (f *feed) state() SourceStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.status
}

// owned returns the names of an owner's services and endpoints.
func (v view) owned(owner string) set[rowName] {
	var names set[rowName]
	for d := range definitions.all(v, byOwner, owner) {
		names.add(rowName{service: d.Service.Name})
		for _, e := range v.present(d.Service.Name) {
			if e.Owner == owner {
				names.add(rowName{service: e.Service, id: e.ID})
			}
		}
	}
	return names
}

func validateSources(list []Source) error {
	var f faults
	seen := set[string]{configOwner: {}, apiOwner: {}}
	for i, s := range list {
		if s == nil {
			f.addAt("sources", i, errors.New("is nil"))
		} else if err := checkName(s.Name()); err != nil {
			f.addAt("sources", i, &FieldError{Field: "name", Err: err})
		} else if !seen.add(s.Name()) {
			f.addAt("sources", i, &FieldError{Field: "name", Err: fmt.Errorf("%q is taken", s.Name())})
		}
	}
	return f.err()
}

// setSources notes which owners are sources, and removes the rows of those that no longer are.
func (tx *txn) setSources(list []Source) (gone []string) {
	var names set[string]
	for _, s := range list {
		if names.add(s.Name()); sources.get(tx.view, s.Name()) == nil {
			sources.put(tx, &sourceRow{Name: s.Name()})
		}
	}
	for _, row := range slices.Collect(sources.all(tx.view, primary)) {
		if !names.has(row.Name) {
			sources.delete(tx, row)
			tx.replace(row.Name, nil, nil, nil)
			tx.replaceCertificates(row.Name, nil, false)
			gone = append(gone, row.Name)
		}
	}
	return gone
}
