// Package gateway turns the objects of Kubernetes' Gateway API into listeners and services, and
// what became of those into each object's status. It does no I/O.
//
// Of lbctl it uses the public API alone, as a controller of anyone else's would.
package gateway

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/apis/v1beta1"

	"github.com/lbctl/lbctl/lb"
)

// Prefix begins the name of each listener and service that is made here. No namespace can begin so.
const Prefix = "gw_"

// Objects are what a cluster has. None is changed.
type Objects struct {
	Classes      []*v1.GatewayClass
	Gateways     []*v1.Gateway
	ListenerSets []*v1.ListenerSet
	HTTPRoutes   []*v1.HTTPRoute
	GRPCRoutes   []*v1.GRPCRoute
	TLSRoutes    []*v1.TLSRoute
	TCPRoutes    []*v1.TCPRoute
	Policies     []*v1.BackendTLSPolicy
	Grants       []*v1beta1.ReferenceGrant

	// These take a "namespace/name", or a namespace's name, and return nil if there is none.
	Service   func(key string) *corev1.Service
	Secret    func(key string) *corev1.Secret
	ConfigMap func(key string) *corev1.ConfigMap
	Namespace func(name string) *corev1.Namespace
}

// AddRoute adds an object to the list of its kind, if it is a route.
func (o *Objects) AddRoute(object metav1.Object) {
	switch r := object.(type) {
	case *v1.HTTPRoute:
		o.HTTPRoutes = append(o.HTTPRoutes, r)
	case *v1.GRPCRoute:
		o.GRPCRoutes = append(o.GRPCRoutes, r)
	case *v1.TLSRoute:
		o.TLSRoutes = append(o.TLSRoutes, r)
	case *v1.TCPRoute:
		o.TCPRoutes = append(o.TCPRoutes, r)
	}
}

// Settings say which Gateways to serve, and where.
type Settings struct {
	// Controller is the name that our classes have for us.
	Controller string
	// Pool has the addresses from which each Gateway gets its own.
	Pool []netip.Prefix

	// Without a pool, Gateways share the Published addresses, and those of the config's Listeners that suit them.
	Published []string
	Listeners []lb.Listener
	// Ports, unless it is nil, has those that are open at the published addresses, with the local port that each leads to.
	Ports map[int32]int32

	// Annotated returns the settings that a Service's annotations give, or the rules that a route's do.
	Annotated func(kind string, o metav1.Object) (lb.Service, error)
}

// A Frame is what the objects other than routes come to: the listeners that routes can attach to. It never changes.
type Frame struct {
	// Borrows is whether a Gateway uses a listener of the config.
	Borrows bool

	settings Settings
	grants   []*v1beta1.ReferenceGrant
	gateways []*gateway
	sockets  []*socket
	// opened has the sockets that are not the config's.
	opened []lb.Listener
	// parents and policies have the outcome for each that is ours.
	parents  map[types.UID]*parent
	policies map[types.UID]*policy
	// byKey has the parents by "Kind namespace/name", and byService the policies by their target's key, oldest first.
	byKey     map[string]*parent
	byService map[string][]*policy
}

// Plan is what some routes ask for, and perhaps the Gateways themselves.
type Plan struct {
	// Snapshot has no endpoints.
	lb.Snapshot
	// Targets says where each service gets them.
	Targets    map[string]Target
	HostClaims []HostClaim
	// Hosts has those for which it wanted a route. Of Gateway API's objects, only those that want the same bear on each other.
	Hosts []string

	frame *Frame
	// routes has the outcome for each that is ours.
	routes   map[types.UID]*route
	attached map[attached]bool
	uses     map[policyUse]bool
}

// Target is a Service's port.
type Target struct {
	// Key is the Service's "namespace/name", and Port is the port's name.
	Key, Port string
}

// A translator makes a frame or, from that, a plan.
type translator struct {
	Objects
	Settings
	*Frame
	*Plan
	refusals map[HostClaim]error
	// outranked has why a listener's certificate is not served for some host.
	outranked map[*listener]*fault
	// services has the place of each in the snapshot, and taken the Gateway whose route has some requests.
	services map[string]int
	taken    map[string]*gateway
	// tieBreaks counts the routes of a host that have one time of creation.
	tieBreaks map[hostAndSecond]time.Duration
}

// NewFrame reads all but the routes. The same objects, in any order, give the same frame.
func NewFrame(objects Objects, settings Settings) *Frame {
	f := &Frame{
		settings:  settings,
		grants:    objects.Grants,
		parents:   map[types.UID]*parent{},
		policies:  map[types.UID]*policy{},
		byKey:     map[string]*parent{},
		byService: map[string][]*policy{},
	}
	t := &translator{Objects: objects, Settings: settings, Frame: f, Plan: &Plan{}}
	t.readGateways()
	for i, g := range t.gateways {
		g.rank = i
	}
	t.readListenerSets()
	t.assignAddresses()
	t.openSockets()
	t.readPolicies()
	return f
}

// Translate makes the plan for the routes among some objects and, if withGateways is set, for the Gateways' own listeners
// and certificates. The refusals are the verdicts on the HostClaims of an earlier plan from the same objects.
func (f *Frame) Translate(routes Objects, withGateways bool, refusals map[HostClaim]error) *Plan {
	routes.Grants = f.grants
	t := &translator{
		Objects:  routes,
		Settings: f.settings,
		Frame:    f,
		Plan: &Plan{
			Targets:  map[string]Target{},
			frame:    f,
			routes:   map[types.UID]*route{},
			attached: map[attached]bool{},
			uses:     map[policyUse]bool{},
		},
		refusals:  refusals,
		outranked: map[*listener]*fault{},
		services:  map[string]int{},
		taken:     map[string]*gateway{},
		tieBreaks: map[hostAndSecond]time.Duration{},
	}
	if withGateways {
		t.Snapshot.Listeners = f.opened
		for _, s := range f.sockets {
			t.addCertificates(s)
		}
	}
	for _, r := range t.readRoutes() {
		t.attach(r)
	}
	if withGateways {
		t.isolateListeners()
		t.noteGatewayFaults()
	}
	t.dropUnused()
	t.noteRouteFaults()
	return t.Plan
}

// A fault is why a condition does not hold.
type fault struct{ reason, message string }

func faultf[R ~string](reason R, format string, args ...any) *fault {
	return &fault{reason: string(reason), message: fmt.Sprintf(format, args...)}
}

func keyOf(o metav1.Object) string { return o.GetNamespace() + "/" + o.GetName() }

// oldestFirst returns a copy in the order that settles conflicts.
func oldestFirst[T metav1.Object](objects []T) []T {
	return slices.SortedStableFunc(slices.Values(objects), func(a, b T) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(keyOf(a), keyOf(b)))
	})
}

// text returns the value of an optional field, or its default.
func text[T ~string](value *T, otherwise string) string {
	if value == nil {
		return otherwise
	}
	return string(*value)
}

func texts[T ~string](values []T) (list []string) {
	for _, v := range values {
		list = append(list, string(v))
	}
	return list
}
