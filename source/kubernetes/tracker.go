package kubernetes

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// A tracker fills a plan in with pods. A change to an EndpointSlice costs in proportion to its own Service.
type tracker struct {
	*api.Watcher
	sink       lb.Sink
	slices     api.Store[*discoveryv1.EndpointSlice]
	preferIPv6 bool
	// gate is nil unless pods are followed.
	gate *gate
	wake chan struct{}

	mu      sync.Mutex
	pending work
}

// work is what a tracker has yet to do.
type work struct {
	// dirty holds the keys of the Services whose pods have changed.
	dirty set.Set[string]
	// outdated is whether the plan may have changed, and again whether to report it even if it has not.
	outdated, again bool
}

func newTracker(w *api.Watcher, sink lb.Sink, preferIPv6 bool) *tracker {
	t := &tracker{Watcher: w, sink: sink, preferIPv6: preferIPv6, wake: make(chan struct{}, 1)}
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
	store := followOrMirror(t.Watcher, r, informer, api.Handling[*discoveryv1.EndpointSlice]{Keys: keys, Changed: changed})
	t.update(func(*work) { t.slices = store })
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

// run reports until the watcher's context ends. With each plan comes a function to tell the revision that has it.
func (t *tracker) run(makePlan func() (plan.Plan, func(lb.Revision))) error {
	var present plan.Plan
	var revision lb.Revision
	var users map[string][]string // the services that each Service feeds
	retry := time.NewTicker(surveyInterval)
	defer retry.Stop()
	for {
		select {
		case <-t.Done():
			return context.Cause(t)
		case <-retry.C:
			if len(present.Listeners) > 0 {
				t.retryListeners()
			}
		case <-t.wake:
		}
		todo := t.take()
		if todo.outdated {
			next, applied := makePlan()
			if t.Err() != nil { // the plan may be from caches that were not filled
				return context.Cause(t)
			}
			if todo.again || !reflect.DeepEqual(next, present) {
				var err error
				if revision, err = t.report(next); err != nil {
					return err
				}
				present, users, todo.dirty = next, usersOf(next), nil
			}
			applied(revision)
		}
		for key := range todo.dirty {
			for _, service := range users[key] {
				if err := t.reportPods(service, present.Targets[service]); err != nil {
					return err
				}
			}
		}
	}
}

func usersOf(p plan.Plan) map[string][]string {
	users := map[string][]string{}
	for service, targets := range p.Targets {
		for _, t := range targets {
			users[t.Key] = append(users[t.Key], service)
		}
	}
	return users
}

func (t *tracker) report(p plan.Plan) (lb.Revision, error) {
	snapshot := p.Snapshot
	snapshot.Services = slices.Clone(p.Services)
	snapshot.Cause = "kubernetes"
	var arrivals []arrival
	for i, s := range snapshot.Services {
		endpoints, gated := t.endpoints(s.Name, p.Targets[s.Name])
		snapshot.Services[i].Endpoints = slices.Concat(s.Endpoints, endpoints)
		arrivals = append(arrivals, gated...)
	}
	revision, err := t.sink.ReplaceContext(t, snapshot)
	t.gate.reported("", arrivals, revision)
	return revision, unlessRejected(err)
}

func (t *tracker) reportPods(service string, targets []ingress.Target) error {
	endpoints, arrivals := t.endpoints(service, targets)
	revision, err := t.sink.ReplaceEndpointsContext(t, service, endpoints)
	t.gate.reported(service, arrivals, revision)
	return unlessRejected(err)
}

// unlessRejected drops the error for a part, which the Controller shows.
func unlessRejected(err error) error {
	if errors.Is(err, lb.ErrRejected) {
		return nil
	}
	return err
}

// endpoints takes a pod that is behind two of the targets from the first. It also returns those that wait at the gate.
func (t *tracker) endpoints(service string, targets []ingress.Target) (all []lb.Endpoint, arrivals []arrival) {
	var seen set.Set[string]
	for _, target := range targets {
		list, waiting := t.gate.admit(t.slices.Under(target.Key))
		for _, e := range Endpoints(list, target.Port, t.preferIPv6) {
			e.Weight = target.Weight
			e.Backup = target.Backup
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
