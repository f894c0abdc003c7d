package kubernetes

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/parts"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// A tracker fills a plan in with pods, and reports what has changed.
// A change to an EndpointSlice costs in proportion to its own Service.
type tracker struct {
	*api.Watcher
	sink       lb.Sink
	slices     api.Store[*discoveryv1.EndpointSlice]
	preferIPv6 bool
	zone       zone
	// gate is nil unless pods are followed.
	gate *gate
	wake chan struct{}
	// held is the plan in force.
	held *holdings

	mu      sync.Mutex
	pending work
}

// work is what a tracker has yet to do.
type work struct {
	// dirty holds the keys of the Services whose pods have changed.
	dirty set.Set[string]
	// changed holds the keys of the other objects that have.
	changed set.Set[parts.Key]
	// outdated is whether the plan may have changed, and again whether to report all of it, even if it has not.
	outdated, again bool
}

func newTracker(w *api.Watcher, sink lb.Sink, preferIPv6 bool) *tracker {
	t := &tracker{Watcher: w, sink: sink, preferIPv6: preferIPv6, wake: make(chan struct{}, 1), held: newHoldings()}
	t.update(func(w *work) { w.outdated, w.again = true, true })
	return t
}

// serviceKey is the "namespace/name" of the Service that an EndpointSlice belongs to.
func serviceKey(s *discoveryv1.EndpointSlice) string {
	return s.Namespace + "/" + s.Labels[discoveryv1.LabelServiceName]
}

// follow keeps the EndpointSlices of a resource or, if it is not nil, of someone else's informer.
// Each is kept under its Service's key and, for a gate, under the UID of each of its pods.
func (t *tracker) follow(r api.Resource, informer api.Informer) {
	keys := func(s *discoveryv1.EndpointSlice) []string {
		keys := []string{serviceKey(s)}
		for _, e := range s.Endpoints {
			if t.gate != nil && e.TargetRef != nil {
				keys = append(keys, string(e.TargetRef.UID))
			}
		}
		return keys
	}
	changed := func(old, now *discoveryv1.EndpointSlice) { t.touch(old, now) }
	handling := api.Handling[*discoveryv1.EndpointSlice]{Trim: trimSlice, Keys: keys, Changed: changed}
	followed := followOrMirror(t.Watcher, r, informer, handling)
	t.update(func(*work) { t.slices = followed })
}

func followOrMirror[T api.Object](w *api.Watcher, r api.Resource, informer api.Informer, h api.Handling[T]) api.Store[T] {
	if informer != nil {
		return api.Mirror(w, informer, h)
	}
	return api.Follow(w, r, h)
}

// touch has the Services of some slices, which may be nil, reported anew.
func (t *tracker) touch(slices ...*discoveryv1.EndpointSlice) {
	t.update(func(w *work) {
		for _, s := range slices {
			if s != nil {
				w.dirty.Add(serviceKey(s))
			}
		}
	})
}

// touchPod is touch for the slices that have one.
func (t *tracker) touchPod(uid types.UID) {
	t.update(func(w *work) {
		for _, s := range t.slices.Under(string(uid)) {
			w.dirty.Add(serviceKey(s))
		}
	})
}

func (t *tracker) update(change func(*work)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.pending)
	wake.Nudge(t.wake)
}

func (t *tracker) replan() { t.replanIf(true) }

// replanFor has the parts planned again that depend on some objects.
func (t *tracker) replanFor(keys ...parts.Key) {
	t.update(func(w *work) {
		w.outdated = true
		for _, key := range keys {
			w.changed.Add(key)
		}
	})
}

func (t *tracker) replanIf(needed bool) {
	if needed {
		t.update(func(w *work) { w.outdated = true })
	}
}

// retryListeners reports the plan again if the address of one could not be had, since it may be free by now.
func (t *tracker) retryListeners() {
	if slices.ContainsFunc(t.sink.Rejected(), func(p lb.Problem) bool { return p.Reason == lb.ReasonPortUnavailable }) {
		t.update(func(w *work) { w.outdated, w.again = true, true })
	}
}

func (t *tracker) take() work {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken := t.pending
	t.pending = work{}
	return taken
}

// A step is what has become of a plan's parts. Its function is to be told the revision that has them.
type step struct {
	gone, made []*plan.Plan
	applied    func(lb.Revision)
}

// run reports until the watcher's context ends. It tells makePlan the keys of the objects that have changed.
func (t *tracker) run(makePlan func(changed []parts.Key) step) error {
	var revision lb.Revision
	retry := time.NewTicker(surveyInterval)
	defer retry.Stop()
	for {
		select {
		case <-t.Done():
			return context.Cause(t)
		case <-retry.C:
			if len(t.held.withListeners) > 0 {
				t.retryListeners()
			}
		case <-t.wake:
		}
		todo := t.take()
		if (todo.again || todo.dirty.Has(t.zone.service)) && t.zone.learn(t.slices.Under(t.zone.service)) {
			todo.outdated, todo.again = true, true
		}
		if todo.outdated {
			next := makePlan(slices.Collect(maps.Keys(todo.changed)))
			if t.Err() != nil { // the plan may be from caches that were not filled
				return context.Cause(t)
			}
			reported, err := t.report(t.held.replace(next.gone, next.made), todo.again)
			if err = roster.UnlessRejected(err); err != nil {
				return err
			}
			revision = cmp.Or(reported, revision)
			next.applied(revision)
		}
		if todo.again {
			continue
		}
		for key := range todo.dirty {
			for service := range t.held.users[key] {
				if err := t.reportPods(service, t.held.services[service].targets); err != nil {
					return err
				}
			}
		}
	}
}

// report tells the Controller of a difference, or of the whole plan if that is asked for or needed.
// With nothing to tell, it returns 0.
func (t *tracker) report(d difference, whole bool) (lb.Revision, error) {
	whole = whole || d.listeners || lb.NeedsWhole(t.sink)
	if !whole && d.isEmpty() {
		return 0, nil
	}
	if !whole {
		snapshot, arrivals := t.snapshot(maps.Keys(d.services), d.certificates)
		revision, err := lb.ReplaceWithin(t, t.sink, store.Scope{Services: d.services, Certificates: d.certificates}, snapshot)
		t.gate.reported(d.services.Has, arrivals, revision)
		return revision, err
	}

	snapshot, arrivals := t.snapshot(maps.Keys(t.held.services), true)
	snapshot.Listeners = listenersOf(listOf(t.held.withListeners))
	revision, err := t.sink.ReplaceContext(t, snapshot)
	t.gate.reported(func(string) bool { return true }, arrivals, revision)
	return revision, err
}

// snapshot returns the held services among some names, with their pods, and those that wait at the gate.
func (t *tracker) snapshot(names iter.Seq[string], withCertificates bool) (snapshot lb.Snapshot, arrivals []arrival) {
	snapshot.Cause = "kubernetes"
	snapshot.Notes = notesOf(listOf(t.held.withNotes))
	if withCertificates {
		snapshot.Certificates = certificatesOf(listOf(t.held.withCertificates))
	}
	for _, s := range t.held.among(names) {
		pods, gated := t.endpoints(s.Name, s.targets)
		s.Endpoints = slices.Concat(s.Endpoints, pods)
		snapshot.Services = append(snapshot.Services, s.Service)
		arrivals = append(arrivals, gated...)
	}
	return snapshot, arrivals
}

func (t *tracker) reportPods(service string, targets []ingress.Target) error {
	endpoints, arrivals := t.endpoints(service, targets)
	revision, err := t.sink.ReplaceEndpointsContext(t, service, endpoints)
	t.gate.reported(func(name string) bool { return name == service }, arrivals, revision)
	return roster.UnlessRejected(err)
}

// endpoints takes a pod that is behind two of the targets from the first. It also returns those that wait at the gate.
func (t *tracker) endpoints(service string, targets []ingress.Target) (all []lb.Endpoint, arrivals []arrival) {
	var seen set.Set[string]
	// Other zones come before a target that is a backup, and HAProxy has just two ranks.
	hasBackups := slices.ContainsFunc(targets, func(target ingress.Target) bool { return target.Backup })
	for _, target := range targets {
		list, waiting := t.gate.admit(t.slices.Under(target.Key))
		distant := t.zone.distant(list, target.Port)
		for _, e := range Endpoints(list, target.Port, t.preferIPv6) {
			e.Weight = target.Weight
			e.Backup = target.Backup || !hasBackups && distant.Has(e.ID)
			if !seen.Add(e.ID) {
				continue
			}
			all = append(all, e)
			if pod := waiting[e.ID]; pod != nil {
				arrivals = append(arrivals, arrival{pod: pod, endpoint: lb.Selector{Service: service, ID: e.ID}})
			}
		}
	}
	return all, arrivals
}
