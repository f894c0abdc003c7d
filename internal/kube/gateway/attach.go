package gateway

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/lbctl/lbctl/lb"
)

// An attachment is what became of one of a route's references to a parent of ours.
type attachment struct {
	ref     v1.ParentReference
	refused *fault
}

// attached says that a listener has taken a route.
type attached struct {
	route    *route
	listener *listener
}

func (t *translator) attach(r *route) {
	placed := map[way][]placement{}
	for _, ref := range r.parentRefs {
		p := t.parentOf(r, ref)
		if p == nil {
			continue
		}
		t.routes[r.GetUID()] = r
		listeners, refused := t.listenersFor(r, p, ref)
		r.attachments = append(r.attachments, attachment{ref: ref, refused: refused})
		placements := func(w way) []placement {
			if _, done := placed[w]; !done {
				placed[w] = t.place(r, w)
			}
			return placed[w]
		}
		if len(listeners) == 0 { // its status still says whether its references resolve
			placements(way{gateway: p.gateway, passesTLS: r.kind == kindTLSRoute})
		}
		for _, l := range listeners {
			t.attached[attached{route: r, listener: l}] = true
			t.serve(r, l, placements(way{gateway: p.gateway, passesTLS: l.protocol == lb.SNI}))
		}
	}
}

// listenersFor returns the listeners of a parent that a reference picks, and that take the route.
func (t *translator) listenersFor(r *route, p *parent, ref v1.ParentReference) ([]*listener, *fault) {
	listeners := slices.DeleteFunc(slices.Clone(p.listeners), func(l *listener) bool {
		return ptr.Deref(ref.SectionName, l.Name) != l.Name || ptr.Deref(ref.Port, l.Port) != l.Port
	})
	if len(listeners) == 0 {
		return nil, faultf(v1.RouteReasonNoMatchingParent, "the %s has no such listener", p)
	}
	conflict := listeners[0].conflict
	if listeners = slices.DeleteFunc(listeners, func(l *listener) bool { return l.conflict != nil }); len(listeners) == 0 {
		return nil, faultf(v1.RouteReasonNotAllowedByListeners, "its listener is in conflict: %s", conflict.message)
	}
	listeners = slices.DeleteFunc(listeners, func(l *listener) bool { return !t.allows(l, r) })
	if len(listeners) == 0 {
		return nil, faultf(v1.RouteReasonNotAllowedByListeners, "the %s takes no %s from this namespace there", p, r.kind)
	}
	listeners = slices.DeleteFunc(listeners, func(l *listener) bool { return len(l.hostsFor(r.hostnames)) == 0 })
	if len(listeners) == 0 {
		return nil, faultf(v1.RouteReasonNoMatchingListenerHostname, "the %s takes none of its hostnames", p)
	}
	return listeners, nil
}

func (t *translator) allows(l *listener, r *route) bool {
	namespaces := ptr.Deref(ptr.Deref(l.AllowedRoutes, v1.AllowedRoutes{}).Namespaces, v1.RouteNamespaces{})
	isKind := func(k v1.RouteGroupKind) bool { return string(k.Kind) == r.kind }
	return slices.ContainsFunc(l.kinds, isKind) && t.admits(l.parent, namespaces, r.GetNamespace())
}

// serve puts a route on a listener, for those of its hosts that no narrower listener has.
func (t *translator) serve(r *route, l *listener, placements []placement) {
	for _, p := range placements {
		p.ID = r.String()
		if p.Redirect != nil && p.Redirect.Port == listenersPort {
			p.Redirect = new(*p.Redirect)
			p.Redirect.Port = int(l.Port)
		}
		for _, s := range l.sockets {
			for _, host := range l.hostsFor(r.hostnames) {
				if s.takes(l, host) {
					p.Created = t.nextDate(r, host)
					r.unsupported = cmp.Or(r.unsupported, t.add(p, r.Object, l, s, host))
				}
			}
		}
	}
}

type hostAndSecond struct {
	host   string
	second int64
}

// nextDate returns the date for a route's next rule on a host.
// Kubernetes counts whole seconds. Within one, routes go by their names, and rules by their order.
func (t *translator) nextDate(r *route, host string) time.Time {
	created := r.GetCreationTimestamp().UTC()
	key := hostAndSecond{host: host, second: created.Unix()}
	t.tieBreaks[key]++
	return created.Add(t.tieBreaks[key])
}

// add leaves a route out if an older one takes the same requests. Within one Gateway that is no fault.
func (t *translator) add(p placement, o metav1.Object, l *listener, s *socket, host string) *fault {
	p.Listener = s.name
	p.ServerNames = s.serverNames[l]
	p.Host = strings.Replace(host, "*", "**", 1)
	t.Hosts = append(t.Hosts, p.Host)
	claim := HostClaim{Object: o, Host: p.Host, Kind: kindOf(p.Route, l), Via: l.parent.gateway.GetNamespace()}
	if refused := t.claim(s, claim); refused != nil {
		return refused
	}
	requests := requestsOf(p.Route)
	switch holder := t.taken[requests]; holder {
	case nil:
		t.taken[requests] = l.parent.gateway
		service := &t.Services[t.services[p.service]]
		service.Routes = append(service.Routes, p.Route)
		return nil
	case l.parent.gateway:
		return nil
	default:
		return unsupported("an older route of the Gateway %s has %s%s", keyOf(holder), host, cmp.Or(p.Path, "/"))
	}
}

func kindOf(r lb.Route, l *listener) HostClaimKind {
	switch {
	case r.ID == "":
		return Leftovers
	case !l.isHTTP():
		return AllConnections
	case requestsOf(r) == requestsOf(lb.Route{Listener: r.Listener, Host: r.Host}):
		return AllPaths
	default:
		return SomePaths
	}
}

// isolateListeners refuses the requests that a listener's routes do not take, where they would fall to a wider listener's,
// or may be misdirected.
func (t *translator) isolateListeners() {
	never := time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC) // so that it yields to a route of the config or an Ingress
	for _, s := range t.sockets {
		for _, l := range s.listeners {
			hasWider := slices.ContainsFunc(s.listeners, func(wider *listener) bool {
				return wider != l &&
					covers(wider.host, l.host)
			})
			if !hasWider && (s.serverNames[l] == nil || s.borrowed) {
				continue
			}
			p := placement{Route: lb.Route{Created: never}, service: t.deadEnd(l.parent.GetNamespace(), l.isHTTP())}
			if l.isHTTP() {
				p.Respond = &lb.Respond{Status: http.StatusNotFound}
			}
			_ = t.add(p, l.parent.Object, l, s, l.host) // then someone has them
		}
	}
}
