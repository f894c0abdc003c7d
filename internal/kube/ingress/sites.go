package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// A site is all that is said of one host.
type site struct {
	host string
	// namespace is the one that had it first.
	namespace string
	// guests are the namespaces that it is shared with. lenders are those by whose consent it was made, within or around theirs.
	guests  set.Set[string]
	lenders []string
	// named is whether an object of that namespace names it now.
	named bool
	paths []*path
	// closer is an Ingress whose refused annotation is about the whole host,
	// and certAsker one that asks for clients' certificates.
	closer, certAsker *entry
}

// siteFor returns a host's site. It fails if the host, or a wildcard or host that overlaps it, is tied to another namespace.
func (d *draft) siteFor(host string, t tenant) (*site, error) {
	host = strings.ToLower(host)
	var owners []string
	others := d.overlapping(host, t.namespace)
	for _, other := range others {
		owners = append(owners, other.namespace)
		d.share(other, t.namespace)
	}
	if rival := d.rivalAmong(others, t); rival != nil {
		return nil, rival.withheld()
	}
	s := d.sites[host]
	if s == nil {
		s = d.addSite(host, t.namespace)
		s.lenders = owners
	}
	s.named = true
	return s, nil
}

// share notes that another namespace wants some of a site's requests.
func (d *draft) share(s *site, namespace string) {
	if d.shared[s.host] == nil {
		d.shared[s.host] = []string{s.namespace}
	}
	if !slices.Contains(d.shared[s.host], namespace) {
		d.shared[s.host] = append(d.shared[s.host], namespace)
	}
}

// survey tells each of an Ingress's sites of its paths, and of what it asks of the whole host.
func (d *draft) survey(e *entry) {
	for i, rule := range d.rulesOf(e) {
		s, err := d.siteFor(rule.Host, tenant{namespace: e.Namespace})
		if err != nil {
			d.reject(e, cmp.Or(rule.Host, "a rule"), err)
			continue
		}
		var paths []networkingv1.HTTPIngressPath
		if rule.HTTP != nil {
			paths = rule.HTTP.Paths
		} else if e.Spec.DefaultBackend != nil && rule.Host != "" {
			paths = []networkingv1.HTTPIngressPath{{Backend: *e.Spec.DefaultBackend}}
		}
		for _, spec := range paths {
			p := &path{HTTPIngressPath: spec, entry: e, site: s, isAlias: i >= len(e.Spec.Rules)}
			e.paths = append(e.paths, p)
			s.paths = append(s.paths, p)
		}
		if err := d.surveyTLS(e, s); err != nil {
			d.reject(e, cmp.Or(s.host, "a rule"), err)
			e.closed = true
		}
		if len(e.nginx.Locations) > 0 && !e.canPlaceLocations(s) {
			d.reject(e, serverSnippet, errors.New("its locations need a sound path to a Service on each of its hosts"))
			e.closed, e.nginx.ClosesHosts = true, true
		}
		if (e.nginx.ClosesHosts || e.closed && e.nginx.ClientCA != "") && s.namespace == e.Namespace {
			s.closer = cmp.Or(s.closer, e)
		}
	}
	if e.nginx.ClientCA != "" && (len(e.paths) == 0 || e.Spec.DefaultBackend != nil) {
		d.reject(e, "defaultBackend", errors.New("clients' certificates can be required only for a rule's host"))
		e.closed = true
	}
}

func (d *draft) surveyTLS(e *entry, s *site) error {
	if e.nginx.ClientCA == "" && !e.nginx.Passthrough {
		return nil
	}
	const subject = "ssl-passthrough and auth-tls-secret"
	_, found := d.passingListener()
	switch {
	case !found:
		return errors.New(subject + " need a listener of the protocol sni: set the chart's passthrough")
	case s.host == "" || s.host[0] == '*' && !e.nginx.Passthrough:
		return errors.New(subject + " need a rule with a host")
	case s.namespace != e.Namespace:
		return fmt.Errorf("%s are for the whole host, which the namespace %s had first", subject, s.namespace)
	case s.host[0] == '*' && len(d.overlapping(s.host, e.Namespace)) > 0:
		return d.overlapping(s.host, e.Namespace)[0].belongs()
	case e.nginx.Passthrough && (e.nginx.ClientCA != "" || s.certAsker != nil):
		return errors.New(subject + " cannot go together")
	case e.nginx.Passthrough:
		return nil
	case s.certAsker != nil && s.certAsker.nginx.ClientCA != e.nginx.ClientCA:
		return fmt.Errorf("the Ingress %s names other authorities for it", keyOf(s.certAsker))
	}
	s.certAsker = cmp.Or(s.certAsker, e)
	return nil
}

// hasCertificate reports whether an Ingress of a path's namespace has one for its host, or lists that under tls.
// For ingress-nginx any tls will do, except for an alias.
func (d *draft) hasCertificate(p *path) bool {
	s, namespace := p.site, p.entry.Namespace
	lists := func(tls networkingv1.IngressTLS) bool {
		return len(tls.Hosts) == 0 || slices.ContainsFunc(tls.Hosts, func(host string) bool { return covers(host, s.host) })
	}
	return slices.ContainsFunc(s.paths, func(p *path) bool {
		tls := p.entry.Spec.TLS
		isImplied := p.entry.asNginx && len(tls) > 0 && (!p.isAlias || d.certified[s.host] != nil)
		return p.entry.Namespace == namespace && (isImplied || slices.ContainsFunc(tls, lists))
	})
}

// hostRules returns those that the oldest Ingress of a namespace to have any wants for all its paths.
func (s *site) hostRules(namespace string) lb.Rules {
	for _, p := range s.paths {
		if p.entry.Namespace == namespace && p.entry.nginx.HasServerSnippet {
			return p.entry.nginx.HostRules
		}
	}
	return lb.Rules{}
}
