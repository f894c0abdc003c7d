package gateway

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A HostClaim is what an object wants of a host, on a listener of the config, where Ingresses compete with it.
type HostClaim struct {
	Object metav1.Object
	// Host is as a route has it.
	Host string
	Kind HostClaimKind
	// Via is the namespace of the Gateway that has let a route in.
	Via string
}

// HostClaimKind says how much of a host a [HostClaim] takes.
type HostClaimKind int

// The kinds.
const (
	SomePaths HostClaimKind = iota
	AllPaths
	// AllConnections is for a listener that passes TLS through.
	AllConnections
	ItsCertificate
	// Leftovers are the requests that no route takes, which a listener keeps from wider ones.
	Leftovers
)

// claim notes a claim on a host, and returns why it is refused, or nil.
func (t *translator) claim(s *socket, c HostClaim) *fault {
	if !s.borrowed || c.Host == "" && c.Kind != AllPaths && c.Kind != SomePaths {
		return nil
	}
	if err := t.refusals[c]; err != nil {
		return unsupported("%v", err)
	}
	t.HostClaims = append(t.HostClaims, c)
	return nil
}

// certifiable returns the hosts for which a listener may bring a certificate.
func (t *translator) certifiable(s *socket, l *listener, hosts []string) []string {
	return slices.DeleteFunc(hosts, func(host string) bool {
		refused := t.claim(s, HostClaim{Object: l.parent.Object, Host: host, Kind: ItsCertificate})
		if refused != nil {
			t.outranked[l] = refused
		}
		return refused != nil
	})
}
