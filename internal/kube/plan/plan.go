// Package plan works out what a cluster's objects ask for. It joins the plans of
// the packages ingress and gateway, which compete for hosts. It does no I/O.
//
// The plan is in parts, and a change makes only its own part anew. Ingresses, annotated Services and routes are in one part
// if they share a host, a Service or a certificate, or if a wildcard or a default backend of one could take another's requests.
// Classes, Gateways, ListenerSets, policies and grants bear on all parts.
// So does any object that they name, such as a Gateway's Secret.
package plan

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/kube/gateway"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/parts"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// Input is a cluster's objects, and how to serve them. The planner fills in the options that join the two kinds.
type Input struct {
	// Find returns the object with a [KeyOf], or nil.
	Find    func(parts.Key) metav1.Object
	Classes []*networkingv1.IngressClass
	// Ingresses lists them, for when a class has changed.
	Ingresses func() []*networkingv1.Ingress
	// Gateways lists the objects of Gateway API. It need list no routes, and have no functions that find objects.
	Gateways func() gateway.Objects

	IngressOptions  ingress.Options
	GatewaySettings gateway.Settings
}

// KindOf returns the kind in the keys of a type's objects.
func KindOf[T metav1.Object]() string { return reflect.TypeFor[T]().Elem().Name() }

// KeyOf returns an object's kind, with its "namespace/name", or just its name if it has no namespace.
func KeyOf(o metav1.Object) parts.Key {
	return parts.Key{Kind: reflect.TypeOf(o).Elem().Name(), Name: strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/")}
}

// Plan is a snapshot without its pods, and where each service gets them. It never changes.
type Plan struct {
	lb.Snapshot
	Targets map[string][]ingress.Target
}

// A Part is the plan for some objects, with what became of each.
type Part struct {
	Plan
	// Members has the keys of those objects.
	Members   []parts.Key
	Ingresses []*ingress.Result
	Gateways  *gateway.Plan
	// Ties has the namespace that each host belongs to.
	Ties map[string]string

	memory *ingress.Planner
}

// An Update has the parts that are no longer in force, and those that are now.
type Update struct{ Gone, Made []*Part }

// Planner keeps the parts that are in force. The zero value is ready. It is for one goroutine at a time.
type Planner struct {
	parts parts.Set[*Part]
	last  Input
	frame *gateway.Frame
	// framed has the keys of the objects that the frame has asked for.
	framed set.Set[parts.Key]
}

// theFrame is the member that stands for the Gateways themselves, and for what the operator asks for.
var theFrame = parts.Key{Kind: "Gateways"}

// Plan takes the keys of the objects that have come, changed or gone since the last call.
func (p *Planner) Plan(in Input, changed []parts.Key) Update {
	if p.frame == nil || !sameOptions(p.last, in) || slices.ContainsFunc(changed, p.bearsOnAll) {
		p.makeFrame(in)
		changed = slices.Concat(changed, p.parts.Members(), []parts.Key{theFrame})
		for _, i := range in.Ingresses() {
			changed = append(changed, KeyOf(i))
		}
	}
	if before, now := p.last.IngressOptions.Ties, in.IngressOptions.Ties; !isSameMap(before, now) {
		changed = slices.Concat(changed, retied(before, now))
	}
	p.last = in

	r := &round{Input: in, frame: p.frame}
	made := p.parts.Update(r, changed)
	return Update{Gone: r.dropped, Made: made}
}

// Doubt has the next call plan everything, for when objects may have changed or gone unseen.
func (p *Planner) Doubt() { p.frame = nil }

func (p *Planner) bearsOnAll(key parts.Key) bool {
	kinds := []string{"IngressClass", "GatewayClass", "Gateway", "ListenerSet", "BackendTLSPolicy", "ReferenceGrant"}
	return slices.Contains(kinds, key.Kind) || p.framed.Has(key)
}

// sameOptions compares those that can change while a source runs.
func sameOptions(a, b Input) bool {
	return reflect.DeepEqual(a.GatewaySettings, b.GatewaySettings) &&
		reflect.DeepEqual(a.IngressOptions.Listeners, b.IngressOptions.Listeners)
}

func (p *Planner) makeFrame(in Input) {
	p.framed = nil
	objects := in.Gateways()
	in.findFor(&objects, func(key parts.Key) { p.framed.Add(key) })
	in.GatewaySettings.Annotated = annotated
	p.frame = gateway.NewFrame(objects, in.GatewaySettings)
}

func isSameMap(a, b map[string]string) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

// retied returns the keys of the hosts that two records give to different namespaces.
func retied(before, now map[string]string) (hosts []parts.Key) {
	for _, pair := range [][2]map[string]string{{before, now}, {now, before}} {
		for host, namespace := range pair[0] {
			if pair[1][host] != namespace {
				hosts = append(hosts, parts.Key{Kind: hostKind, Name: host})
			}
		}
	}
	return hosts
}

// isMember reports whether an object, which may be nil, is one that parts are made of.
func (in Input) isMember(o metav1.Object) bool {
	switch o := o.(type) {
	case *networkingv1.Ingress:
		return in.IngressOptions.Serves(o, in.Classes)
	case *corev1.Service:
		return labels.Any(o.Annotations)
	case *v1.HTTPRoute, *v1.GRPCRoute, *v1.TLSRoute, *v1.TCPRoute:
		return true
	default:
		return false
	}
}

// findFor gives objects their functions, which tell asked of each key.
func (in Input) findFor(objects *gateway.Objects, asked func(parts.Key)) {
	objects.Service = finder[*corev1.Service](in, asked)
	objects.Secret = finder[*corev1.Secret](in, asked)
	objects.ConfigMap = finder[*corev1.ConfigMap](in, asked)
	objects.Namespace = finder[*corev1.Namespace](in, asked)
}

func finder[T metav1.Object](in Input, asked func(parts.Key)) func(name string) T {
	return func(name string) T {
		key := parts.Key{Kind: KindOf[T](), Name: name}
		asked(key)
		found, _ := in.Find(key).(T)
		return found
	}
}
