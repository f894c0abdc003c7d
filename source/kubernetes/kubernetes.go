// Package kubernetes balances the pods of a Kubernetes cluster. It has three layers:
//
//   - [New] is a whole controller for Ingresses and Gateway API, as an [lb.Source].
//   - [Backends] is its lower half, for a controller that brings its own routes.
//   - [Endpoints] is a pure function, for one that has its own cache of EndpointSlices too.
//
// A source reports nothing until its caches have synced, and when it loses the
// API server its last state serves on. All that is exported is safe for concurrent use.
package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/rest"

	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/kube/parts"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/lb"
)

// Options configure the source.
type Options struct {
	// Kubeconfig is the path of one, and Context picks from it. Default: the pod's
	// service account or, outside a cluster, $KUBECONFIG and ~/.kube/config.
	Kubeconfig, Context string
	// Config, if set, is used in their place.
	Config *rest.Config

	// Namespaces are the namespaces to follow. Default: all.
	Namespaces []string
	// IngressClass is the name of the class to serve. Default "lbctl".
	IngressClass string
	// Controller is the name by which an IngressClass or GatewayClass is ours too. Default [DefaultController].
	Controller string
	// PublishAddress lists the IP addresses and host names to write to the status of each Ingress and Gateway.
	PublishAddress []string
	// PublishService is the "namespace/name" of a Service whose addresses are written in their place.
	PublishService string
	// IngressStatus says whether to write those addresses to Ingresses. By default they are written,
	// but not over the addresses of another controller whose IngressClass it is.
	IngressStatus *bool
	// PreferIPv6 picks that address of a pod that has both kinds.
	PreferIPv6 bool
	// Zone is the zone whose hints in EndpointSlices are followed. Default: this pod's, if it is behind PublishService.
	Zone string

	// DefaultCertificate is the "namespace/name" of the Secret for the clients that no other certificate fits.
	DefaultCertificate string
	// ExternalNames lets an Ingress lead out of the cluster, through a Service of that type.
	ExternalNames bool
	// TCPServices gives each of some listeners to a Service, as "NAMESPACE/NAME:PORT", with ":PROXY" after it for that protocol.
	TCPServices map[string]string

	// GatewayAddresses has the ranges from which each Gateway gets its own address. Default: they share the published ones.
	GatewayAddresses []netip.Prefix
	// NginxDefaults reads paths and tls as ingress-nginx does, and gives a host with a certificate a redirect and HSTS.
	NginxDefaults bool
	// NginxConfig has keys of ingress-nginx's ConfigMap. A restriction there that cannot be enforced closes every Ingress.
	NginxConfig map[string]string
	// A host belongs to the namespace that had it first, which is recorded in a Lease. Others may use it if that one
	// names them in the annotation lbctl.share_hosts, or if their routes attach to a Gateway that it has or uses.
	// TieHosts keeps those routes off too.
	TieHosts bool
	// UntieHosts lets every namespace use every host, as "tie_hosts: false" does. TieHosts overrides it.
	UntieHosts bool
	// Annotations has a function for each annotation of your own that an Ingress may have.
	Annotations map[string]AnnotationFunc

	// ReadinessGate follows pods, and sets the condition [ReadinessGate] of those that have that gate.
	ReadinessGate bool
	// LeaseNamespace is where replicas keep the Leases by which they know each other.
	// Default: that of PublishService, or else the pod's or the kubeconfig's.
	LeaseNamespace string
}

// DefaultController is the usual [Options.Controller].
const DefaultController = "github.com/lbctl/lbctl"

// AnnotationFunc applies an annotation's value to one of an Ingress's routes, and to the settings that it wants
// for that route's service. It must not change the Ingress. After an error the route refuses every request,
// and the Ingress gets an Event.
type AnnotationFunc = func(ingress *networkingv1.Ingress, value string, route *lb.Route, service *lb.Service) error

// New returns a source with the given name. It serves the Ingresses and Gateways
// of its classes, and the Services that have the annotation lbctl.service.
//
// An Ingress's backend becomes the service "NAMESPACE.SERVICE.PORT", and an annotated Service "NAMESPACE.NAME".
func New(name string, options Options) lb.Source {
	options.IngressClass = cmp.Or(options.IngressClass, "lbctl")
	options.Controller = cmp.Or(options.Controller, DefaultController)
	options.Namespaces = slices.Clone(options.Namespaces)
	options.PublishAddress = slices.Clone(options.PublishAddress)
	options.GatewayAddresses = slices.Clone(options.GatewayAddresses)
	options.Annotations = maps.Clone(options.Annotations)
	options.NginxConfig = maps.Clone(options.NginxConfig)
	options.TCPServices = maps.Clone(options.TCPServices)
	return &source{name: name, options: options, id: strings.ToLower(rand.Text()[:8])}
}

type source struct {
	name    string
	options Options
	// id tells this replica from the others.
	id      string
	planner plan.Planner
}

func (s *source) Name() string { return s.name }

func (s *source) Run(ctx context.Context, sink lb.Sink) error {
	clients, err := api.Connect(s.options.Config, s.options.Kubeconfig, s.options.Context)
	if err != nil {
		return err
	}
	defer clients.Close()
	for {
		if err := s.follow(ctx, clients, sink); !errors.Is(err, errOfferChanged) {
			return err
		}
	}
}

// follow reports for as long as the cluster offers what it does now.
func (s *source) follow(ctx context.Context, clients api.Clients, sink lb.Sink) error {
	kinds := newKinds(clients, s.options)
	offer, err := kinds.survey(ctx)
	if err != nil {
		return err
	}
	w := api.NewWatcher(ctx)
	replicas := newReplicas(kinds.leases, s.id)
	defer replicas.leaveIfEnded(ctx)
	defer w.Stop()

	t := newTracker(w, sink, s.options.PreferIPv6)
	t.zone = newZone(s.options)
	status := newWriter(s, clients, t, replicas)
	gate := newGate(clients, t, replicas)
	if offer.has(kinds.leases) {
		replicas.follow(w, status.touchAll, gate.nudge, t.replan)
	}
	if s.options.ReadinessGate && offer.has(kinds.pods, kinds.leases) {
		gate.follow(kinds.pods)
	}
	t.follow(kinds.slices, nil)
	c := followCluster(s, kinds, offer, t, replicas, status.touch)
	if err := w.Sync(); err != nil {
		return err
	}

	lb.NotePassedOver(sink, c.passedOver)
	defer lb.NotePassedOver(sink, nil)
	w.Go(func(ctx context.Context) { w.Fail(kinds.awaitChange(ctx, offer)) })
	w.Go(func(ctx context.Context) { status.run(ctx, c) })
	w.Go(gate.run)
	s.planner.Doubt()
	return t.run(func(changed []parts.Key) step {
		planned, next := c.makePlan(changed, status.lastError(), gate.lastError(), replicas.lastError())
		next.applied = func(revision lb.Revision) { status.applied(planned, revision) }
		return next
	})
}
