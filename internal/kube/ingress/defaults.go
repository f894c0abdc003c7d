package ingress

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// addDefaultBackends comes last, since they yield to every rule.
//
// That of an Ingress with no hosts is for all requests. That of one with hosts is for those, and for
// the hosts that nobody has, if there is no other for them. It is never for another namespace's.
// Nor does a route with no host get the requests for a host that is tied to another namespace.
func (d *draft) addDefaultBackends() {
	var withHosts []*entry
	for _, e := range d.entries {
		switch {
		case e.Spec.DefaultBackend == nil || e.nginx.Canary != nil:
		case slices.ContainsFunc(e.Spec.Rules, func(r networkingv1.IngressRule) bool { return r.Host != "" }):
			withHosts = append(withHosts, e)
		default:
			d.addDefault(e, &site{})
		}
	}

	wider := slices.DeleteFunc(slices.Clone(d.placed), func(p placed) bool { return p.Host != "" && p.Host[0] != '*' })
	hostless := d.hostlessTenants(wider)
	hasStranger := func(s *site) bool {
		return slices.ContainsFunc(hostless, func(t tenant) bool { return d.shutsOut(s, t) })
	}
	var general *entry
	if len(withHosts) > 0 && !d.hasRoot("") {
		general = withHosts[0]
	}
	for _, e := range withHosts {
		for _, p := range e.paths {
			isServed := e == general && p.site.certAsker == nil && p.site.closer == nil && !hasStranger(p.site)
			if !isServed && p.site.host != "" && d.fence(p.site, wider) {
				d.addDefault(e, p.site)
			}
		}
	}
	if general == nil && len(hostless) == 0 {
		return
	}
	for _, host := range slices.Sorted(maps.Keys(d.sites)) {
		s := d.sites[host]
		isForeign := general != nil && s.namespace != general.Namespace || hasStranger(s)
		if host != "" && isForeign && s.certAsker == nil && d.fence(s, wider) {
			d.addRoot(s, wider)
		}
	}
	if general != nil {
		d.addDefault(general, &site{})
	}
}

// hostlessTenants returns who has routes for every host.
func (d *draft) hostlessTenants(routes []placed) []tenant {
	tenants := set.Set[tenant]{}
	for _, p := range routes {
		if p.Host == "" {
			tenants.Add(tenant{namespace: p.namespace})
		}
	}
	for _, c := range d.HostClaims {
		if c.Host == "" {
			tenants.Add(d.tenantOf(c))
		}
	}
	return slices.Collect(maps.Keys(tenants))
}

// addRoot gives what a site's rules leave to the route for all requests, if the site admits that, and otherwise answers 404.
func (d *draft) addRoot(s *site, wider []placed) {
	root := placed{service: answering(s.namespace)}
	root.Respond = &lb.Respond{Status: http.StatusNotFound}
	everything := roster.KeyOf(lb.Route{})
	for _, p := range wider {
		if roster.KeyOf(p.Route) == everything && !d.shutsOut(s, tenant{namespace: p.namespace}) {
			root = p
		}
	}
	d.copyTo(s.host, root)
}

func (d *draft) copyTo(host string, p placed) {
	p.Host = host
	p.service.Routes = []lb.Route{p.Route}
	d.Add("the host "+host, p.service)
}

func (d *draft) addDefault(e *entry, s *site) {
	d.addPath(&path{HTTPIngressPath: networkingv1.HTTPIngressPath{Backend: *e.Spec.DefaultBackend}, entry: e, site: s})
}

func (d *draft) hasRoot(host string) bool {
	return d.gatewayRoots.Has(host) || len(d.claims[roster.KeyOf(lb.Route{Host: host})]) > 0
}

// fence reports whether a host's other requests would reach a default backend. If so it is about to get a route for
// them, which would hide the rules for wider hosts, so this gives it a copy of those.
func (d *draft) fence(s *site, all []placed) bool {
	host := s.host
	_, parent, _ := strings.Cut(host, ".")
	if d.hasRoot(host) || d.hasRoot("*."+parent) || d.hasRoot("**."+parent) {
		return false
	}
	for _, wide := range []string{"*." + parent, ""} {
		for _, p := range all {
			if p.Host != wide || wide == host || wide == "" && d.shutsOut(s, tenant{namespace: p.namespace}) {
				continue
			}
			p.Host = host
			isRoot := roster.KeyOf(p.Route) == roster.KeyOf(lb.Route{Host: host})
			if key := roster.KeyOf(p.Route); !isRoot && len(d.claims[key]) == 0 {
				d.claims[key] = []claim{{holder: &networkingv1.Ingress{}}}
				d.copyTo(host, p)
			}
		}
	}
	return true
}
