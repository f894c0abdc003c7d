package ingress

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lbctl/lbctl/internal/kube/gateway"
)

// This file keeps a host for the namespace that had it first, and for those that it shares the host with.

// Tying says whom a host's first namespace keeps off it.
type Tying int

// The ways of tying.
const (
	// Tied lets in the namespaces that the first one names, and the routes of a Gateway that it has or uses.
	Tied Tying = iota
	// TiedOnGatewaysToo lets in only those that it names.
	TiedOnGatewaysToo
	Untied
)

// shareAnnotation lists the namespaces that may use the hosts of an object too, or is "*".
const shareAnnotation = "lbctl.share_hosts"

// A tenant is a namespace that wants a host, and for a route that of its Gateway.
type tenant struct{ namespace, via string }

// A tenure is a namespace's naming of a host.
type tenure struct{ host, namespace string }

func (d *draft) tenantOf(c gateway.HostClaim) tenant {
	if d.Tying == TiedOnGatewaysToo {
		return tenant{namespace: c.Object.GetNamespace()}
	}
	return tenant{namespace: c.Object.GetNamespace(), via: c.Via}
}

// invite notes that an object names a host, and whom it would share that with. It comes before any site is made.
func (d *draft) invite(host string, o metav1.Object, via string) {
	key := tenure{host: strings.ToLower(host), namespace: o.GetNamespace()}
	d.reachFor(host)
	guests := d.guests[key]
	guests.Add(key.namespace)
	for name := range strings.SplitSeq(o.GetAnnotations()[shareAnnotation]+","+via, ",") {
		if name = strings.TrimSpace(name); name != "" {
			guests.Add(name)
		}
	}
	d.guests[key] = guests
}

func (d *draft) reachFor(host string) { d.reach.Hosts = append(d.reach.Hosts, strings.ToLower(host)) }

// restoreTies makes the sites that are on record, as far as their namespaces still name them.
func (d *draft) restoreTies() {
	byHost := func(a, b tenure) int { return strings.Compare(a.host, b.host) }
	for _, t := range slices.SortedFunc(maps.Keys(d.guests), byHost) {
		if namespace, isTied := d.Ties[t.host]; isTied && namespace == t.namespace {
			d.addSite(t.host, t.namespace)
		}
	}
}

func (d *draft) addSite(host, namespace string) *site {
	s := &site{host: host, namespace: namespace, guests: d.guests[tenure{host: host, namespace: namespace}]}
	d.sites[host] = s
	for _, domain := range domainsOf(host) {
		d.under[domain] = append(d.under[domain], s)
	}
	return s
}

// domainsOf returns all that a host lies under.
func domainsOf(host string) (domains []string) {
	for _, domain, found := strings.Cut(host, "."); found; _, domain, found = strings.Cut(domain, ".") {
		domains = append(domains, domain)
	}
	return domains
}

func (s *site) admits(t tenant) bool {
	knows := func(name string) bool {
		return name == s.namespace || s.guests.Has(name) || slices.Contains(s.lenders, name)
	}
	return knows(t.namespace) || knows(t.via) || s.guests.Has("*")
}

// rivalFor returns a site that has some of a host's requests and keeps a tenant off, or nil.
func (d *draft) rivalFor(host string, t tenant) *site {
	return d.rivalAmong(d.overlapping(host, t.namespace), t)
}

func (d *draft) rivalAmong(sites []*site, t tenant) *site {
	for _, s := range sites {
		if d.shutsOut(s, t) {
			return s
		}
	}
	return nil
}

// overlapping returns the sites of other namespaces that have some of a host's requests.
func (d *draft) overlapping(host, namespace string) []*site {
	if host == "" {
		return nil
	}
	candidates := []*site{d.sites[host]}
	for _, domain := range domainsOf(host) {
		candidates = append(candidates, d.sites["*."+domain], d.sites["**."+domain])
	}
	if _, domain, _ := strings.Cut(host, "."); host[0] == '*' {
		candidates = append(candidates, d.under[domain]...)
	}
	return slices.DeleteFunc(candidates, func(s *site) bool {
		return s == nil || s.namespace == namespace || !covers(host, s.host) && !covers(s.host, host)
	})
}

// shutsOut reports whether a site keeps a tenant from its requests.
func (d *draft) shutsOut(s *site, t tenant) bool { return d.Tying != Untied && !s.admits(t) }

// covers reports whether a host, which may be a wildcard or "" for any, takes the requests of another.
func covers(wide, host string) bool {
	_, parent, _ := strings.Cut(host, ".")
	domain, isDeep := strings.CutPrefix(wide, "**")
	return wide == "" || wide == host || wide == "*."+parent || isDeep && strings.HasSuffix(host, domain)
}

func (s *site) belongs() error {
	return fmt.Errorf("the host %s belongs to the namespace %s", s.host, s.namespace)
}

// withheld is belongs, for where consent would do.
func (s *site) withheld() error {
	return fmt.Errorf("%w, which can share it with the annotation %s", s.belongs(), shareAnnotation)
}
