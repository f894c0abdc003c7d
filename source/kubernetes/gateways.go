package kubernetes

import (
	"maps"
	"reflect"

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
		follow(c, k.namespaces, interest[*corev1.Namespace]{same: func(old, now *corev1.Namespace) bool {
			return maps.Equal(old.Labels, now.Labels)
		}})
	}

	// A Gateway keeps the address that its status has.
	s.gateways = follow(c, k.gateways, interest[*v1.Gateway]{same: func(old, now *v1.Gateway) bool {
		return onlyStatusChanged(old, now) && reflect.DeepEqual(old.Status.Addresses, now.Status.Addresses)
	}})
	follow(c, k.configMaps, interest[*corev1.ConfigMap]{
		trim: func(m *corev1.ConfigMap) {
			m.ManagedFields, m.Annotations, m.BinaryData = nil, nil, nil
			maps.DeleteFunc(m.Data, func(key, _ string) bool { return key != gateway.AuthoritiesKey })
		},
		same: func(old, now *corev1.ConfigMap) bool { return maps.Equal(old.Data, now.Data) },
	})
}

// frame returns all but the routes.
func (s *gatewayStores) frame() gateway.Objects {
	return gateway.Objects{
		Classes:      s.classes.All(),
		Gateways:     s.gateways.All(),
		ListenerSets: s.listenerSets.All(),
		Policies:     s.policies.All(),
		Grants:       s.grants.All(),
	}
}

func (s *gatewayStores) all() gateway.Objects {
	objects := s.frame()
	objects.HTTPRoutes = s.httpRoutes.All()
	objects.GRPCRoutes = s.grpcRoutes.All()
	objects.TLSRoutes = s.tlsRoutes.All()
	objects.TCPRoutes = s.tcpRoutes.All()
	return objects
}
