package traffic

import (
	"cmp"
	"slices"
	"time"
)

// A Peer is one of the endpoints among which a service's requests are shared.
type Peer struct {
	Series
	// Since is the moment before which its counts may be of an earlier run.
	Since time.Time
}

// A Finding names a peer by its place in a list, and says how it is worse than the others.
type Finding struct {
	Peer     int
	Evidence string
	// harm is the share of its requests that failed.
	harm float64
}

// stretches are those over which peers are compared. The short ones suit heavy traffic, and the long ones light.
var stretches = []time.Duration{2 * time.Second, 5 * time.Second, 20 * time.Second, Window}

// Outliers returns the peers that are clearly worse than the rest, the worst first.
func Outliers(now time.Time, peers []Peer) (found []Finding) {
	samples := make([]Sample, len(peers))
	isFound := make([]bool, len(peers))
	for _, length := range stretches {
		var all Sample
		start := Start(now, length)
		for i, p := range peers {
			samples[i] = Sample{}
			if !p.Since.After(start) {
				samples[i] = p.Last(now, length)
			}
			all = all.Plus(samples[i])
		}
		for i, s := range samples {
			if evidence := Outlier.Evidence(s, all.Minus(s), "its peers"); evidence != "" && !isFound[i] {
				found = append(found, Finding{Peer: i, Evidence: evidence, harm: s.failed().rate()})
				isFound[i] = true
			}
		}
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Compare(b.harm, a.harm) })
	return found
}
