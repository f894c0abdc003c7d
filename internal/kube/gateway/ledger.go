package gateway

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"
)

// A Ledger adds up the plans that are in force, for the statuses of their objects. The zero value is empty.
type Ledger struct {
	// Frame is that of the latest plan.
	*Frame
	routes map[types.UID]*route
	// attached counts each listener's routes, and uses the plans in which a policy bears on a Gateway.
	attached map[*listener]int
	uses     map[policyUse]int
}

// Add enters a plan.
func (l *Ledger) Add(p *Plan) {
	if l.routes == nil {
		l.routes, l.attached, l.uses = map[types.UID]*route{}, map[*listener]int{}, map[policyUse]int{}
	}
	l.Frame = p.frame
	maps.Copy(l.routes, p.routes)
	l.count(p, 1)
}

// Remove takes out a plan that was entered.
func (l *Ledger) Remove(p *Plan) {
	for uid := range p.routes {
		delete(l.routes, uid)
	}
	l.count(p, -1)
}

func (l *Ledger) count(p *Plan, step int) {
	for a := range p.attached {
		addTo(l.attached, a.listener, step)
	}
	for use := range p.uses {
		addTo(l.uses, use, step)
	}
}

func addTo[K comparable](counts map[K]int, key K, step int) {
	if counts[key] += step; counts[key] == 0 {
		delete(counts, key)
	}
}
