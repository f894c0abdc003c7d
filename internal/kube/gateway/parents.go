package gateway

import (
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
)

const (
	kindGateway     = "Gateway"
	kindListenerSet = "ListenerSet"
)

// A parent has listeners for routes to attach to. It is a Gateway or a ListenerSet.
type parent struct {
	metav1.Object
	kind      string
	gateway   *gateway
	listeners []*listener
	refused   *fault
}

func (p *parent) String() string { return p.kind + " " + keyOf(p) }

type gateway struct {
	*v1.Gateway
	// rank is its place among them all, oldest first.
	rank int
	// parents has its own, and then its ListenerSets, oldest first.
	parents []*parent

	// addresses are what clients connect to. The Gateway is bound to binds or, with none, shares the published ones.
	addresses  []string
	binds      []netip.Addr
	unassigned *fault

	// clientCertificate is the PEM to show its backends.
	clientCertificate string
	unresolved        *fault
}

func (t *translator) readGateways() {
	for _, object := range oldestFirst(t.Gateways) {
		i := slices.IndexFunc(t.Classes, func(c *v1.GatewayClass) bool { return c.Name == string(object.Spec.GatewayClassName) })
		if i < 0 || string(t.Classes[i].Spec.ControllerName) != t.Controller {
			continue
		}
		g := &gateway{Gateway: object}
		t.gateways = append(t.gateways, g)
		p := t.addParent(g, kindGateway, object)
		p.refused = g.unsupported(t.Classes[i])
		for _, spec := range g.Spec.Listeners {
			p.listeners = append(p.listeners, t.readListener(p, spec))
		}
		if tls := g.Spec.TLS; tls != nil && tls.Backend != nil && tls.Backend.ClientCertificateRef != nil {
			var pair keyPair
			const reason = string(v1.GatewayReasonInvalidClientCertificateRef)
			pair, g.unresolved = t.keyPair(p, *tls.Backend.ClientCertificateRef, reason)
			g.clientCertificate = pair.pem
		}
	}
}

func (t *translator) addParent(g *gateway, kind string, object metav1.Object) *parent {
	p := &parent{Object: object, kind: kind, gateway: g}
	g.parents = append(g.parents, p)
	t.parents[p.GetUID()] = p
	t.byKey[p.String()] = p
	return p
}

func (g *gateway) unsupported(class *v1.GatewayClass) *fault {
	if class.Spec.ParametersRef != nil || g.Spec.Infrastructure != nil && g.Spec.Infrastructure.ParametersRef != nil {
		return faultf(v1.GatewayReasonInvalidParameters, "lbctl takes no parametersRef, on a Gateway or on its class")
	}
	for _, a := range g.Spec.Addresses {
		if kind := text(a.Type, string(v1.IPAddressType)); kind != string(v1.IPAddressType) {
			return faultf(v1.GatewayReasonUnsupportedAddress, "an address has the type %s, and only IPAddress is supported", kind)
		}
	}
	return nil
}

func (t *translator) readListenerSets() {
	for _, set := range oldestFirst(t.ListenerSets) {
		ref := set.Spec.ParentRef
		owner := t.parentOf(set, v1.ParentReference{Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name})
		if owner == nil || owner.kind != kindGateway {
			continue
		}
		p := t.addParent(owner.gateway, kindListenerSet, set)
		allowed := owner.gateway.Spec.AllowedListeners
		switch {
		case allowed == nil || allowed.Namespaces == nil,
			!t.admits(owner, v1.RouteNamespaces(*allowed.Namespaces), set.Namespace):
			p.refused = faultf(v1.ListenerSetReasonNotAllowed, "the allowedListeners of the %s do not take it", owner)
		case owner.refused != nil:
			p.refused = faultf(v1.ListenerSetReasonParentNotAccepted, "the %s is not accepted", owner)
		default:
			for _, entry := range set.Spec.Listeners {
				p.listeners = append(p.listeners, t.readListener(p, v1.Listener(entry)))
			}
		}
	}
}

// parentOf returns nil for one that is not ours.
func (t *translator) parentOf(child metav1.Object, ref v1.ParentReference) *parent {
	if text(ref.Group, v1.GroupName) != v1.GroupName {
		return nil
	}
	return t.byKey[text(ref.Kind, kindGateway)+" "+text(ref.Namespace, child.GetNamespace())+"/"+string(ref.Name)]
}

// admits reports whether a parent takes the objects of a namespace.
func (t *translator) admits(p *parent, rule v1.RouteNamespaces, namespace string) bool {
	switch v1.FromNamespaces(text(rule.From, string(v1.NamespacesFromSame))) {
	case v1.NamespacesFromAll:
		return true
	case v1.NamespacesFromSame:
		return namespace == p.GetNamespace()
	case v1.NamespacesFromSelector:
		selector, err := metav1.LabelSelectorAsSelector(rule.Selector)
		found := t.Namespace(namespace)
		return err == nil && found != nil && selector.Matches(labels.Set(found.Labels))
	default:
		return false
	}
}
