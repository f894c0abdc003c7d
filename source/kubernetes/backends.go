package kubernetes

import (
	"context"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/lb"
)

// Backend is a service whose endpoints are the pods behind a Kubernetes Service.
type Backend struct {
	// Service has the name, routes and settings. Without Health, the pods' readiness is the only check.
	// Backends with one name are joined.
	Service lb.Service
	// Namespace and Name are those of the Kubernetes Service. Port is the name of its port, or "" for its only one.
	Namespace, Name, Port string
}

// BackendOptions configure [Backends].
type BackendOptions struct {
	// Client is one for discovery.k8s.io/v1, such as a clientset's DiscoveryV1().RESTClient().
	Client rest.Interface
	// Config is used to make one, if there is no Client. Default: as in [Options].
	Config *rest.Config
	// Namespaces and PreferIPv6 are as in [Options].
	Namespaces []string
	PreferIPv6 bool
}

// Backends is an [lb.Source] for a controller that has routes of its own. It
// follows the EndpointSlices of the backends that it is given, and needs the
// right to list and watch those alone.
type Backends struct {
	name    string
	options BackendOptions
	// given closes at the first Set.
	given chan struct{}

	mu     sync.Mutex
	plan   *plan
	replan func()
}

// NewBackends returns a source with the given name.
func NewBackends(name string, options BackendOptions) *Backends {
	options.Namespaces = slices.Clone(options.Namespaces)
	return &Backends{name: name, options: options, given: make(chan struct{}), replan: func() {}}
}

// Set replaces all the backends and certificates, which the caller must not change afterwards.
// Until the first call nothing is reported, and what is stored serves on: so
// make that call only when your own caches have synced.
func (b *Backends) Set(backends []Backend, certificates ...lb.Certificate) {
	var p plan
	var r roster.Roster
	for _, backend := range backends {
		key := backend.Namespace + "/" + backend.Name
		r.Add("the backend on "+key, backend.Service)
		p.feed(backend.Service.Name, target{key: key, port: backend.Port})
	}
	trustReadiness(&r)
	p.Snapshot = r.Snapshot
	p.Certificates = certificates

	b.mu.Lock()
	if b.plan == nil {
		close(b.given)
	}
	b.plan = &p
	replan := b.replan
	b.mu.Unlock()
	replan()
}

// Name implements [lb.Source].
func (b *Backends) Name() string { return b.name }

// Run implements [lb.Source].
func (b *Backends) Run(ctx context.Context, sink lb.Sink) error {
	client := b.options.Client
	if client == nil {
		api, err := connect(Options{Config: b.options.Config})
		if err != nil {
			return err
		}
		defer api.close()
		client = api.discovery
	}
	t := newTracker(ctx, client, b.options.Namespaces, b.options.PreferIPv6)
	defer t.stop()
	select {
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	case <-b.given:
	}

	latestPlan := func() plan {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.replan = t.replan
		return *b.plan
	}
	return t.run(sink, latestPlan, func(lb.Revision) {})
}
