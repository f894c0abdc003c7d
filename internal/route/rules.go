package route

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// Rules are those of a service or of a route, before it is known which path they apply to.
type Rules struct {
	render.Rules
	// StripPath takes the route's path off the front of the request's.
	StripPath bool
}

// rulesOn returns what one of the service's routes adds to the rules of each service that it leads to. The later win.
func (s Service) rulesOn(r Route) []render.Rules {
	own := r.Rules
	if s.Rules.StripPath || own.StripPath {
		own.StripPrefix = r.Match.Path
	}
	if len(r.Split) > 0 { // a canary must not be a way around the service's own rules
		return []render.Rules{s.Rules.Rules, own.Rules}
	}
	return []render.Rules{own.Rules}
}

// pagesOf returns just the error pages of some rules. They are in the config, where all else is in the maps.
func pagesOf(all ...render.Rules) (pages []render.Rules) {
	for _, r := range all {
		if len(r.ErrorPages) > 0 {
			pages = append(pages, render.Rules{ErrorPages: r.ErrorPages})
		}
	}
	return pages
}

// pagesOn returns those of one of the service's routes, and the tag that picks them, or "".
// The tag is a hash, so a new route whose pages the backend has already needs no reload.
func (s Service) pagesOn(r Route) (pages []render.Rules, tag string) {
	pages = pagesOf(s.rulesOn(r)...)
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
	return append(pagesOf(s.Rules.Rules), tagged...)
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
