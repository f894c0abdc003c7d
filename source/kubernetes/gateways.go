package kubernetes

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/apis/v1beta1"

	"github.com/lbctl/lbctl/internal/kube/api"
	"github.com/lbctl/lbctl/internal/kube/gateway"
)

// gatewayStores are empty for the kinds that a cluster lacks.
type gatewayStores struct {
	classes      api.Store[*v1.GatewayClass]
	gateways     api.Store[*v1.Gateway]
	listenerSets api.Store[*v1.ListenerSet]
	httpRoutes   api.Store[*v1.HTTPRoute]
	grpcRoutes   api.Store[*v1.GRPCRoute]
	tlsRoutes    api.Store[*v1.TLSRoute]
	tcpRoutes    api.Store[*v1.TCPRoute]
	policies     api.Store[*v1.BackendTLSPolicy]
	grants       api.Store[*v1beta1.ReferenceGrant]
	namespaces   lookup[*corev1.Namespace]
	configMaps   lookup[*corev1.ConfigMap]
}

func followIfOffered[T api.Object](c *cluster, o offer, r api.Resource, store *api.Store[T]) {
	if o.has(r) {
		*store = follow(c, r, interest[T]{})
	}
}

func (c *cluster) followGateways(k kinds, o offer) {
	s := &c.gateways
	followIfOffered(c, o, k.gatewayClasses, &s.classes)
	followIfOffered(c, o, k.listenerSets, &s.listenerSets)
	followIfOffered(c, o, k.httpRoutes, &s.httpRoutes)
	followIfOffered(c, o, k.grpcRoutes, &s.grpcRoutes)
	followIfOffered(c, o, k.tlsRoutes, &s.tlsRoutes)
	followIfOffered(c, o, k.tcpRoutes, &s.tcpRoutes)
	followIfOffered(c, o, k.policies, &s.policies)
	followIfOffered(c, o, k.grants, &s.grants)
	if o.has(k.namespaces) {
		s.namespaces.store = follow(c, k.namespaces, interest[*corev1.Namespace]{matters: s.namespaces.wasAsked})
	}

	// A Gateway's status counts too, since it has its address.
	s.gateways = follow(c, k.gateways, interest[*v1.Gateway]{same: func(_, _ *v1.Gateway) bool { return false }})
	s.configMaps.store = follow(c, k.configMaps, interest[*corev1.ConfigMap]{
		trim: func(m *corev1.ConfigMap) {
			m.ManagedFields, m.Annotations, m.BinaryData = nil, nil, nil
			maps.DeleteFunc(m.Data, func(key, _ string) bool { return key != gateway.AuthoritiesKey })
		},
		matters: s.configMaps.wasAsked,
		same:    func(old, now *corev1.ConfigMap) bool { return maps.Equal(old.Data, now.Data) },
	})
}

func (c *cluster) gatewayObjects() gateway.Objects {
	s := &c.gateways
	return gateway.Objects{
		Classes:      s.classes.All(),
		Gateways:     s.gateways.All(),
		ListenerSets: s.listenerSets.All(),
		HTTPRoutes:   s.httpRoutes.All(),
		GRPCRoutes:   s.grpcRoutes.All(),
		TLSRoutes:    s.tlsRoutes.All(),
		TCPRoutes:    s.tcpRoutes.All(),
		Policies:     s.policies.All(),
		Grants:       s.grants.All(),
		Service:      c.services.get,
		Secret:       c.secrets.get,
		ConfigMap:    s.configMaps.get,
		Namespace:    s.namespaces.get,
	}
}
