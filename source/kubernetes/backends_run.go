package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// Run implements [lb.Source].
func (b *Backends) Run(ctx context.Context, sink lb.Sink) error {
	o := b.options
	if err := o.check(); err != nil {
		return err
	}
	clients := api.Clients{Discovery: o.Client}
	if o.Client == nil && o.EndpointSlices == nil {
		var err error
		if clients, err = api.Connect(o.Config, "", ""); err != nil {
			return err
		}
		defer clients.Close()
	}

	w := api.NewWatcher(ctx)
	defer w.Stop()
	t := newTracker(w, sink, o.PreferIPv6)
	t.follow(api.Resource{Client: clients.Discovery, Name: "endpointslices", Namespaces: o.Namespaces}, o.EndpointSlices)
	if err := w.Sync(); err != nil {
		return err
	}
	select {
	case <-w.Done():
		return context.Cause(w)
	case <-b.begun:
	}

	services := &lazyServices{
		tracker:  t,
		resource: api.Resource{Client: clients.Core, Name: "services", Namespaces: o.Namespaces},
		informer: o.Services,
	}
	return t.run((&joiner{Backends: b, tracker: t, find: services.get, wanted: map[string]Desired{}}).makePlan)
}

// lazyServices follows the Services from the first time that one is needed, so that
// a controller which names its ports needs no right to them. Only the tracker's goroutine uses it.
type lazyServices struct {
	tracker  *tracker
	resource api.Resource
	informer api.Informer

	store api.Store[*corev1.Service]
	// refusal is why they may not be listed, once the API server has said so.
	refusal error
}

// get takes a "namespace/name", and returns nil if there is no such Service.
func (s *lazyServices) get(key string) (*corev1.Service, error) {
	if s.store == nil && s.refusal == nil {
		s.refusal = s.follow()
	}
	return s.store.Get(key), s.refusal
}

func (s *lazyServices) follow() error {
	t := s.tracker
	if s.informer == nil && s.resource.Client == nil {
		return errors.New("a port's number needs BackendOptions.Services, or Config with no Client")
	}
	if s.informer == nil {
		if err := s.resource.Probe(t); apierrors.IsForbidden(err) {
			t.Go(s.restartWhenAllowed)
			return fmt.Errorf("a port's number needs the right to list and watch Services: %w", err)
		}
	}
	changed := func(old, now *corev1.Service) {
		if old == nil || now == nil || !slices.EqualFunc(old.Spec.Ports, now.Spec.Ports, sameNumberAndName) {
			t.replanFor(plan.KeyOf(cmp.Or(old, now)))
		}
	}
	handling := api.Handling[*corev1.Service]{Trim: trimService, Changed: changed}
	s.store = followOrMirror(t.Watcher, s.resource, s.informer, handling)
	if s.informer == nil {
		return t.Sync()
	}
	if !t.SyncsWithin(informerPatience) { // each Service that comes later is a change, and is planned then
		return errors.New("a port's number needs the Service, and BackendOptions.Services have not synced")
	}
	return nil
}

// informerPatience is how long an embedder's informer, which may never be started, can hold up the other Backends.
const informerPatience = 3 * time.Second

func sameNumberAndName(a, b corev1.ServicePort) bool {
	return a.Port == b.Port && a.Name == b.Name && a.Protocol == b.Protocol
}

// restartWhenAllowed ends the run once the Services may be listed, so that the next run follows them.
func (s *lazyServices) restartWhenAllowed(ctx context.Context) {
	for wake.Pause(ctx, surveyInterval) {
		if s.resource.Probe(ctx) == nil {
			s.tracker.Fail(errors.New("it may list Services now, and starts anew"))
		}
	}
}
