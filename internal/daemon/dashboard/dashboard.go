// Package dashboard is the web page at the API's root. It is plain files, with no build step and nothing from outside.
package dashboard

import (
	"cmp"
	"embed"
	"encoding/json"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/lb"
)

//go:embed static
var static embed.FS

// policy lets the page run only its own files, so that a name which did get into the markup could do nothing.
const policy = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

// Register adds the page and its one route of its own, which is no part of the API's promise.
func Register(mux *http.ServeMux, status func() (lb.Status, *fleet.Status)) {
	files, _ := fs.Sub(static, "static")
	serve := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cache-Control", "no-cache")
		http.ServeFileFS(w, r, files, cmp.Or(r.PathValue("file"), "index.html"))
	}
	mux.HandleFunc("GET /{$}", serve)
	mux.HandleFunc("GET /dashboard/{file}", serve)
	mux.HandleFunc("GET /dashboard/overview", func(w http.ResponseWriter, r *http.Request) {
		s, members := status()
		q := r.URL.Query()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(summarize(s, members, q.Get("by") == "node", strings.ToLower(q.Get("find")), q.Get("group")))
	})
}

// The most that the page is sent, and so must draw, however large the fleet is.
const maxGroups, maxEndpoints, maxProblems = 200, 100, 50

type overview struct {
	Ready   bool              `json:"ready"`
	HAProxy lb.HAProxyStatus  `json:"haproxy"`
	Sources []lb.SourceStatus `json:"sources"`
	Fleet   *fleet.Status     `json:"fleet"`
	Totals  map[lb.State]int  `json:"totals"`

	Problems page[lb.Problem] `json:"problems"`
	Groups   page[*group]     `json:"groups"`
	// Group is the one that is open, and Endpoints are its.
	Group     string                  `json:"group"`
	Endpoints page[lb.EndpointStatus] `json:"endpoints"`
}

type page[T any] struct {
	Items []T `json:"items"`
	More  int `json:"more"`
}

func firstOf[T any](all []T, most int) page[T] {
	return page[T]{Items: append([]T{}, all[:min(len(all), most)]...), More: max(len(all)-most, 0)}
}

// A group is a service or a node.
type group struct {
	Name      string           `json:"name"`
	States    map[lb.State]int `json:"states"`
	endpoints []lb.EndpointStatus
}

// rank puts first what has nothing serving, and then what has anything down.
func (g *group) rank() int {
	switch {
	case g.States[lb.Serving] == 0 && len(g.endpoints) > 0:
		return 0
	case g.States[lb.Down] > 0:
		return 1
	default:
		return 2
	}
}

func summarize(s lb.Status, members *fleet.Status, byNode bool, find, open string) overview {
	o := overview{
		Ready:    s.Ready,
		HAProxy:  s.HAProxy,
		Sources:  s.Sources,
		Fleet:    members,
		Totals:   map[lb.State]int{},
		Problems: firstOf(s.Problems, maxProblems),
	}
	groups := map[string]*group{}
	named := func(name string) *group {
		if groups[name] == nil {
			groups[name] = &group{Name: name, States: map[lb.State]int{}}
		}
		return groups[name]
	}
	for _, service := range s.Services {
		if !byNode && strings.Contains(strings.ToLower(service.Name), find) {
			named(service.Name)
		}
		for _, e := range service.Endpoints {
			o.Totals[e.State]++
			if find != "" && !strings.Contains(strings.ToLower(e.Service+"/"+e.ID+" "+e.Address+" "+e.Node+" "+string(e.State)), find) {
				continue
			}
			g := named(map[bool]string{false: e.Service, true: cmp.Or(e.Node, "(no node)")}[byNode])
			g.States[e.State]++
			g.endpoints = append(g.endpoints, e)
		}
	}
	sorted := slices.SortedFunc(maps.Values(groups), func(a, b *group) int { return cmp.Or(a.rank()-b.rank(), cmp.Compare(a.Name, b.Name)) })
	o.Groups = firstOf(sorted, maxGroups)
	o.Endpoints = firstOf[lb.EndpointStatus](nil, 0)
	if len(sorted) > 0 {
		g := cmp.Or(groups[open], sorted[0])
		if len(g.endpoints) > maxEndpoints { // then those that serve are the ones to leave out
			slices.SortStableFunc(g.endpoints, func(a, b lb.EndpointStatus) int { return serving(a) - serving(b) })
		}
		o.Group = g.Name
		o.Endpoints = firstOf(g.endpoints, maxEndpoints)
	}
	return o
}

func serving(e lb.EndpointStatus) int {
	if e.State == lb.Serving {
		return 1
	}
	return 0
}
