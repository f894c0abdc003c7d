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

func (s Service) pages() map[int]string { return s.Sets.Under(s.Rules).ErrorPages }

// pagesOn returns the error pages of one of the service's routes, with the tag that picks them, or none.
// The tag is a hash, so a new route whose pages the backend has already needs no reload.
func (s Service) pagesOn(r Route) (pages render.Pages) {
	all := spec.Rules{ErrorPages: r.Sets.Under(r.Rules).ErrorPages}
	ofListener := r.ListenerSets.Under(spec.Rules{}).ErrorPages
	if len(r.Split)+len(ofListener) > 0 { // a canary has the pages of the service that has the route
		all = all.Merge(spec.Rules{ErrorPages: s.pages()}).Merge(spec.Rules{ErrorPages: ofListener})
	}
	if len(all.ErrorPages) > 0 {
		pages.ByStatus = all.ErrorPages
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
	if own := s.pages(); len(own) > 0 {
		all = append(all, render.Pages{ByStatus: own})
	}
	slices.SortFunc(all, func(a, b render.Pages) int { return strings.Compare(a.Tag, b.Tag) })
	return all
}
