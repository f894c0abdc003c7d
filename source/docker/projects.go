package docker

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// This file keeps apart the Compose projects that happen to give a service the same name.
// One project holds each name. The containers of another join it only if they have its routes too, as blue and green do.

// A bid is one container's wish to be in a service, with routes.
type bid struct {
	project, container string
	// routes has their keys, in order.
	routes  []string
	running bool
}

func bidFor(s lb.Service, project, container string, running bool) bid {
	var keys []string
	for _, r := range s.Routes {
		keys = append(keys, r.Listener+" "+roster.KeyOf(r))
	}
	slices.Sort(keys)
	return bid{project: project, container: container, routes: slices.Compact(keys), running: running}
}

// projects remembers who holds each name, so that a project does not lose it by replacing its containers.
type projects struct {
	// holders has the project of each service. Containers outside Compose count as one, with no name.
	holders map[string]string
	// stored has the endpoints from before the source started, which tell who held a name then.
	stored set.Set[lb.Selector]
	// bids has the bids of the present report, by service.
	bids map[string][]bid
}

func newProjects(stored []lb.Service) *projects {
	p := &projects{holders: map[string]string{}}
	for _, s := range stored {
		for _, e := range s.Endpoints {
			p.stored.Add(lb.Selector{Service: s.Name, ID: e.ID})
		}
	}
	return p
}

// decide gives each name in a scope to a project, and tells each container which of its services it is left out of.
// The containers are those of the scope, in order of precedence.
func (p *projects) decide(containers []*tracked, removed []removal, within scope) {
	p.bids = map[string][]bid{}
	add := func(s lb.Service, project, container string, running bool) {
		if len(s.Routes) > 0 {
			p.bids[s.Name] = append(p.bids[s.Name], bidFor(s, project, container, running))
		}
	}
	for _, c := range containers {
		for _, s := range c.declared {
			add(s, c.project, c.name, c.seen == nil || c.seen.State.Running)
		}
	}
	for _, gone := range removed {
		add(gone.service, gone.project, gone.container, false)
	}

	maps.DeleteFunc(p.holders, func(service, _ string) bool { return within.hasService(service) && p.bids[service] == nil })
	for service := range p.bids {
		p.holders[service] = p.holderOf(service)
	}
	for _, c := range containers {
		c.leftOut = nil
		for _, s := range c.declared {
			if !p.admits(s, c.project) {
				c.leftOut.Add(s.Name)
			}
		}
	}
}

// holderOf returns the project that had a name, or else the first to bid.
// One that has stopped yields to one that runs some of the same routes, since that is its next release.
func (p *projects) holderOf(service string) string {
	bids := p.bids[service]
	last, known := p.holders[service]
	holds := func(b bid) bool { return known && b.project == last }
	held := func(b bid) bool { return !known && p.stored.Has(lb.Selector{Service: service, ID: b.container}) }
	holder := bids[max(slices.IndexFunc(bids, holds), slices.IndexFunc(bids, held), 0)]
	if holder.running {
		return holder.project
	}
	for _, b := range bids {
		if b.running && slices.ContainsFunc(b.routes, func(key string) bool { return slices.Contains(holder.routes, key) }) {
			return b.project
		}
	}
	return holder.project
}

// admits reports whether a container of a project may be in a service. One with no routes goes with the rest of its project.
func (p *projects) admits(s lb.Service, project string) bool {
	bids, holder := p.bids[s.Name], p.holders[s.Name]
	fits := func(own bid) bool {
		return slices.ContainsFunc(bids, func(b bid) bool { return b.project == holder && slices.Equal(b.routes, own.routes) })
	}
	switch {
	case project == holder:
		return true
	case len(s.Routes) > 0:
		return fits(bidFor(s, project, "", true))
	default:
		return !slices.ContainsFunc(bids, func(b bid) bool { return b.project == project && !fits(b) })
	}
}

// refusal says why a container is left out of a service.
func (p *projects) refusal(service string) error {
	holder := "a container outside Compose"
	if project := p.holders[service]; project != "" {
		holder = "the Compose project " + project
	}
	return fmt.Errorf("it is left out, since %s has a service of this name with other routes: give it another %sservice",
		holder, labels.Prefix)
}
