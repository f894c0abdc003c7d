package lb

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/lbctl/lbctl/internal/store"
)

// feeds runs the sources that are configured.
type feeds struct {
	mu sync.Mutex
	// ctx is the context of run, and is nil before and after it.
	ctx context.Context
	all map[string]*feed
	// stopping holds the feeds that have been told to stop, and may not have yet.
	stopping []*feed
	running  sync.WaitGroup
}

// run runs the sources, and those that are configured later, until ctx ends.
func (fs *feeds) run(ctx context.Context) {
	fs.mu.Lock()
	fs.ctx = ctx
	for _, f := range fs.all {
		fs.start(f)
	}
	fs.mu.Unlock()

	<-ctx.Done()
	fs.mu.Lock()
	fs.ctx = nil
	fs.mu.Unlock()
	fs.running.Wait()
}

// set runs the given sources, tells any other to stop, and returns those. One that is the same value as before runs on.
func (fs *feeds) set(st *store.Store, names []string, sources []Source) []*feed {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	old := fs.all
	fs.all = map[string]*feed{}
	var fresh []*feed
	for i, s := range sources {
		f := old[names[i]]
		if f != nil && reflect.ValueOf(s).Comparable() && f.source == s {
			delete(old, f.name)
		} else {
			f = newFeed(st, names[i], s)
			fresh = append(fresh, f)
		}
		fs.all[f.name] = f
	}

	var stopped []*feed
	for _, f := range old {
		if f.stop != nil {
			f.stop()
			stopped = append(stopped, f)
		}
	}
	fs.stopping = append(slices.DeleteFunc(fs.stopping, (*feed).hasEnded), stopped...)
	for _, f := range fresh {
		fs.start(f)
	}
	return stopped
}

// start runs a feed, once any earlier one of its name has ended. The caller holds mu.
func (fs *feeds) start(f *feed) {
	if fs.ctx == nil {
		return
	}
	earlier := slices.DeleteFunc(slices.Clone(fs.stopping), func(other *feed) bool { return other.name != f.name })
	ctx, stop := context.WithCancel(fs.ctx)
	f.stop = stop
	fs.running.Go(func() {
		defer stop()
		defer close(f.done)
		for _, other := range earlier {
			<-other.done
		}
		f.run(ctx)
	})
}

// states returns the state of each source, in order of name.
func (fs *feeds) states() []SourceStatus {
	fs.mu.Lock()
	all := slices.Collect(maps.Values(fs.all))
	fs.mu.Unlock()

	var states []SourceStatus
	for _, f := range all {
		states = append(states, f.state())
	}
	slices.SortFunc(states, func(a, b SourceStatus) int { return cmp.Compare(a.Name, b.Name) })
	return states
}
