package kubernetes

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// A plan is a snapshot without its endpoints, and where each service gets them.
type plan struct {
	lb.Snapshot
	targets map[string][]target
}

// A target is one port of a Service.
type target struct {
	// key is the Service's "namespace/name", and port is the port's name.
	key, port string
	weight    int
	backup    bool
}

func (p *plan) feed(service string, t target) {
	if p.targets == nil {
		p.targets = map[string][]target{}
	}
	if !slices.Contains(p.targets[service], t) {
		p.targets[service] = append(p.targets[service], t)
	}
}

// A tracker fills a plan in with pods. A change to an EndpointSlice costs in proportion to its own Service.
type tracker struct {
	*watcher
	slices     store[*discoveryv1.EndpointSlice]
	preferIPv6 bool
	wake       chan struct{}

	mu sync.Mutex
	// dirty holds the keys of the Services whose slices have changed.
	dirty    map[string]bool
	outdated bool // the plan may have changed
}

func newTracker(ctx context.Context, discovery rest.Interface, namespaces []string, preferIPv6 bool) *tracker {
	t := &tracker{
		watcher:    newWatcher(ctx, namespaces),
		preferIPv6: preferIPv6,
		wake:       make(chan struct{}, 1),
		dirty:      map[string]bool{},
	}
	t.slices = follow[*discoveryv1.EndpointSlice](t.watcher, discovery, "endpointslices", "", t.onSliceChange)
	t.replan()
	return t
}

func (t *tracker) onSliceChange(old, now metav1.Object) {
	t.update(func() {
		if old != nil {
			t.dirty[serviceKey(old)] = true
		}
		if now != nil {
			t.dirty[serviceKey(now)] = true
		}
	})
}

func (t *tracker) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	wake.Nudge(t.wake)
}

func (t *tracker) replan() { t.update(func() { t.outdated = true }) }

// replanOn ignores a change to an Ingress's status, which is our own doing.
func (t *tracker) replanOn(old, now metav1.Object) {
	if !onlyStatusChanged(old, now) {
		t.replan()
	}
}

func onlyStatusChanged(old, now metav1.Object) bool {
	if old == nil || now == nil || old.GetUID() != now.GetUID() {
		return false
	}
	// Kinds that keep no generation have 0, and then any change may be to the spec.
	sameSpec := now.GetGeneration() != 0 && old.GetGeneration() == now.GetGeneration()
	return sameSpec && reflect.DeepEqual(old.GetAnnotations(), now.GetAnnotations())
}

func (t *tracker) take() (dirty map[string]bool, outdated bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	dirty = t.dirty
	outdated = t.outdated
	t.dirty = map[string]bool{}
	t.outdated = false
	return dirty, outdated
}

// run reports until the watcher's context ends. After each call of makePlan it tells applied the revision that has the plan.
func (t *tracker) run(sink lb.Sink, makePlan func() plan, applied func(lb.Revision)) error {
	if !cache.WaitFor(t.ctx, "", t.synced...) {
		return context.Cause(t.ctx)
	}
	var present plan
	var revision lb.Revision
	var users map[string][]string // the services that each Service feeds
	for {
		select {
		case <-t.ctx.Done():
			return context.Cause(t.ctx)
		case <-t.wake:
		}
		var err error
		dirty, outdated := t.take()
		if outdated {
			next := makePlan()
			if users == nil || !reflect.DeepEqual(next, present) {
				present = next
				users = next.users()
				dirty = nil
				revision, err = sink.ReplaceContext(t.ctx, t.fill(present))
			}
			applied(revision)
		}
		if err != nil && !errors.Is(err, lb.ErrRejected) {
			return err
		}
		for key := range dirty {
			for _, service := range users[key] {
				_, err := sink.ReplaceEndpointsContext(t.ctx, service, t.endpoints(present.targets[service]))
				if err != nil && !errors.Is(err, lb.ErrRejected) {
					return err
				}
			}
		}
	}
}

func (p plan) users() map[string][]string {
	users := map[string][]string{}
	for service, targets := range p.targets {
		for _, t := range targets {
			users[t.key] = append(users[t.key], service)
		}
	}
	return users
}

func (t *tracker) fill(p plan) lb.Snapshot {
	snapshot := p.Snapshot
	snapshot.Services = slices.Clone(p.Services)
	snapshot.Cause = "kubernetes"
	for i, s := range snapshot.Services {
		snapshot.Services[i].Endpoints = slices.Concat(s.Endpoints, t.endpoints(p.targets[s.Name]))
	}
	return snapshot
}

// endpoints takes a pod that is behind two of the targets from the first.
func (t *tracker) endpoints(targets []target) (all []lb.Endpoint) {
	seen := map[string]bool{}
	for _, target := range targets {
		for _, e := range Endpoints(t.slices.ofService(target.key), target.port, t.preferIPv6) {
			e.Weight = target.weight
			e.Backup = target.backup
			if !seen[e.ID] {
				seen[e.ID] = true
				all = append(all, e)
			}
		}
	}
	return all
}

// trustReadiness turns HAProxy's check off for services that ask for none of their own.
// The kubelet has checked already, and a second opinion would only delay each new pod.
func trustReadiness(r *roster.Roster) {
	for i, s := range r.Services {
		nameOnly := reflect.DeepEqual(s, lb.Service{Name: s.Name})
		if s.Health == (lb.Health{}) && !nameOnly {
			r.Services[i].Health.Type = lb.HealthNone
		}
	}
}
