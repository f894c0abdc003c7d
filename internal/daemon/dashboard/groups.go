package dashboard

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/lb"
)

// A group is a service or a node.
type group struct {
	Name   string           `json:"name"`
	States map[lb.State]int `json:"states"`
	// Node is set for one that can be named in an event. The rest is a service's.
	Node     string       `json:"node,omitempty"`
	Owner    string       `json:"owner,omitempty"`
	Unserved bool         `json:"unserved,omitempty"`
	Usage    *usageOf     `json:"usage,omitempty"`
	Recent   *lb.Recent   `json:"recent,omitempty"`
	Override *lb.Override `json:"override,omitempty"`

	// endpoints has those that a search finds, and States counts all.
	endpoints []*lb.EndpointStatus
}

// usageOf is what the page gets of an [lb.ServiceUsage].
type usageOf struct {
	Requests uint64 `json:"requests"`
	Errors   uint64 `json:"errors"`
	TCP      bool   `json:"tcp"`
	Waiting  int    `json:"waiting"`
}

// rank puts first what has nothing serving, then what fails requests, and then what has anything down.
func (g *group) rank() int {
	waits := g.Usage != nil && g.Usage.Waiting > 0
	fails := g.Recent != nil && g.Recent.Failures > 0
	isClosed := g.Override != nil && g.Override.Maintenance != nil
	switch {
	case g.Unserved, g.States[lb.Serving] == 0 && len(g.States) > 0:
		return 0
	case fails || waits || isClosed:
		return 1
	case g.States[lb.Down] > 0:
		return 2
	default:
		return 3
	}
}

// troubleFirst sorts groups by their ranks, and then by name.
func troubleFirst(groups []*group) []*group {
	var byRank [4][]*group
	for _, g := range groups {
		rank := g.rank()
		byRank[rank] = append(byRank[rank], g)
	}
	for _, some := range byRank {
		slices.SortFunc(some, func(a, b *group) int { return cmp.Compare(a.Name, b.Name) })
	}
	return slices.Concat(byRank[:]...)
}

// groupEndpoints returns the groups in which a search finds something. Routes has the text of each service's.
func groupEndpoints(services []lb.ServiceStatus, routes map[string]string, byNode bool, find search) []*group {
	all, found := map[string]*group{}, map[string]*group{}
	groupOf := func(g group) *group {
		if all[g.Name] == nil {
			g.States = map[lb.State]int{}
			all[g.Name] = new(g)
		}
		return all[g.Name]
	}
	for _, service := range services {
		var g *group
		if !byNode {
			g = groupOf(group{Name: service.Name, Owner: service.Owner, Recent: service.Recent})
		}
		if !byNode && find.finds(service.Name, service.Owner, routes[service.Name]) {
			found[g.Name] = g
		}
		for i := range service.Endpoints {
			e := &service.Endpoints[i]
			if byNode {
				g = groupOf(group{Name: cmp.Or(e.Node, "(no node)"), Node: e.Node})
			}
			g.States[e.State]++
			if len(find) > 0 && !find.finds(e.Service+"/"+e.ID, e.Address, e.Node, e.Owner, string(e.State), routes[e.Service]) {
				continue
			}
			if g.endpoints = append(g.endpoints, e); len(g.endpoints) == 1 {
				found[g.Name] = g
			}
		}
	}
	return slices.Collect(maps.Values(found))
}

// totals counts the endpoints that were found.
func totals(groups []*group) map[lb.State]int {
	sums := map[lb.State]int{}
	for _, g := range groups {
		for _, e := range g.endpoints {
			sums[e.State]++
		}
	}
	return sums
}
