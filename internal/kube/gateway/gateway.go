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
	// Refusals has the verdicts on the HostClaims of an earlier plan from the same objects.
	Refusals map[HostClaim]error
}

// Plan is what a cluster's objects ask for.
type Plan struct {
	// Snapshot has no endpoints.
	lb.Snapshot
	// Targets says where each service gets them.
	Targets map[string]Target
	// Borrows is whether a Gateway uses a listener of the config.
	Borrows    bool
	HostClaims []HostClaim

	controller string
	// These have the outcome for each object that is ours.
	parents  map[types.UID]*parent
	routes   map[types.UID]*route
	policies map[types.UID]*policy
}

// Target is a Service's port.
type Target struct {
	// Key is the Service's "namespace/name", and Port is the port's name.
	Key, Port string
}

type translator struct {
	Objects
	Settings
	*Plan
	gateways []*gateway
	sockets  []*socket
	// byKey has the parents by "Kind namespace/name", and byService the policies by their target's key, oldest first.
	byKey     map[string]*parent
	byService map[string][]*policy
	// services has the place of each in the snapshot, and taken the Gateway whose route has some requests.
	services map[string]int
	taken    map[string]*gateway
	// tieBreaks counts the routes that have each time of creation.
	tieBreaks map[int64]time.Duration
}

// Translate makes the plan. The same objects, in any order, give the same one.
func Translate(objects Objects, settings Settings) *Plan {
	t := &translator{
		Objects:  objects,
		Settings: settings,
		Plan: &Plan{
			Targets:    map[string]Target{},
			controller: settings.Controller,
			parents:    map[types.UID]*parent{},
			routes:     map[types.UID]*route{},
			policies:   map[types.UID]*policy{},
		},
		byKey:     map[string]*parent{},
		byService: map[string][]*policy{},
		services:  map[string]int{},
		taken:     map[string]*gateway{},
		tieBreaks: map[int64]time.Duration{},
	}
	t.readGateways()
	for i, g := range t.gateways {
		g.rank = i
	}
	t.readListenerSets()
	t.assignAddresses()
	t.openSockets()
	t.readPolicies()
	for _, r := range t.readRoutes() {
		t.attach(r)
	}
	t.isolateListeners()
	t.dropUnused()
	t.noteFaults()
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
