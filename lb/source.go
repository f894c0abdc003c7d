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

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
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
			f = &feed{
				c:           c,
				source:      s,
				afterOutage: true,
				status:      SourceStatus{Name: s.Name()},
				regrace:     make(chan struct{}, 1),
			}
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

func validateSources(list []Source) error {
	var f faults
	seen := set.Set[string]{configOwner: {}, apiOwner: {}}
	for i, s := range list {
		if s == nil {
			f.addAt("sources", i, errors.New("is nil"))
		} else if err := valid.Name(s.Name()); err != nil {
			f.addAt("sources", i, &FieldError{Field: "name", Err: err})
		} else if !seen.Add(s.Name()) {
			f.addAt("sources", i, &FieldError{Field: "name", Err: fmt.Errorf("%q is taken", s.Name())})
		}
	}
	return f.err()
}

// setSources notes which owners are sources, and removes the rows of those that no longer are.
func (tx *txn) setSources(list []Source) (gone []string) {
	var names set.Set[string]
	for _, s := range list {
		names.Add(s.Name())
		if sources.Get(tx, s.Name()) == nil {
			sources.Put(tx, &sourceRow{Name: s.Name()})
		}
	}
	for _, row := range sources.List(tx, primary) {
		if !names.Has(row.Name) {
			sources.Delete(tx, row)
			tx.replace(row.Name, nil, nil, nil)
			tx.replaceCertificates(row.Name, nil, false)
			gone = append(gone, row.Name)
		}
	}
	return gone
}
