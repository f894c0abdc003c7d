package gateway

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
)

// planned returns nil for one that is not ours, or has changed since the plan.
func (r *reporter) planned(o metav1.Object) *parent {
	if p := r.parents[o.GetUID()]; p != nil && p.GetGeneration() == o.GetGeneration() {
		return p
	}
	return nil
}

func (r *reporter) gatewayStatus(o *v1.Gateway) v1.GatewayStatus {
	p := r.planned(o)
	if p == nil {
		return o.Status
	}
	g := p.gateway
	c := r.parentConditions(p, o.Status.Conditions)
	c.require(resolvedRefs, cmp.Or(g.unresolved, p.unresolvedListener()))
	if slices.ContainsFunc(p.listeners, (*listener).admitsAnyClient) {
		why := faultf(v1.GatewayReasonConfigurationChanged, "clients are not asked for a certificate")
		c.add(string(v1.GatewayConditionInsecureFrontendValidationMode), true, *why)
	}

	status := v1.GatewayStatus{Conditions: c.list, Listeners: r.listenerStatuses(p, o.Status.Listeners)}
	status.AttachedListenerSets = new(int32(0))
	for _, set := range g.parents[1:] {
		if set.refused == nil && r.working(set) > 0 {
			*status.AttachedListenerSets++
		}
	}
	for _, address := range g.addresses {
		kind := v1.IPAddressType
		if !parseIP(address).IsValid() {
			kind = v1.HostnameAddressType
		}
		if g.unassigned == nil {
			status.Addresses = append(status.Addresses, v1.GatewayStatusAddress{Type: &kind, Value: address})
		}
	}
	// A plan that has not seen the published address may have picked another, which has come free. The next plan keeps it.
	isStale := !equality.Semantic.DeepEqual(g.Status.Addresses, o.Status.Addresses)
	if isStale && !equality.Semantic.DeepEqual(status.Addresses, o.Status.Addresses) {
		return o.Status
	}
	return status
}

func (p *parent) unresolvedListener() *fault {
	for _, l := range p.listeners {
		if f := cmp.Or(l.unresolved, l.badKinds); f != nil {
			return faultf(v1.GatewayReasonListenersNotResolved, "the listener %s: %s", l.Name, f.message)
		}
	}
	return nil
}

func (r *reporter) setStatus(o *v1.ListenerSet) v1.ListenerSetStatus {
	p := r.planned(o)
	if p == nil {
		return o.Status
	}
	var old []v1.ListenerStatus
	for _, entry := range o.Status.Listeners {
		old = append(old, v1.ListenerStatus(entry))
	}
	status := v1.ListenerSetStatus{Conditions: r.parentConditions(p, o.Status.Conditions).list}
	for _, l := range r.listenerStatuses(p, old) {
		status.Listeners = append(status.Listeners, v1.ListenerEntryStatus(l))
	}
	return status
}

// working counts the listeners of a parent that have no fault.
func (r *reporter) working(p *parent) (n int) {
	for _, l := range p.listeners {
		if l.broken() == nil && r.unbound(l) == nil {
			n++
		}
	}
	return n
}

// unbound returns why lbctl has not opened a listener's socket, or nil.
func (r *reporter) unbound(l *listener) *fault {
	for _, s := range l.sockets {
		if problem, found := r.problems["listener "+s.name]; found {
			return faultf(v1.ListenerReasonPortUnavailable, "%s", problem.Message)
		}
	}
	return nil
}

func (r *reporter) parentConditions(p *parent, old []metav1.Condition) *conditions {
	g := p.gateway
	working := r.working(p)
	invalid := faultf(v1.GatewayReasonListenersNotValid, "%d of its %d listeners can serve", working, len(p.listeners))
	c := conditionsOf(p, old)
	switch {
	case p.refused != nil:
		c.require(accepted, p.refused)
	case working < len(p.listeners):
		c.add(accepted, working > 0, *invalid)
	default:
		c.require(accepted, nil)
	}

	idle := cmp.Or(p.refused, g.unassigned)
	switch {
	case p.kind == kindGateway && (p.refused != nil || working == 0):
		idle = faultf(v1.GatewayReasonInvalid, "%s", cmp.Or(p.refused, invalid).message)
	case idle != nil:
	case working == 0:
		idle = invalid
	case len(g.addresses) == 0:
		idle = faultf(v1.GatewayReasonAddressNotAssigned, "lbctl has no address to publish")
	}
	c.require(programmed, idle)
	return c
}

func (r *reporter) listenerStatuses(p *parent, old []v1.ListenerStatus) (list []v1.ListenerStatus) {
	for _, l := range p.listeners {
		c := conditionsOf(p, nil)
		if i := slices.IndexFunc(old, func(s v1.ListenerStatus) bool { return s.Name == l.Name }); i >= 0 {
			c.old = old[i].Conditions
		}
		refused := cmp.Or(l.refused, l.conflict, r.unbound(l))
		idle := l.conflict
		if why := cmp.Or(refused, l.unresolved, p.refused, p.gateway.unassigned); idle == nil && why != nil {
			idle = faultf(v1.ListenerReasonInvalid, "%s", why.message)
		}
		c.require(accepted, refused)
		c.require(programmed, idle)
		c.require(resolvedRefs, cmp.Or(l.unresolved, l.badKinds))
		conflict := cmp.Or(l.conflict, faultf(v1.ListenerReasonNoConflicts, ""))
		c.add(string(v1.ListenerConditionConflicted), l.conflict != nil, *conflict)

		attached := int32(r.attached[l]) //nolint:gosec // a cluster has fewer objects
		status := v1.ListenerStatus{Name: l.Name, AttachedRoutes: attached, Conditions: c.list}
		if l.conflict == nil {
			status.SupportedKinds = l.kinds
		}
		list = append(list, status)
	}
	return list
}
