package route

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// Rules are the rules of a service or of a route, before it is known which path they apply to.
type Rules struct {
	rules.Set
	// StripPath takes the route's path off the front of the request's.
	StripPath bool
	// Pages are the error pages. They are in the config, where all else is in the maps.
	Pages map[int]string
}

// rulesOn returns what one of the service's routes adds to the rules of each service that it leads to.
func (s Service) rulesOn(r Route) (added rules.Set) {
	if len(r.Split) > 0 { // a canary must not be a way around the service's own rules
		added = s.Rules.Set
	}
	if s.Rules.StripPath || r.Rules.StripPath {
		added.Rewrite = rules.NewPath{Prefix: "/"}
	}
	return added.With(r.Rules.Set)
}

func pagesOf(all ...Rules) (pages []render.Rules) {
	for _, r := range all {
		if len(r.Pages) > 0 {
			pages = append(pages, render.Rules{ErrorPages: r.Pages})
		}
	}
	return pages
}

// pagesOn returns the error pages of one of the service's routes, and the tag that picks them, or "".
// The tag is a hash, so a new route whose pages the backend has already needs no reload.
func (s Service) pagesOn(r Route) (pages []render.Rules, tag string) {
	pages = pagesOf(r.Rules)
	if len(r.Split) > 0 {
		pages = pagesOf(s.Rules, r.Rules)
	}
	if len(pages) == 0 {
		return nil, ""
	}
	text, _ := json.Marshal(pages) // strings and numbers always encode
	tag = fmt.Sprintf("%.6x", sha256.Sum256(text))
	for i := range pages {
		pages[i].Tag = tag
	}
	return pages, tag
}

// BackendPages returns all the error pages for a service's backend: its own, and then, in order
// of tag, those of every route that can lead to it. The routes are the service's, as it lists them.
func (t Table) BackendPages(s Service, routes []Route) []render.Rules {
	var tagged []render.Rules
	var tags set.Set[string]
	add := func(claimant Service, r Route) {
		if pages, tag := claimant.pagesOn(r); tag != "" && tags.Add(tag) {
			tagged = append(tagged, pages...)
		}
	}
	for _, r := range routes {
		add(s, r)
	}
	t.eachRouteTo(s.Name, add) // these differ from the routes where two were merged
	slices.SortStableFunc(tagged, func(a, b render.Rules) int { return strings.Compare(a.Tag, b.Tag) })
	return append(pagesOf(s.Rules), tagged...)
}

// LimitsBodies reports whether any request to a service can have a limit on its body. The routes are as for BackendPages.
func (t Table) LimitsBodies(s Service, routes []Route) bool {
	limited := s.Rules.MaxBody > 0 || slices.ContainsFunc(routes, func(r Route) bool { return r.Rules.MaxBody > 0 })
	for _, c := range t.ClaimsSplitTo(s.Name) {
		claimant, _ := t.Service(c.Service)
		limited = limited || t.CanShare(c.Service, s.Name) && claimant.rulesOn(c.Route).MaxBody > 0
	}
	return limited
}

// eachRouteTo visits a service's own claims, and those that are split to it, whether or not they have their entries.
func (t Table) eachRouteTo(service string, visit func(claimant Service, r Route)) {
	inForce, _ := t.Service(service)
	for _, c := range t.ClaimsBy(service) {
		visit(inForce, c.Route)
	}
	for _, c := range t.ClaimsSplitTo(service) {
		if t.CanShare(c.Service, service) {
			claimant, _ := t.Service(c.Service)
			visit(claimant, c.Route)
		}
	}
}
