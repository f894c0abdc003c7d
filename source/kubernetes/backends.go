package kubernetes

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// Backend is a service whose endpoints are the pods behind a Kubernetes Service.
//
// Backends with one Service.Name are joined: their routes and their pods add up, and each one's rules stay on its own
// routes. One that cannot join an older one is left out whole, with a problem, and its restricted routes answer 403:
// it has other settings, other restrictions for the whole service, or pods that would lose their restrictions.
type Backend struct {
	// Service has the name, routes and settings. Without Health, the pods' readiness is the only check.
	Service lb.Service
	// Namespace and Name are those of the Kubernetes Service.
	// With no Name it has no pods, as suits a Backend whose routes only redirect or split.
	Namespace, Name string
	// Port is the name of that Service's port, or its number, as in "http" or "80". Default: its only port.
	Port string
}

// Desired is all that one object, or a whole controller, wants of [Backends]. The caller must not change it afterwards.
type Desired struct {
	Backends []Backend
	// Certificates and Listeners are as in [lb.Snapshot].
	Certificates []lb.Certificate
	Listeners    []lb.Listener
}

// BackendOptions configure [Backends].
type BackendOptions struct {
	// EndpointSlices and Services are informers that you run: those of a manager's cache or, in a test, of a fake clientset.
	// With EndpointSlices set, Backends asks no API server itself. Services is needed only for a port's number.
	EndpointSlices, Services Informer

	// Client is a client for discovery.k8s.io/v1, such as a clientset's DiscoveryV1().RESTClient().
	// It cannot find a port's number.
	Client rest.Interface
	// Config is used if there is no informer and no Client. Default: as in [Options].
	Config *rest.Config
	// Namespaces are the namespaces to follow through Client or Config. Default: all.
	Namespaces []string
	// PreferIPv6 is as in [Options].
	PreferIPv6 bool
}

func (o BackendOptions) check() error {
	if client, isPlain := o.Client.(*rest.RESTClient); isPlain && client == nil {
		return errors.New("BackendOptions.Client is nil, as a fake clientset's is: give its informer as EndpointSlices")
	}
	return nil
}

// Informer is an informer of client-go or of controller-runtime.
type Informer interface {
	AddEventHandler(cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// Backends is an [lb.Source] for a controller that has routes of its own. It follows the pods of the backends that it is
// given. It needs the right to list and watch EndpointSlices and, once a port is given by its number, Services.
//
// Begin with [Backends.ReplaceObjects], [Backends.Replace] or [Backends.Set], when your own caches have synced.
// Until then nothing is reported, and what is stored serves on, so a restart drops no route.
//
// The methods that return a revision wait until the Controller has been told. Once [lb.Controller.Wait] returns for
// that revision, HAProxy has all but what [Backends.Problems] lists. If ctx ends first, the change is made all the same.
type Backends struct {
	name    string
	options BackendOptions
	// begun closes when the first whole state is given.
	begun chan struct{}

	mu sync.Mutex
	// objects has what each object wants, by its key. It is nil until begun closes.
	objects map[string]Desired
	// changed holds the keys of those that have changed since the last plan.
	changed set.Set[string]
	// tracker is the last run's tracker, once its caches are filled, and planned has the parts that it has reported.
	tracker *tracker
	planned set.Set[*joined]
	// edits counts the changes so far. The one numbered reported has the revision, and progress tells when those change.
	edits, reported int
	revision        lb.Revision
	progress        wake.Signal
}

// NewBackends returns a source with the given name.
func NewBackends(name string, options BackendOptions) *Backends {
	options.Namespaces = slices.Clone(options.Namespaces)
	return &Backends{name: name, options: options, begun: make(chan struct{})}
}

// Name implements [lb.Source].
func (b *Backends) Name() string { return b.name }

// ReplaceObjects replaces everything with what some objects want, each under a key of your choice, such as "namespace/name".
func (b *Backends) ReplaceObjects(ctx context.Context, objects map[string]Desired) (lb.Revision, error) {
	return b.await(ctx, b.replace(objects))
}

// Replace is [Backends.ReplaceObjects] for a controller that always gives everything at once.
func (b *Backends) Replace(ctx context.Context, desired Desired) (lb.Revision, error) {
	return b.ReplaceObjects(ctx, map[string]Desired{"": desired})
}

// Set is [Backends.Replace], and does not wait.
func (b *Backends) Set(backends []Backend, certificates ...lb.Certificate) {
	b.replace(map[string]Desired{"": {Backends: backends, Certificates: certificates}})
}

// SetObject replaces what one object wants, and leaves the others alone. It fails before the first ReplaceObjects.
func (b *Backends) SetObject(ctx context.Context, key string, desired Desired) (lb.Revision, error) {
	b.mu.Lock()
	present, exists := b.objects[key]
	number := b.edits
	b.mu.Unlock()
	if exists && reflect.DeepEqual(present, desired) {
		return b.await(ctx, number)
	}
	return b.editObject(ctx, key, func() { b.objects[key] = desired })
}

// DeleteObject removes what one object wanted, if anything. It fails before the first ReplaceObjects.
func (b *Backends) DeleteObject(ctx context.Context, key string) (lb.Revision, error) {
	return b.editObject(ctx, key, func() { delete(b.objects, key) })
}

func (b *Backends) editObject(ctx context.Context, key string, change func()) (lb.Revision, error) {
	select {
	case <-b.begun:
		return b.await(ctx, b.edit(func() {
			change()
			b.changed.Add(key)
		}))
	default:
		return 0, errors.New("call ReplaceObjects first, with every object: one alone would remove the stored routes of the rest")
	}
}

func (b *Backends) replace(objects map[string]Desired) (number int) {
	return b.edit(func() {
		if b.objects == nil {
			close(b.begun)
		}
		for key := range b.objects {
			b.changed.Add(key)
		}
		for key := range objects {
			b.changed.Add(key)
		}
		b.objects = make(map[string]Desired, len(objects))
		maps.Copy(b.objects, objects)
	})
}

// edit makes a change to the objects under the lock, and returns its number.
func (b *Backends) edit(change func()) (number int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.edits++
	if b.tracker != nil {
		b.tracker.replan()
	}
	return b.edits
}

// await returns once the change with a number has been reported.
func (b *Backends) await(ctx context.Context, number int) (lb.Revision, error) {
	if err := b.options.check(); err != nil {
		return 0, err
	}
	for {
		b.mu.Lock()
		reported, revision, next := b.reported, b.revision, b.progress.Next()
		b.mu.Unlock()
		if reported >= number {
			return revision, nil
		}
		select {
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		case <-next:
		}
	}
}

// Problems returns what is not in force, as [lb.Sink.Rejected] does. It also has each route of a Backend that could not join,
// and each whose Service or port is missing. A port's name is looked for in the EndpointSlices, which list none without pods.
func (b *Backends) Problems() []lb.Problem {
	b.mu.Lock()
	t, planned := b.tracker, slices.Collect(maps.Keys(b.planned))
	b.mu.Unlock()
	if t == nil {
		return nil
	}
	var list []lb.Problem
	for _, part := range planned {
		list = append(list, part.problems...)
		for _, m := range part.members {
			if reason, message := m.missing(t.slices.Under(m.target.Key)); reason != "" {
				list = append(list, m.problems(reason, message)...)
			}
		}
	}
	slices.SortStableFunc(list, func(a, b lb.Problem) int { return strings.Compare(a.Subject, b.Subject) })
	return append(t.sink.Rejected(), list...)
}
