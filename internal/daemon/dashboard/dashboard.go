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
const policy = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; " +
	"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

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
		byNode := q.Get("by") == "node"
		find := strings.ToLower(q.Get("find"))
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(summarize(s, members, byNode, find, q.Get("group")))
	})
}

// The most that the page is sent, and so must draw, however large the fleet is.
const (
	maxGroups    = 200
	maxEndpoints = 100
	maxProblems  = 50
)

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
	shown := min(len(all), most)
	return page[T]{Items: append([]T{}, all[:shown]...), More: len(all) - shown}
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
	for _, service := range s.Services {
		for _, e := range service.Endpoints {
			o.Totals[e.State]++
		}
	}

	groups := groupEndpoints(s.Services, byNode, find)
	sorted := slices.SortedFunc(maps.Values(groups), func(a, b *group) int {
		return cmp.Or(a.rank()-b.rank(), cmp.Compare(a.Name, b.Name))
	})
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

// groupEndpoints sorts the endpoints that match find into services or nodes.
// A service whose name matches gets a group even if it has no endpoints.
func groupEndpoints(services []lb.ServiceStatus, byNode bool, find string) map[string]*group {
	groups := map[string]*group{}
	groupNamed := func(name string) *group {
		if groups[name] == nil {
			groups[name] = &group{Name: name, States: map[lb.State]int{}}
		}
		return groups[name]
	}
	for _, service := range services {
		if !byNode && strings.Contains(strings.ToLower(service.Name), find) {
			groupNamed(service.Name)
		}
		for _, e := range service.Endpoints {
			if find != "" && !strings.Contains(searchText(e), find) {
				continue
			}
			name := e.Service
			if byNode {
				name = cmp.Or(e.Node, "(no node)")
			}
			g := groupNamed(name)
			g.States[e.State]++
			g.endpoints = append(g.endpoints, e)
		}
	}
	return groups
}

func searchText(e lb.EndpointStatus) string {
	return strings.ToLower(e.Service + "/" + e.ID + " " + e.Address + " " + e.Node + " " + string(e.State))
}

func serving(e lb.EndpointStatus) int {
	if e.State == lb.Serving {
		return 1
	}
	return 0
}
