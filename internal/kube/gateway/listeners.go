package gateway

import (
	"cmp"
	"slices"
	"strings"

	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/lbctl/lbctl/lb"
)

// A listener is one of a parent's. Those on one address and port share a [socket].
type listener struct {
	v1.Listener
	parent *parent
	// host is its hostname, or "" for any.
	host     string
	protocol lb.Protocol
	kinds    []v1.RouteGroupKind

	keyPairs []keyPair
	clientCA string
	// optionalCA has the authorities whose certificates are asked for, and not required.
	optionalCA string

	// With any of the first three it does not serve.
	refused, conflict, unresolved, badKinds *fault
	// borrowed is the config's listener that it is to use, if any.
	borrowed lb.Listener
	sockets  []*socket
}

// broken returns why it cannot serve, or nil.
func (l *listener) broken() *fault { return cmp.Or(l.refused, l.conflict, l.unresolved) }

func (t *translator) readListener(p *parent, spec v1.Listener) *listener {
	l := &listener{Listener: spec, parent: p, host: text(spec.Hostname, "")}
	var kinds []string
	switch spec.Protocol {
	case v1.HTTPProtocolType:
		l.protocol, kinds = lb.HTTP, []string{kindHTTPRoute, kindGRPCRoute}
	case v1.HTTPSProtocolType:
		l.protocol, kinds = lb.HTTPS, []string{kindHTTPRoute, kindGRPCRoute}
		t.readClientCA(l)
	case v1.TLSProtocolType:
		l.protocol, kinds = lb.TLS, []string{kindTLSRoute}
		if spec.TLS != nil && text(spec.TLS.Mode, "") == string(v1.TLSModePassthrough) {
			l.protocol = lb.SNI
		}
	case v1.TCPProtocolType:
		l.protocol, kinds = lb.TCP, []string{kindTCPRoute}
	default:
		l.refused = faultf(v1.ListenerReasonUnsupportedProtocol, "%s is not one of HTTP, HTTPS, TLS, TCP", spec.Protocol)
	}
	l.readKinds(kinds)
	if l.protocol == lb.HTTPS || l.protocol == lb.TLS {
		t.readKeyPairs(l)
	}
	return l
}

// readKinds takes the kinds of route that its protocol can serve.
func (l *listener) readKinds(possible []string) {
	add := func(kind string) {
		l.kinds = append(l.kinds, v1.RouteGroupKind{Group: new(v1.Group(v1.GroupName)), Kind: v1.Kind(kind)})
	}
	if l.AllowedRoutes == nil || len(l.AllowedRoutes.Kinds) == 0 {
		for _, kind := range possible {
			add(kind)
		}
		return
	}
	for _, k := range l.AllowedRoutes.Kinds {
		if text(k.Group, v1.GroupName) == v1.GroupName && slices.Contains(possible, string(k.Kind)) {
			add(string(k.Kind))
		} else {
			l.badKinds = faultf(v1.ListenerReasonInvalidRouteKinds, "a listener for %s cannot take a %s", l.Protocol, k.Kind)
		}
	}
}

func (t *translator) readKeyPairs(l *listener) {
	if l.TLS == nil || len(l.TLS.CertificateRefs) == 0 {
		l.unresolved = cmp.Or(l.unresolved, faultf(v1.ListenerReasonInvalidCertificateRef, "it has no certificateRefs"))
		return
	}
	for _, ref := range l.TLS.CertificateRefs {
		pair, bad := t.keyPair(l.parent, ref, string(v1.ListenerReasonInvalidCertificateRef))
		l.keyPairs = append(l.keyPairs, pair)
		l.unresolved = cmp.Or(l.unresolved, bad)
	}
}

// clientValidation returns how clients' certificates are checked on a port, or nil.
func (g *gateway) clientValidation(port v1.PortNumber) *v1.FrontendTLSValidation {
	if g.Spec.TLS == nil || g.Spec.TLS.Frontend == nil {
		return nil
	}
	for _, special := range g.Spec.TLS.Frontend.PerPort {
		if special.Port == port {
			return special.TLS.Validation
		}
	}
	return g.Spec.TLS.Frontend.Default.Validation
}

func (l *listener) admitsAnyClient() bool {
	validation := l.parent.gateway.clientValidation(l.Port)
	return l.protocol == lb.HTTPS && validation != nil && validation.Mode == v1.AllowInsecureFallback
}

func (t *translator) readClientCA(l *listener) {
	g := l.parent.gateway
	validation := g.clientValidation(l.Port)
	if validation == nil {
		return
	}
	for _, ref := range validation.CACertificateRefs {
		pem, bad := t.authorities(g.parents[0], kindGateway, ref, string(v1.ListenerReasonInvalidCACertificateKind))
		if bad != nil {
			l.unresolved = bad
			l.refused = faultf(v1.ListenerReasonNoValidCACertificate, "%s", bad.message)
		}
		if l.admitsAnyClient() {
			l.optionalCA += pem
		} else {
			l.clientCA += pem
		}
	}
}

// conflictWith returns why it cannot be on one address with another, or nil.
func (l *listener) conflictWith(other *listener) *fault {
	name := "the listener " + string(other.Name) + " of the " + other.parent.String()
	switch {
	case l == other || l.Port != other.Port || l.borrowed.Name != other.borrowed.Name:
		return nil
	case l.protocol != other.protocol || l.clientCA != other.clientCA:
		return faultf(v1.ListenerReasonProtocolConflict, "%s has port %d, with another protocol or TLS settings", name, l.Port)
	case l.host == other.host:
		return faultf(v1.ListenerReasonHostnameConflict, "%s has the same address, port and hostname", name)
	default:
		return nil
	}
}

// covers reports whether a hostname, which may be a wildcard or "" for any, takes all that another does.
func covers(wide, narrow string) bool {
	domain, isWildcard := strings.CutPrefix(wide, "*")
	return wide == "" || wide == narrow || isWildcard && strings.HasSuffix(narrow, domain)
}

// hostsFor returns the hostnames that both it and a route take.
func (l *listener) hostsFor(hostnames []string) (hosts []string) {
	if len(hostnames) == 0 {
		return []string{l.host}
	}
	for _, host := range hostnames {
		if covers(l.host, host) {
			hosts = append(hosts, host)
		} else if covers(host, l.host) {
			hosts = append(hosts, l.host)
		}
	}
	return hosts
}
