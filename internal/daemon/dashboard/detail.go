package dashboard

import (
	"cmp"
	"context"
	"slices"

	"github.com/lbctl/lbctl/internal/inspect"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// A detail is the group that is open.
type detail struct {
	*group
	Held      bool      `json:"held"`
	Endpoints page[row] `json:"endpoints"`
	Reloads   []mark    `json:"reloads"`
	// Traffic is nil if HAProxy could not be asked.
	Traffic *traffic `json:"traffic"`
}

type row struct {
	lb.EndpointStatus
	timeline
	// Open counts the requests that it has in HAProxy's current worker.
	Open int `json:"open"`
}

// open returns the named group, or with no name the first. It is nil if there is no such group.
func (d *dashboard) open(ctx context.Context, status lb.Status, groups []*group, name string) *detail {
	i := slices.IndexFunc(groups, func(g *group) bool { return name == "" || g.Name == name })
	if i < 0 {
		return nil
	}
	g := groups[i]
	if len(g.endpoints) > maxRows { // then those that serve are the ones to leave out
		slices.SortStableFunc(g.endpoints, func(a, b *lb.EndpointStatus) int {
			return oneIf(a.State == lb.Serving) - oneIf(b.State == lb.Serving)
		})
	}

	past := newPast(d.controller.History(), d.started, status.Services)
	shown := firstOf(g.endpoints, maxRows)
	rows := page[row]{Items: []row{}, More: shown.More}
	sent := d.trafficOf(ctx, g.endpoints)
	for _, e := range shown.Items {
		r := row{EndpointStatus: *e, timeline: d.beginnings.extend(e.Selector(), past.timelineOf(*e))}
		if sent != nil {
			r.Open = sent.open[e.Selector()]
		}
		rows.Items = append(rows.Items, r)
	}
	return &detail{
		group:     g,
		Held:      g.Node != "" && slices.ContainsFunc(status.Holds, func(h lb.HoldStatus) bool { return h.Node == g.Node }),
		Endpoints: rows,
		Reloads:   past.reloads,
		Traffic:   sent,
	}
}

// traffic has the current worker's totals: the sum for a whole group, and those of its busiest endpoints.
type traffic struct {
	Sum     uint64            `json:"sum"`
	Busiest []inspect.Traffic `json:"busiest"`
	// Lingering counts the requests that are still open on endpoints which get no new ones.
	Lingering int `json:"lingering"`
	open      map[lb.Selector]int
}

// fewServices is the most for which asking about each costs less than asking about all.
const fewServices = 20

func (d *dashboard) trafficOf(ctx context.Context, endpoints []*lb.EndpointStatus) *traffic {
	var services set.Set[string]
	var wanted set.Set[lb.Selector]
	for _, e := range endpoints {
		services.Add(e.Service)
		wanted.Add(e.Selector())
	}
	if len(services) > fewServices {
		services = set.Set[string]{"": {}}
	}

	t := traffic{open: map[lb.Selector]int{}}
	for service := range services {
		all, err := inspect.New(lb.StoreOf(d.controller)).Traffic(ctx, service)
		if err != nil {
			return nil
		}
		for _, sent := range all {
			if key := (lb.Selector{Service: sent.Service, ID: sent.ID, Owner: sent.Owner}); wanted.Has(key) {
				t.open[key] = sent.InFlight
				t.Lingering += sent.InFlight * oneIf(!sent.Up)
				t.Sum += sent.Total
				t.Busiest = append(t.Busiest, sent)
			}
		}
	}
	slices.SortStableFunc(t.Busiest, func(a, b inspect.Traffic) int { return cmp.Compare(b.Total, a.Total) })
	t.Busiest = firstOf(t.Busiest, maxNotes).Items
	return &t
}
