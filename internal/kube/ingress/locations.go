package ingress

import (
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/kube/nginx"
	"github.com/lbctl/lbctl/lb"
)

const serverSnippet = nginx.Prefix + "server-snippet"

// addLocations adds the routes of an Ingress's server-snippet beside its first path on a host, whose home and route it takes.
// They lie on that home, so that a rewrite is no way around a location that refuses.
func (d *draft) addLocations(p *path, home lb.Service, own lb.Route) {
	e := p.entry
	if len(e.nginx.Locations) == 0 || p != e.firstPathOn(p.site) {
		return
	}
	hasOthers := slices.ContainsFunc(p.site.paths, func(other *path) bool { return other != p && !other.isChallenge() })
	for _, r := range e.nginx.Locations {
		r.Host = p.site.host
		switch {
		case r.Rewrite.Path == "":
			r.RedirectHTTPS = own.RedirectHTTPS && r.Redirect != nil
		case hasOthers || !p.isRoot() || e.nginx.Rewrite != "":
			d.breaks(e, serverSnippet, "a rewrite is left out, unless its host has just the path / and no rewrite-target")
			continue
		default:
			r.Rules, r.Split = r.Merge(own.Rules), own.Split
			r.Rewrite.Host = own.Rewrite.Host
		}
		for _, other := range p.site.paths {
			if front, isPrefix := strings.CutSuffix(r.Path, ".*"); isPrefix && front != "" &&
				strings.HasPrefix(other.Path, front) {
				d.breaks(e, serverSnippet, front+" wins over "+other.String())
			}
		}
		d.place(p, home, r)
	}
}

// firstPathOn returns nil if it has none there but those of cert-manager's solver.
func (e *entry) firstPathOn(s *site) *path {
	for _, p := range e.paths {
		if p.site == s && !p.isChallenge() {
			return p
		}
	}
	return nil
}

// canPlaceLocations reports whether addLocations will be called for a site.
func (e *entry) canPlaceLocations(s *site) bool {
	p := e.firstPathOn(s)
	if p == nil || p.Backend.Service == nil || e.nginx.Passthrough {
		return false
	}
	return p.isRoot() || validate(lb.Route{Path: p.Path + ".*", Match: lb.Regex}) == nil
}
