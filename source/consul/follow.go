package consul

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

const (
	// wait is how long a blocking query is held. Consul adds up to a sixteenth.
	wait     = 30 * time.Second
	patience = 10 * time.Second
	maxReads = 8
)

// A follower has three blocking queries, on the services, the nodes and the checks.
// They only tell which services to read again.
type follower struct {
	Options
	wake chan struct{}

	mu sync.Mutex
	// catalog has each service's tags, and is nil until it is known.
	catalog map[string][]string
	// stale holds the services to read again, and staleNodes the nodes whose services are.
	stale, staleNodes map[string]bool
}

func follow(ctx context.Context, o Options, sink lb.Sink, memory *roster.Memory) error {
	f := &follower{Options: o, wake: make(chan struct{}, 1), stale: map[string]bool{}, staleNodes: map[string]bool{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return block(ctx, o, o.Client.Catalog().Services, f.onCatalog) })
	group.Go(func() error { return block(ctx, o, o.Client.Catalog().Nodes, f.onNodes()) })
	group.Go(func() error {
		checks := func(q *api.QueryOptions) (api.HealthChecks, *api.QueryMeta, error) {
			return o.Client.Health().State(api.HealthAny, q)
		}
		return block(ctx, o, checks, f.onChecks())
	})
	group.Go(func() error { return f.report(ctx, sink, memory) })
	return group.Wait()
}

// block repeats a blocking query, and hands on each answer: a token's rights can change
// it though the index does not. It ends at any
// error, and when the index falls: the source then starts again from 0, and is not believed at once.
func block[T any](ctx context.Context, o Options, query func(*api.QueryOptions) (T, *api.QueryMeta, error), hear func(T) error) error {
	limit := rate.NewLimiter(5, 10)
	for index := uint64(0); limit.Wait(ctx) == nil; {
		asking, cancel := context.WithTimeout(ctx, wait+patience)
		answer, meta, err := query((&api.QueryOptions{
			Datacenter: o.Datacenter,
			WaitIndex:  index,
			WaitTime:   wait,
		}).WithContext(asking))
		cancel()
		if err != nil {
			return fmt.Errorf("ask Consul: %w", err)
		}
		was := index
		index = max(meta.LastIndex, 1)
		if index < was { // 0 would not block
			return fmt.Errorf("the index of Consul fell from %d to %d, so it has lost data or been restored", was, index)
		}
		if err := hear(answer); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (f *follower) note(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	wake.Nudge(f.wake)
}

// onCatalog marks every service, since the answer does not show which has other instances.
func (f *follower) onCatalog(catalog map[string][]string) (err error) {
	f.note(func() {
		if len(catalog) == 0 && len(f.catalog) > 0 {
			err = errors.New("the catalog of Consul has become empty, which is also what a token without rights is told")
			return
		}
		f.catalog = map[string][]string{}
		for name, tags := range catalog {
			f.catalog[name] = tags
			f.stale[name] = true
		}
	})
	return err
}

func (f *follower) onNodes() func([]*api.Node) error {
	var last map[string]string
	return func(nodes []*api.Node) error {
		now := map[string]string{}
		for _, n := range nodes {
			now[n.Node] = n.Address
		}
		f.note(func() { differing(last, now, func(node string) { f.staleNodes[node] = true }) })
		last = now
		return nil
	}
}

// onChecks ignores a check's output, which may change at every run.
func (f *follower) onChecks() func(api.HealthChecks) error {
	type check struct{ node, id, service string }
	var last map[check]string
	return func(checks api.HealthChecks) error {
		now := map[check]string{}
		for _, c := range checks {
			now[check{c.Node, c.CheckID, c.ServiceName}] = c.Status + c.Notes
		}
		f.note(func() {
			differing(last, now, func(c check) {
				if c.service == "" {
					f.staleNodes[c.node] = true
				} else {
					f.stale[c.service] = true
				}
			})
		})
		last = now
		return nil
	}
}

func differing[K comparable](a, b map[K]string, visit func(K)) {
	for _, m := range []map[K]string{a, b} {
		for k := range m {
			if a[k] != b[k] {
				visit(k)
			}
		}
	}
}

// take returns the catalog, and those of our services that must be read again.
func (f *follower) take(instances map[string][]*api.ServiceEntry) (catalog map[string][]string, stale []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.catalog == nil {
		return nil, nil
	}
	for name, tags := range f.catalog {
		moved := slices.ContainsFunc(instances[name], func(e *api.ServiceEntry) bool { return f.staleNodes[e.Node.Node] })
		if labels.Any(parseTags(tags)) && (f.stale[name] || moved) {
			stale = append(stale, name)
		}
	}
	clear(f.stale)
	clear(f.staleNodes)
	return f.catalog, stale
}

func (f *follower) report(ctx context.Context, sink lb.Sink, memory *roster.Memory) error {
	instances := map[string][]*api.ServiceEntry{}
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.wake:
		case <-retry:
		}
		catalog, stale := f.take(instances)
		if catalog == nil {
			continue
		}
		incomplete := f.read(ctx, stale, instances)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if incomplete != nil {
			retry = time.After(2 * time.Second)
		}
		maps.DeleteFunc(instances, func(name string, _ []*api.ServiceEntry) bool { return !labels.Any(parseTags(catalog[name])) })
		r := memory.Fill(func(r *roster.Roster) {
			for _, name := range slices.Sorted(maps.Keys(catalog)) {
				if found, tagged := instances[name]; !tagged {
					r.Read(name, nil)
				} else if len(found) == 0 {
					r.Pass("", name, "Consul shows no instance of it: the token needs service:read and node:read")
				}
			}
			enrol(r, slices.Concat(slices.Collect(maps.Values(instances))...))
		})
		r.Incomplete = incomplete
		if err := r.Send(sink, "consul"); err != nil {
			return err
		}
	}
}

// read fetches every instance of some services, healthy or not. A service that fails stays as it was, and stale.
func (f *follower) read(ctx context.Context, services []string, into map[string][]*api.ServiceEntry) error {
	var group errgroup.Group
	group.SetLimit(maxReads)
	for _, name := range services {
		group.Go(func() error {
			asking, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			entries, _, err := f.Client.Health().Service(name, "", false, (&api.QueryOptions{Datacenter: f.Datacenter}).WithContext(asking))
			f.mu.Lock()
			defer f.mu.Unlock()
			if err != nil {
				f.stale[name] = true
				return fmt.Errorf("read the service %s: %w", name, err)
			}
			if len(entries) > 0 || into[name] == nil { // none is also what a token without rights is told; the catalog decides
				into[name] = entries
			}
			return nil
		})
	}
	return group.Wait()
}

func parseTags(tags []string) map[string]string {
	parsed := make(map[string]string, len(tags))
	for _, tag := range tags {
		key, value, _ := strings.Cut(tag, "=")
		parsed[strings.TrimSpace(key)] = value
	}
	return parsed
}
