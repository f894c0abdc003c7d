package kubernetes

import (
	"os"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/lbctl/lbctl/internal/set"
)

// A zone is the one that lbctl runs in. The zero value knows none.
type zone struct {
	name string
	// service, if set, is the key of lbctl's own Service, among whose endpoints the pod or node with the name host is.
	service, host string
}

func newZone(o Options) zone {
	if o.Zone != "" {
		return zone{name: o.Zone}
	}
	host, _ := os.Hostname() // without one there is no zone
	return zone{service: o.PublishService, host: host}
}

// learn takes the slices of lbctl's own Service, and reports whether they have news.
func (z *zone) learn(list []*discoveryv1.EndpointSlice) bool {
	was := z.name
	for _, slice := range list {
		for _, e := range slice.Endpoints {
			if e.TargetRef != nil && e.TargetRef.Name == z.host || ptr.Deref(e.NodeName, "") == z.host {
				z.name = ptr.Deref(e.Zone, z.name)
			}
		}
	}
	return z.name != was
}

// distant returns the ids of a Service's pods that are meant for other zones, or none if no pod is meant for this one.
// Kubernetes gives a pod no hint until it is ready, and till then it goes by its own zone.
func (z *zone) distant(list []*discoveryv1.EndpointSlice, port string) (ids set.Set[string]) {
	isOurs := func(hint discoveryv1.ForZone) bool { return hint.Name == z.name }
	isForUs := func(e discoveryv1.Endpoint) bool {
		return e.Hints != nil && slices.ContainsFunc(e.Hints.ForZones, isOurs)
	}
	if !slices.ContainsFunc(list, func(s *discoveryv1.EndpointSlice) bool { return slices.ContainsFunc(s.Endpoints, isForUs) }) {
		return nil
	}
	for _, slice := range list {
		for _, e := range slice.Endpoints {
			if isNear := isForUs(e) || e.Hints == nil && ptr.Deref(e.Zone, z.name) == z.name; !isNear && len(e.Addresses) > 0 {
				ids.Add(endpointOf(e, portIn(slice, port)).ID)
			}
		}
	}
	return ids
}
