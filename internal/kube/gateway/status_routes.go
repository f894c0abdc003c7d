package gateway

import (
	"cmp"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
)

// updateRoute leaves the entries of other controllers alone, and drops ours for a parent that is no longer ours.
func (r *reporter) updateRoute(resource string, o metav1.Object, old v1.RouteStatus) {
	planned := cmp.Or(r.routes[o.GetUID()], &route{Object: o})
	if planned.GetGeneration() != o.GetGeneration() {
		return
	}
	controller := v1.GatewayController(r.settings.Controller)
	var ours []v1.RouteParentStatus
	for _, a := range planned.attachments {
		c := conditionsOf(o, nil)
		for _, p := range old.Parents {
			if p.ControllerName == controller && reflect.DeepEqual(p.ParentRef, a.ref) {
				c.old = p.Conditions
			}
		}
		r.routeConditions(c, planned, a)
		ours = append(ours, v1.RouteParentStatus{ParentRef: a.ref, ControllerName: controller, Conditions: c.list})
	}
	isOurs := func(p v1.RouteParentStatus) bool { return p.ControllerName == controller }
	update(r, resource, o, old, v1.RouteStatus{Parents: replaceOurs(old.Parents, ours, isOurs)})
}

// replaceOurs keeps a list's order if our entries are right already, or two controllers would take turns to change it.
func replaceOurs[T any](old, ours []T, isOurs func(T) bool) []T {
	present := slices.DeleteFunc(slices.Clone(old), func(entry T) bool { return !isOurs(entry) })
	if equality.Semantic.DeepEqual(present, ours) {
		return old
	}
	others := slices.DeleteFunc(append([]T{}, old...), isOurs)
	return append(others, ours...)
}

func (r *reporter) routeConditions(c *conditions, planned *route, a attachment) {
	dropped := planned.unsupported
	for _, subject := range append([]string{planned.String()}, planned.services...) {
		if problem, found := r.problems[subject]; found {
			dropped = cmp.Or(dropped, unsupported("%s", problem.Message))
		}
	}
	if planned.served {
		c.require(accepted, a.refused)
	} else {
		c.require(accepted, cmp.Or(a.refused, dropped))
	}
	c.require(resolvedRefs, planned.unresolved)
	if planned.served && a.refused == nil && dropped != nil {
		c.add(string(v1.RouteConditionPartiallyInvalid), true, *unsupported("Dropped Rule: %s", dropped.message))
	}
}

// maxAncestors is the API's limit.
const maxAncestors = 16

func (r *reporter) policyStatus(o *v1.BackendTLSPolicy) v1.PolicyStatus {
	p := r.policies[o.UID]
	if p == nil || p.Generation != o.Generation {
		return o.Status
	}
	controller := v1.GatewayController(r.settings.Controller)
	var ours []v1.PolicyAncestorStatus
	for _, g := range r.gateways {
		if r.uses[policyUse{policy: p, gateway: g}] == 0 {
			continue
		}
		ref := v1.ParentReference{
			Group:     new(v1.Group(v1.GroupName)),
			Kind:      new(v1.Kind(kindGateway)),
			Namespace: new(v1.Namespace(g.Namespace)),
			Name:      v1.ObjectName(g.Name),
		}
		c := conditionsOf(o, nil)
		for _, a := range o.Status.Ancestors {
			if a.ControllerName == controller && reflect.DeepEqual(a.AncestorRef, ref) {
				c.old = a.Conditions
			}
		}
		c.require(accepted, p.refused)
		c.require(resolvedRefs, p.unresolved)
		ours = append(ours, v1.PolicyAncestorStatus{AncestorRef: ref, ControllerName: controller, Conditions: c.list})
	}
	all := replaceOurs(o.Status.Ancestors, ours, func(a v1.PolicyAncestorStatus) bool { return a.ControllerName == controller })
	return v1.PolicyStatus{Ancestors: all[:min(len(all), maxAncestors)]}
}
