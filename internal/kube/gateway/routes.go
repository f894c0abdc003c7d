package gateway

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/lbctl/lbctl/lb"
)

const (
	kindHTTPRoute = "HTTPRoute"
	kindGRPCRoute = "GRPCRoute"
	kindTLSRoute  = "TLSRoute"
	kindTCPRoute  = "TCPRoute"
)

// A route is one of any kind, in the terms of an HTTPRoute.
type route struct {
	metav1.Object
	kind       string
	parentRefs []v1.ParentReference
	hostnames  []string
	rules      []v1.HTTPRouteRule

	attachments []attachment
	// services has the services that the route leads to.
	services []string
	// unresolved is about its first bad backend, and unsupported about its first rule that cannot be followed.
	unresolved, unsupported *fault
	// served is whether any rule can.
	served bool
}

// String is also the [lb.Route.ID] of all that is made of it.
func (r *route) String() string { return r.kind + " " + keyOf(r) }

func (r *route) isHTTP() bool { return r.kind == kindHTTPRoute || r.kind == kindGRPCRoute }

// readRoutes returns the routes, oldest first.
func (t *translator) readRoutes() []*route {
	var all []*route
	add := func(o metav1.Object, kind string, spec v1.CommonRouteSpec, hostnames []v1.Hostname) *route {
		r := &route{Object: o, kind: kind, parentRefs: spec.ParentRefs, hostnames: texts(hostnames)}
		all = append(all, r)
		return r
	}
	for _, o := range t.HTTPRoutes {
		add(o, kindHTTPRoute, o.Spec.CommonRouteSpec, o.Spec.Hostnames).rules = o.Spec.Rules
	}
	for _, o := range t.GRPCRoutes {
		r := add(o, kindGRPCRoute, o.Spec.CommonRouteSpec, o.Spec.Hostnames)
		for _, rule := range o.Spec.Rules {
			r.rules = append(r.rules, grpcRule(rule))
		}
	}
	for _, o := range t.TLSRoutes {
		r := add(o, kindTLSRoute, o.Spec.CommonRouteSpec, o.Spec.Hostnames)
		for _, rule := range o.Spec.Rules {
			r.rules = append(r.rules, streamRule(rule.BackendRefs))
		}
	}
	for _, o := range t.TCPRoutes {
		r := add(o, kindTCPRoute, o.Spec.CommonRouteSpec, nil)
		for _, rule := range o.Spec.Rules {
			r.rules = append(r.rules, streamRule(rule.BackendRefs))
		}
	}
	return oldestFirst(all)
}

func streamRule(backends []v1.BackendRef) (rule v1.HTTPRouteRule) {
	for _, b := range backends {
		rule.BackendRefs = append(rule.BackendRefs, v1.HTTPBackendRef{BackendRef: b})
	}
	return rule
}

// A placement is a route's rule for one match, as yet with no listener or host.
type placement struct {
	lb.Route
	// service is the one to have it.
	service string
}

// A way is what a route's translation depends on, of the listener that takes it.
type way struct {
	*gateway
	passesTLS bool
}

// place translates a route's rules. One that cannot be followed answers 500, so that its requests do not fall to a wider one.
// So does all that a match which cannot be followed may be meant for, if the rule restricts.
func (t *translator) place(r *route, w way) (placements []placement) {
	annotated, err := t.Annotated(r.kind, r.Object)
	for _, rule := range r.rules {
		rules, bad := applyFilters(annotated.Rules, rule.Filters)
		if err != nil {
			bad = unsupported("its annotations: %v", err)
		}
		service, split, badBackends := t.destination(r, w, rule)
		matches, refused, badMatch := matchesOf(rule)
		r.unsupported = cmp.Or(r.unsupported, badMatch)
		isRestricted := err != nil || restricts(annotated.Rules, rule)
		if !isRestricted {
			refused = nil
		}

		for _, match := range matches {
			whole := match
			whole.Rules = rules
			whole.Split = split
			if fault := cmp.Or(bad, badBackends, validate(whole)); fault != nil {
				r.unsupported = cmp.Or(r.unsupported, fault)
				refused = append(refused, match)
				continue
			}
			r.served = true
			placements = append(placements, placement{Route: whole, service: service})
		}
		for _, match := range refused {
			if isRestricted { // a route's own error also keeps out the paths that a server could take for its own
				match.Respond = &lb.Respond{Status: http.StatusInternalServerError}
			}
			placements = append(placements, placement{Route: match, service: t.deadEnd(r.GetNamespace(), r.isHTTP())})
		}
	}
	return placements
}

// restricts reports whether a rule is, or may be, meant to keep some clients out.
func restricts(annotated lb.Rules, rule v1.HTTPRouteRule) bool {
	filters := slices.Clone(rule.Filters)
	for _, ref := range rule.BackendRefs {
		filters = append(filters, ref.Filters...)
	}
	mayGuard := func(f v1.HTTPRouteFilter) bool { return f.ExtensionRef != nil || f.ExternalAuth != nil }
	hasAuth := annotated.BasicAuth != nil || annotated.ForwardAuth != nil
	return hasAuth || len(annotated.Allow)+len(annotated.Deny) > 0 || slices.ContainsFunc(filters, mayGuard)
}

func unsupported(format string, args ...any) *fault {
	return faultf(v1.RouteReasonUnsupportedValue, format, args...)
}

func validate(r lb.Route) *fault {
	return validateService(lb.Service{Name: "rule", Routes: []lb.Route{r}})
}

func validateService(s lb.Service) *fault {
	if err := lb.ValidateSnapshot(lb.Snapshot{Services: []lb.Service{s}}); err != nil {
		return unsupported("%s", placeInSnapshot.ReplaceAllString(err.Error(), ""))
	}
	return nil
}

var placeInSnapshot = regexp.MustCompile(`services\[0\][.:] ?(routes\[0\][.:] ?)?`)
