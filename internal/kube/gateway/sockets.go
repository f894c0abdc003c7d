package gateway

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/lbctl/lbctl/lb"
)

// A socket is one of lbctl's listeners, with the Gateways' listeners that it serves.
type socket struct {
	name      string
	listeners []*listener
	// borrowed is whether it is the config's.
	borrowed bool
	// serverNames has, for [lb.Rules.ServerNames], those that lead to each listener.
	// It is nil unless there are several for HTTPS.
	serverNames map[*listener][]string
}

// openSockets gives each sound listener its sockets. Of two that conflict the older parent's wins, and within one parent neither.
func (t *translator) openSockets() {
	var open []*listener
	for _, g := range t.gateways {
		for _, p := range g.parents {
			if p.refused != nil || g.unassigned != nil {
				continue
			}
			for _, l := range p.listeners {
				l.refused = cmp.Or(l.refused, t.checkSharedPort(l))
				l.findConflict(open)
			}
			peers := slices.DeleteFunc(slices.Clone(p.listeners), func(l *listener) bool { return l.conflict != nil })
			for _, l := range peers {
				if l.findConflict(peers); l.refused != nil || l.conflict != nil {
					continue
				}
				open = append(open, l) // even with no certificate, or its hostname would pass to another
				if l.unresolved == nil {
					t.open(l)
				}
			}
		}
	}
	for _, s := range t.sockets {
		s.keepPlaces(open)
		s.findServerNames()
	}
}

func (s *socket) findServerNames() {
	if len(s.listeners) < 2 || s.listeners[0].protocol != lb.HTTPS {
		return
	}
	name := func(l *listener) string { return cmp.Or(strings.Replace(l.host, "*", "**", 1), "*") }
	s.serverNames = map[*listener][]string{}
	for _, l := range s.listeners {
		s.serverNames[l] = []string{name(l)}
		if l.host != "" && l.host[0] != '*' {
			continue
		}
		for _, other := range s.listeners {
			if other.host != l.host && covers(l.host, other.host) {
				s.serverNames[l] = append(s.serverNames[l], "!"+name(other))
			}
		}
	}
}

// keepPlaces adds the listeners that would be on it if they had their certificates. They get no routes.
func (s *socket) keepPlaces(open []*listener) {
	first := s.listeners[0]
	for _, l := range open {
		samePort := l.Port == first.Port && l.borrowed.Name == first.borrowed.Name
		if l.unresolved != nil && samePort && l.parent.gateway.sharesAddress(first.parent.gateway) {
			l.keyPairs = nil
			s.listeners = append(s.listeners, l)
		}
	}
}

func (l *listener) findConflict(others []*listener) {
	for _, other := range others {
		if l.refused == nil && other.refused == nil && l.parent.gateway.sharesAddress(other.parent.gateway) {
			l.conflict = cmp.Or(l.conflict, l.conflictWith(other))
		}
	}
}

func (t *translator) open(l *listener) {
	wanted := lb.Listener{Protocol: l.protocol, ClientCA: l.clientCA + l.optionalCA, ClientOptional: l.optionalCA != ""}
	for _, ip := range l.parent.gateway.binds {
		wanted.Name = fmt.Sprintf("%s%s_%d", Prefix, strings.ReplaceAll(ip.String(), ":", "-"), l.Port)
		wanted.Bind = netip.AddrPortFrom(ip, uint16(l.Port)).String() //nolint:gosec // the API has checked its range
		t.join(l, wanted, false)
	}
	if len(l.parent.gateway.binds) == 0 {
		t.openShared(l, wanted)
	}
}

func (l *listener) isHTTP() bool { return l.protocol == lb.HTTP || l.protocol == lb.HTTPS }

// localPort returns where a port of the published addresses leads.
func (t *translator) localPort(l *listener) string {
	return strconv.Itoa(int(cmp.Or(t.Ports[l.Port], l.Port)))
}

// checkSharedPort returns why a listener cannot be on the published addresses, if it is to be.
// It notes which of the config's it needs.
func (t *translator) checkSharedPort(l *listener) *fault {
	if len(l.parent.gateway.binds) > 0 {
		return nil
	}
	if _, isOpen := t.Ports[l.Port]; t.Ports != nil && !isOpen {
		return faultf(v1.ListenerReasonPortUnavailable, "lbctl's Service has no port %d: add it there", l.Port)
	}
	theirs, found := t.configListener(t.localPort(l), l.protocol)
	if found && (cmp.Or(theirs.Protocol, lb.HTTP) != l.protocol || l.clientCA != "") {
		return faultf(v1.ListenerReasonPortUnavailable,
			"port %d is lbctl's listener %s, which has another protocol or TLS settings", l.Port, theirs.Name)
	}
	l.borrowed = theirs
	return nil
}

// openShared puts a listener on the published addresses: on the config's listener for its port, or else on one like the first.
func (t *translator) openShared(l *listener, wanted lb.Listener) {
	if l.borrowed.Name != "" {
		t.Borrows = true
		t.join(l, l.borrowed, true)
		return
	}

	local := t.localPort(l)
	wanted.Name = Prefix + local
	wanted.Bind = local
	if len(t.Listeners) > 0 {
		first := t.Listeners[0]
		wanted.Bind = first.Bind[:strings.LastIndex(first.Bind, ":")+1] + local
		wanted.AcceptProxy = first.AcceptProxy
		if l.isHTTP() {
			wanted.TrustedProxies = first.TrustedProxies
		}
	}
	t.join(l, wanted, false)
}

// configListener returns the one on a port. For HTTPS on a port that passes TLS through, that is the one behind it.
func (t *translator) configListener(port string, protocol lb.Protocol) (lb.Listener, bool) {
	all := t.Listeners
	i := slices.IndexFunc(all, func(l lb.Listener) bool { return strings.HasSuffix(":"+l.Bind, ":"+port) })
	if i < 0 {
		return lb.Listener{}, false
	}
	behind := slices.IndexFunc(all, func(l lb.Listener) bool { return l.Protocol == lb.HTTPS && l.AcceptProxy })
	if all[i].Protocol == lb.SNI && protocol == lb.HTTPS && behind >= 0 {
		return all[behind], true
	}
	return all[i], true
}

func (t *translator) join(l *listener, wanted lb.Listener, borrowed bool) {
	i := slices.IndexFunc(t.sockets, func(s *socket) bool { return s.name == wanted.Name })
	if i < 0 {
		i = len(t.sockets)
		t.sockets = append(t.sockets, &socket{name: wanted.Name, borrowed: borrowed})
		if !borrowed {
			t.opened = append(t.opened, wanted)
		}
	}
	t.sockets[i].listeners = append(t.sockets[i].listeners, l)
	l.sockets = append(l.sockets, t.sockets[i])
}

// takes reports whether a host is a listener's, since no narrower one covers it. A newer Gateway's does not count.
func (s *socket) takes(l *listener, host string) bool {
	isNarrower := func(other *listener) bool {
		isNewer := other.parent.gateway.rank > l.parent.gateway.rank
		return other != l && !isNewer && covers(other.host, host) && covers(l.host, other.host)
	}
	return covers(l.host, host) && !slices.ContainsFunc(s.listeners, isNarrower)
}

// addCertificates serves each for the names that are its listener's. A listener's first is also for its other names.
func (t *translator) addCertificates(s *socket) {
	var fallback *listener
	if i := slices.IndexFunc(s.listeners, func(l *listener) bool { return l.host == "" }); i >= 0 || !s.borrowed {
		fallback = s.listeners[max(i, 0)]
	}
	for _, l := range s.listeners {
		for i, pair := range l.keyPairs {
			hosts := slices.DeleteFunc(slices.Clone(pair.hosts), func(host string) bool { return !s.takes(l, host) })
			if i == 0 && l.host != "" && !slices.Contains(hosts, l.host) {
				hosts = append(hosts, l.host)
			}
			if hosts = t.certifiable(s, l, hosts); len(hosts) == 0 { // which would stand for all of its names
				hosts = []string{"unnamed.invalid"}
			}
			t.Certificates = append(t.Certificates, lb.Certificate{
				Name:     fmt.Sprintf("%s for %s", pair.key, cmp.Or(l.host, "any host")),
				PEM:      pair.pem,
				Hosts:    hosts,
				Listener: s.name,
				Default:  i == 0 && l == fallback,
			})
		}
	}
}
