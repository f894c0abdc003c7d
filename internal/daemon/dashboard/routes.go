package dashboard

import (
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/lb"
)

func (d *dashboard) routesWhere(wanted func(lb.RouteStatus) bool) page[lb.RouteStatus] {
	routes := slices.DeleteFunc(d.controller.Routes(), func(r lb.RouteStatus) bool { return !wanted(r) })
	return firstOf(routes, maxRows)
}

func takersOf(r lb.RouteStatus) []string {
	services := []string{r.Service}
	for _, share := range r.Split {
		services = append(services, share.Service)
	}
	return services
}

func wordsOf(r lb.RouteStatus) []string {
	words := append(takersOf(r), r.Listener, r.Match, r.Owner, r.Certificate)
	for _, rule := range r.InForce {
		words = append(words, rule.Key, rule.Value, rule.From)
	}
	return words
}

// routeTexts returns, for a search, the hosts and paths that lead to each service.
func (d *dashboard) routeTexts(find search) map[string]string {
	if len(find) == 0 {
		return nil
	}
	matches := map[string][]string{}
	for _, c := range lb.StoreOf(d.controller).View().WinningClaims() {
		for _, service := range takersOf(lb.RouteStatus{Service: c.Service, Split: c.Route.Split}) {
			matches[service] = append(matches[service], compile.Match(c.Route).String())
		}
	}
	texts := map[string]string{}
	for service, list := range matches {
		texts[service] = strings.Join(list, " ")
	}
	return texts
}
