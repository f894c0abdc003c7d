package kubernetes

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/lb"
)

// Endpoints returns one endpoint for each pod in the EndpointSlices of one
// Service, in order of id. The port is the name of the Service's, or "" for its
// only one. A pod with both kinds of address gets the preferred one.
//
// An id is the pod's name and the start of its UID, so a pod that takes another's
// name or address is never taken for it. A terminating pod is draining, unless
// no other is ready.
func Endpoints(list []*discoveryv1.EndpointSlice, port string, preferIPv6 bool) []lb.Endpoint {
	rank := func(s *discoveryv1.EndpointSlice) int {
		if (s.AddressType == discoveryv1.AddressTypeIPv6) == preferIPv6 {
			return 1
		}
		return 0
	}
	// Of two entries for one pod, the later wins: that of the preferred family, and then of the newer slice.
	list = slices.SortedFunc(slices.Values(list), func(a, b *discoveryv1.EndpointSlice) int {
		return cmp.Or(
			cmp.Compare(rank(a), rank(b)),
			cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)),
			cmp.Compare(a.ResourceVersion, b.ResourceVersion),
		)
	})

	pods := map[string]lb.Endpoint{}
	for _, slice := range list {
		number := portIn(slice, port)
		if number == "" || slice.AddressType == discoveryv1.AddressTypeFQDN {
			continue
		}
		for _, e := range slice.Endpoints {
			if len(e.Addresses) > 0 {
				endpoint := endpointOf(e, number)
				pods[endpoint.ID] = endpoint
			}
		}
	}

	endpoints := slices.SortedFunc(maps.Values(pods), func(a, b lb.Endpoint) int { return cmp.Compare(a.ID, b.ID) })
	if !slices.ContainsFunc(endpoints, func(e lb.Endpoint) bool { return e.Phase == lb.PhaseRunning }) {
		for i, e := range endpoints {
			if e.Phase == lb.PhaseDraining {
				endpoints[i].Phase = lb.PhaseRunning
				endpoints[i].Reason = ""
			}
		}
	}
	return endpoints
}

// portIn returns the target port, which can differ from slice to slice, or "".
func portIn(slice *discoveryv1.EndpointSlice, name string) string {
	for _, p := range slice.Ports {
		named := ptr.Deref(p.Name, "") == name || name == "" && len(slice.Ports) == 1
		if named && p.Port != nil && ptr.Deref(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
			return strconv.Itoa(int(*p.Port))
		}
	}
	return ""
}

func endpointOf(e discoveryv1.Endpoint, port string) lb.Endpoint {
	out := lb.Endpoint{
		ID:      roster.ID(e.Addresses[0], port),
		Address: net.JoinHostPort(e.Addresses[0], port),
		Node:    ptr.Deref(e.NodeName, ""),
	}
	if pod := e.TargetRef; pod != nil && pod.UID != "" {
		uid := string(pod.UID)
		if len(uid) == len("123e4567-e89b-12d3-a456-426614174000") && uid[14] == '4' { // a random UUID
			uid = uid[:8]
		}
		out.ID = roster.ID(cmp.Or(pod.Name, "pod"), uid)
	}

	c := e.Conditions
	switch {
	case ptr.Deref(c.Terminating, false) && ptr.Deref(c.Serving, true): // also if publishNotReadyAddresses calls it ready
		out.Phase = lb.PhaseDraining
		out.Reason = "the pod is terminating"
	case ptr.Deref(c.Terminating, false):
		out.Phase = lb.PhaseStopped
		out.Reason = "the pod is terminating, and no longer serves"
	case !ptr.Deref(c.Ready, true):
		out.Phase = lb.PhaseUnready
	}
	return out
}
