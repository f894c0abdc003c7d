package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/lbctl/lbctl/lb"
)

// An Update is a new status for an object.
type Update struct {
	// Resource is the API's name for its kind, such as "gateways".
	Resource string
	// Object is the version that Status was made from.
	Object metav1.Object
	Status json.RawMessage
}

// A reporter makes the updates for the plans in force.
type reporter struct {
	*Ledger
	// problems has the first for each route, listener and service.
	problems map[string]lb.Problem
	updates  []Update
}

// Updates returns the updates that the objects need, as they now are. Call it only once HAProxy has the plans, with
// the problems that its owner then has. An object whose spec has changed since is left for the next plan.
func (l *Ledger) Updates(now Objects, problems []lb.Problem) []Update {
	r := &reporter{Ledger: l, problems: map[string]lb.Problem{}}
	for _, problem := range slices.Backward(problems) {
		if problem.Reason != lb.ReasonNoListener { // that is for the listener's status to say
			r.problems[cmp.Or(problem.Route, problem.Subject)] = problem
		}
	}
	for _, o := range now.Classes {
		update(r, "gatewayclasses", o, o.Status, r.classStatus(o))
	}
	for _, o := range now.Gateways {
		update(r, "gateways", o, o.Status, r.gatewayStatus(o))
	}
	for _, o := range now.ListenerSets {
		update(r, "listenersets", o, o.Status, r.setStatus(o))
	}
	for _, o := range now.Policies {
		update(r, "backendtlspolicies", o, o.Status, r.policyStatus(o))
	}
	for _, o := range now.HTTPRoutes {
		r.updateRoute("httproutes", o, o.Status.RouteStatus)
	}
	for _, o := range now.GRPCRoutes {
		r.updateRoute("grpcroutes", o, o.Status.RouteStatus)
	}
	for _, o := range now.TLSRoutes {
		r.updateRoute("tlsroutes", o, o.Status.RouteStatus)
	}
	for _, o := range now.TCPRoutes {
		r.updateRoute("tcproutes", o, o.Status.RouteStatus)
	}
	return r.updates
}

func update[S any](r *reporter, resource string, o metav1.Object, old, status S) {
	if !equality.Semantic.DeepEqual(old, status) {
		text, _ := json.Marshal(status) // the API's types always encode
		r.updates = append(r.updates, Update{Resource: resource, Object: o, Status: text})
	}
}

// conditions builds a list in which those that have not changed keep their times.
type conditions struct {
	generation int64
	old, list  []metav1.Condition
}

func conditionsOf(o metav1.Object, old []metav1.Condition) *conditions {
	return &conditions{generation: o.GetGeneration(), old: old}
}

// require adds a condition that holds unless there is a fault. If it holds, its reason is its type.
func (c *conditions) require(kind string, unless *fault) {
	c.add(kind, unless == nil, *cmp.Or(unless, &fault{reason: kind}))
}

func (c *conditions) add(kind string, holds bool, why fault) {
	condition := metav1.Condition{
		Type:               kind,
		Status:             metav1.ConditionFalse,
		Reason:             why.reason,
		Message:            fmt.Sprintf("%.1000s", why.message),
		ObservedGeneration: c.generation,
		LastTransitionTime: metav1.Now(),
	}
	if holds {
		condition.Status = metav1.ConditionTrue
	}
	if old := meta.FindStatusCondition(c.old, kind); old != nil && old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	c.list = append(c.list, condition)
}

// The types of condition that several kinds have.
const (
	accepted     = string(v1.GatewayConditionAccepted)
	programmed   = string(v1.GatewayConditionProgrammed)
	resolvedRefs = string(v1.GatewayConditionResolvedRefs)
)

func (r *reporter) classStatus(class *v1.GatewayClass) v1.GatewayClassStatus {
	if string(class.Spec.ControllerName) != r.settings.Controller {
		return class.Status
	}
	var refused *fault
	if class.Spec.ParametersRef != nil {
		refused = faultf(v1.GatewayClassReasonInvalidParameters, "lbctl takes no parametersRef")
	}
	c := conditionsOf(class, class.Status.Conditions)
	c.require(accepted, refused)
	status := v1.GatewayClassStatus{Conditions: c.list}
	for _, name := range features {
		status.SupportedFeatures = append(status.SupportedFeatures, v1.SupportedFeature{Name: name})
	}
	return status
}

// note has lbctl's own status show a fault that an object's does, unless it is nil.
func (t *translator) note(subject fmt.Stringer, f *fault) {
	if f != nil {
		t.Notes = append(t.Notes, lb.Note{ID: subject.String(), Message: f.message, Fault: true})
	}
}

func (t *translator) noteGatewayFaults() {
	for _, g := range t.gateways {
		t.note(g.parents[0], cmp.Or(g.unassigned, g.unresolved))
		for _, p := range g.parents {
			t.note(p, p.refused)
			for _, l := range p.listeners {
				t.note(p, cmp.Or(l.broken(), l.badKinds, t.outranked[l]))
			}
		}
	}
}

// noteRouteFaults also notes those of the policies that the routes come under.
func (t *translator) noteRouteFaults() {
	for _, r := range oldestFirst(slices.Collect(maps.Values(t.routes))) {
		t.note(r, cmp.Or(r.unsupported, r.unresolved))
		for _, a := range r.attachments {
			t.note(r, a.refused)
		}
	}
	var used []*policy
	for use := range t.uses {
		used = append(used, use.policy)
	}
	for _, p := range slices.Compact(oldestFirst(used)) {
		t.note(p, cmp.Or(p.refused, p.unresolved))
	}
}

func (p *policy) String() string { return "BackendTLSPolicy " + keyOf(p) }
