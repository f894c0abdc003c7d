package carry

import (
	"math"
	"slices"

	"github.com/lbctl/lbctl/render"
)

// minHorizon keeps one or two old connections from deciding where a burst of new ones goes.
const minHorizon = 16

// level reweights servers so that a worker's own connections even out those that the servers have elsewhere.
//
// Weights can do that exactly for only one number of connections, the horizon.
// It is the number that would even things out or, once the worker has those, a quarter more than it has.
func level(servers []render.Server, shares []share) {
	var weights, others, own, busiest float64
	elsewhere := make([]float64, len(servers))
	for i, s := range servers {
		if competes(s) {
			elsewhere[i] = float64(shares[i].others.open)
			weights += float64(s.Weight)
			others += elsewhere[i]
			own += float64(shares[i].own)
			busiest = max(busiest, elsewhere[i]/float64(s.Weight))
		}
	}
	if others == 0 {
		return
	}

	horizon := max(busiest*weights-others, 1.25*own, others/4, minHorizon)
	perWeight := (others + horizon) / weights
	due := make([]float64, len(servers))
	top := 100
	for i, s := range servers {
		due[i] = perWeight*float64(s.Weight) - elsewhere[i]
		top = max(top, s.Weight)
	}
	scale := float64(top) / slices.Max(due)
	for i, s := range servers {
		if s.Weight > 0 {
			servers[i].Weight = max(int(math.Round(due[i]*scale)), 1)
		}
	}
}
