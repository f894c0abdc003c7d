package gateway

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/lbctl/lbctl/lb"
)

// Each port of a Service becomes a service, and so does each variant of it that a rule asks for, as with a timeout.
// A route lies on the plain service of its first backend, and is split to the rest. So a service knows of all
// the restrictions on the ways to its pods, and can keep a disguised path from getting around them.

const (
	maxShares      = 8
	maxShareWeight = 10_000
	// noTimeout is as long as lbctl allows.
	noTimeout = 24 * 24 * time.Hour
)

// destination returns the service that is to have a rule's routes, and their split, if they need one.
func (t *translator) destination(r *route, w way, rule v1.HTTPRouteRule) (home string, split []lb.Share, bad *fault) {
	var idle []lb.Share
	for _, ref := range rule.BackendRefs {
		weight := int(ptr.Deref(ref.Weight, 1))
		plain, target, unresolved := t.backend(r, w, ref.BackendRef)
		r.unresolved = cmp.Or(r.unresolved, unresolved)
		if weight == 0 {
			if plain != nil { // its pods must serve all the same, or a readiness gate would never open
				idle = addShare(idle, t.define(*plain, target), 0)
			}
			continue
		}
		if plain == nil {
			split = addShare(split, t.deadEnd(r.GetNamespace(), r.isHTTP()), weight)
			continue
		}
		variant, bad := variantOf(*plain, r, w.gateway, rule, ref.Filters)
		if bad != nil {
			return "", nil, bad
		}
		home = cmp.Or(home, t.define(*plain, target))
		split = addShare(split, t.define(variant, target), weight)
		r.services = append(r.services, variant.Name)
	}
	if home == "" {
		home = t.deadEnd(r.GetNamespace(), r.isHTTP())
		split = []lb.Share{{Service: home, Weight: 1}}
	}
	split = scaled(split)
	for _, share := range idle {
		if len(split) < maxShares {
			split = addShare(split, share.Service, 0)
		}
	}
	if len(split) == 1 && split[0].Service == home {
		return home, nil, nil
	}
	return home, split, nil
}

func addShare(split []lb.Share, service string, weight int) []lb.Share {
	if i := slices.IndexFunc(split, func(s lb.Share) bool { return s.Service == service }); i >= 0 {
		split[i].Weight += weight
		return split
	}
	return append(split, lb.Share{Service: service, Weight: weight})
}

func scaled(split []lb.Share) []lb.Share {
	heaviest := slices.MaxFunc(split, func(a, b lb.Share) int { return a.Weight - b.Weight }).Weight
	for i, share := range split {
		split[i].Weight = max(1, share.Weight*maxShareWeight/max(heaviest, maxShareWeight))
	}
	return split
}

// define adds a service if it is new, and returns its name.
func (t *translator) define(s lb.Service, target Target) string {
	if _, known := t.services[s.Name]; !known {
		if s.Health == (lb.Health{}) { // the kubelet has checked already
			s.Health.Type = lb.HealthNone
		}
		t.services[s.Name] = len(t.Services)
		t.Services = append(t.Services, s)
		if target != (Target{}) {
			t.Targets[s.Name] = target
		}
	}
	return s.Name
}

// deadEnd returns a namespace's service that answers 500, or closes each connection.
func (t *translator) deadEnd(namespace string, isHTTP bool) string {
	if !isHTTP {
		return t.define(lb.Service{Name: Prefix + namespace + "_tcp", Protocol: lb.TCP}, Target{})
	}
	failure := lb.Rules{Respond: &lb.Respond{Status: http.StatusInternalServerError}}
	return t.define(lb.Service{Name: Prefix + namespace, Rules: failure}, Target{})
}

// backend returns the plain service for a reference, or nil if its requests must fail.
func (t *translator) backend(r *route, w way, ref v1.BackendRef) (*lb.Service, Target, *fault) {
	service, port, unresolved := t.findPort(r, ref)
	if unresolved != nil {
		return nil, Target{}, unresolved
	}
	s, err := t.Annotated("Service", service)
	if err != nil {
		return nil, Target{}, unsupported("the annotations of the Service %s: %v", service.Name, err)
	}
	target := Target{Key: keyOf(service), Port: port.Name}
	s.Name = fmt.Sprintf("%s%s.%s.%d", Prefix, service.Namespace, service.Name, port.Port)
	switch protocol := ptr.Deref(port.AppProtocol, ""); {
	case !r.isHTTP():
		s.Name += "_tcp"
		s.Protocol = lb.TCP
	case protocol == "kubernetes.io/h2c" || protocol == "grpc":
		s.Protocol = lb.HTTP2
	}
	if w.passesTLS { // the client's own goes on to the pods
		s.Name = strings.TrimSuffix(s.Name, "_tcp") + "_sni"
		s.TLS = nil
	} else if p := t.policyFor(target, w.gateway); p != nil {
		if p.tls == nil || w.unresolved != nil { // never in plain text
			return nil, Target{}, nil
		}
		s.TLS = p.tls
	}
	return &s, target, nil
}

func (t *translator) findPort(r *route, ref v1.BackendRef) (*corev1.Service, corev1.ServicePort, *fault) {
	var none corev1.ServicePort
	if text(ref.Group, "") != "" || text(ref.Kind, "Service") != "Service" {
		return nil, none, faultf(v1.RouteReasonInvalidKind, "%s is not a Service", ref.Name)
	}
	key, denied := t.follow(r, r.kind, "Service", ref.Namespace, ref.Name)
	if denied != nil {
		return nil, none, denied
	}
	service := t.Service(key)
	switch {
	case service == nil:
		return nil, none, faultf(v1.RouteReasonBackendNotFound, "there is no Service %s", key)
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return nil, none, faultf(v1.RouteReasonInvalidKind, "the Service %s is an ExternalName, and has no pods", key)
	}
	number := ptr.Deref(ref.Port, 0)
	for _, port := range service.Spec.Ports {
		if port.Port == number && port.Protocol == corev1.ProtocolTCP {
			return service, port, nil
		}
	}
	return nil, none, faultf(v1.RouteReasonBackendNotFound, "the Service %s has no TCP port %d", key, number)
}

// variantOf returns a service as a rule wants it, under a name of its own if that differs.
func variantOf(plain lb.Service, r *route, g *gateway, rule v1.HTTPRouteRule, filters []v1.HTTPRouteFilter) (lb.Service, *fault) {
	s := plain
	var bad *fault
	s.Rules, bad = applyFilters(s.Rules, filters)
	if s.Redirect != nil && s.Redirect.Port == listenersPort {
		bad = unsupported("a backend's own redirect needs a scheme or a port")
	}
	if rule.SessionPersistence != nil {
		bad = unsupported("sessionPersistence is not supported: annotate the Service with lbctl.sticky.cookie")
	}
	if r.kind == kindGRPCRoute {
		s.Protocol = lb.HTTP2
	}
	if s.TLS != nil && g.clientCertificate != "" {
		s.TLS = new(*s.TLS)
		s.TLS.Certificate = g.clientCertificate
	}
	if rule.Timeouts != nil {
		s.Timeouts.Response = cmp.Or(shortest(rule.Timeouts.Request, rule.Timeouts.BackendRequest), s.Timeouts.Response)
	}
	if retry := rule.Retry; retry != nil {
		s.Retries = cmp.Or(retry.Attempts, s.Retries)
		for _, code := range retry.Codes {
			s.RetryOn = append(s.RetryOn, int(code))
		}
		retryTimeouts(&s, rule.Timeouts)
	}
	if !reflect.DeepEqual(s, plain) {
		settings, _ := json.Marshal(s) // strings and numbers always encode
		s.Name += fmt.Sprintf(".%.6x", sha256.Sum256(settings))
	}
	return s, cmp.Or(bad, validateService(s))
}

// retryTimeouts has a request that meets its backendRequest timeout tried again, as often as fits within its request timeout.
func retryTimeouts(s *lb.Service, timeouts *v1.HTTPRouteTimeouts) {
	if timeouts == nil || shortest(timeouts.BackendRequest) == 0 {
		return
	}
	const usualRetries = 3
	if fitting := int(cmp.Or(shortest(timeouts.Request), noTimeout)/shortest(timeouts.BackendRequest)) - 1; fitting > 0 {
		s.RetryTimeouts = true
		s.Retries = new(min(ptr.Deref(s.Retries, usualRetries), fitting))
	}
}

// shortest returns 0 if none is given. A timeout of zero is none at all.
func shortest(timeouts ...*v1.Duration) (least time.Duration) {
	for _, given := range timeouts {
		if d, err := time.ParseDuration(text(given, "")); err == nil {
			least = min(cmp.Or(least, noTimeout), cmp.Or(d, noTimeout))
		}
	}
	return least
}

// dropUnused removes the services that no route leads to, as of a route that no listener took.
func (t *translator) dropUnused() {
	used := map[string]bool{}
	for _, s := range t.Services {
		for _, r := range s.Routes {
			used[s.Name] = true
			for _, share := range r.Split {
				used[share.Service] = true
			}
		}
	}
	t.Services = slices.DeleteFunc(t.Services, func(s lb.Service) bool { return !used[s.Name] })
	maps.DeleteFunc(t.Targets, func(service string, _ Target) bool { return !used[service] })
}
