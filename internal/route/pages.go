package route

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// pagesOn returns the error pages of one of the service's routes, with the tag that picks them, or none.
// The tag is a hash, so a new route whose pages the backend has already needs no reload.
func (s Service) pagesOn(r Route) (pages render.Pages) {
	if len(r.Split) > 0 { // a canary has the pages of the service that has the route
		pages.ByStatus = s.Rules.ErrorPages
	}
	pages.ByStatus = spec.Rules{ErrorPages: r.Rules.ErrorPages}.Merge(spec.Rules{ErrorPages: pages.ByStatus}).ErrorPages
	if len(pages.ByStatus) > 0 {
		pages.Tag = rules.Digest(fmt.Sprintf("%#v", pages.ByStatus))[:12]
	}
	return pages
}

// BackendPages returns all the error pages for a service's backend: its own, and then, in order
// of tag, those of every route that can lead to it. The routes are the service's, as it lists them.
func (t Table) BackendPages(s Service, routes []Route) (all []render.Pages) {
	var tags set.Set[string]
	add := func(claimant Service, r Route) {
		if pages := claimant.pagesOn(r); pages.Tag != "" && tags.Add(pages.Tag) {
			all = append(all, pages)
		}
	}
	for _, r := range routes {
		add(s, r)
	}
	t.eachRouteTo(s.Name, add) // these differ from the routes where two were merged
	if len(s.Rules.ErrorPages) > 0 {
		all = append(all, render.Pages{ByStatus: s.Rules.ErrorPages})
	}
	slices.SortFunc(all, func(a, b render.Pages) int { return strings.Compare(a.Tag, b.Tag) })
	return all
}
