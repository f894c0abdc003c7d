// Package kubernetes balances the pods of a Kubernetes cluster. It has three layers:
//
//   - [New] is a whole ingress controller, as an [lb.Source].
//   - [Backends] is its lower half, for a controller that brings its own routes.
//   - [Endpoints] is a pure function, for one that has its own cache of EndpointSlices too.
//
// A source reports nothing until its caches have synced, and when it loses the
// API server its last state serves on. All that is exported is safe for concurrent use.
package kubernetes

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/rest"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/lb"
)

// Options configure the source.
type Options struct {
	// Kubeconfig is the path of one, and Context picks from it. Default: the pod's
	// service account or, outside a cluster, $KUBECONFIG and ~/.kube/config.
	Kubeconfig, Context string
	// Config, if set, is used in their place.
	Config *rest.Config

	// Namespaces are those to follow. Default: all.
	Namespaces []string
	// IngressClass is the name of the class to serve. Default "lbctl".
	IngressClass string
	// PublishAddress lists the IP addresses and host names to write to each Ingress's status.
	PublishAddress []string
	// PublishService is the "namespace/name" of a Service whose addresses are written in their place.
	PublishService string
	// PreferIPv6 picks that address of a pod that has both kinds.
	PreferIPv6 bool
}

// New returns a source with the given name. It serves the Ingresses of its
// class, and the Services that have the annotation lbctl.service.
//
// An Ingress's backend becomes the service "NAMESPACE.SERVICE.PORT", and an annotated Service "NAMESPACE.NAME".
func New(name string, options Options) lb.Source {
	options.IngressClass = cmp.Or(options.IngressClass, "lbctl")
	options.Namespaces = slices.Clone(options.Namespaces)
	options.PublishAddress = slices.Clone(options.PublishAddress)
	return &source{name: name, options: options}
}

type source struct {
	name    string
	options Options
	memory  roster.Memory
}

func (s *source) Name() string { return s.name }

func (s *source) Run(ctx context.Context, sink lb.Sink) error {
	o := s.options
	api, err := connect(o)
	if err != nil {
		return err
	}
	defer api.close()
	t := newTracker(ctx, api.discovery, o.Namespaces, o.PreferIPv6)
	defer t.stop()
	c := &cluster{
		Options:   o,
		memory:    &s.memory,
		services:  follow[*corev1.Service](t.watcher, api.core, "services", "", t.replanOn),
		secrets:   follow[*corev1.Secret](t.watcher, api.core, "secrets", "type="+string(corev1.SecretTypeTLS), t.replanOn),
		ingresses: follow[*networkingv1.Ingress](t.watcher, api.networking, "ingresses", "", t.replanOn),
	}
	w := newWriter(api, c, sink, s.name, t.replan)
	t.group.Go(func() { w.run(t.ctx) })
	return t.run(sink, func() plan { return c.plan(w) }, w.applied)
}
