package dashboard

import (
	"net"
	"slices"

	"github.com/lbctl/lbctl/lb"
)

type hold struct {
	lb.HoldStatus
	// Endpoints counts the endpoints that it covers.
	Endpoints int `json:"endpoints"`
}

func listHolds(status lb.Status) []hold {
	if len(status.Holds) == 0 {
		return nil
	}
	covered := map[lb.Selector]int{}
	for _, s := range status.Services {
		for _, e := range s.Endpoints {
			if e.Hold == nil {
				continue
			}
			selectors := []lb.Selector{e.Selector(), {Node: e.Node}, {Address: hostOf(e)}}
			if !slices.Contains(selectors, *e.Hold) {
				selectors = append(selectors, *e.Hold)
			}
			for _, selector := range selectors {
				covered[selector]++
			}
		}
	}
	list := make([]hold, len(status.Holds))
	for i, h := range status.Holds {
		list[i] = hold{HoldStatus: h, Endpoints: covered[h.Selector]}
	}
	return list
}

func hostOf(e lb.EndpointStatus) string {
	host, _, _ := net.SplitHostPort(e.Address)
	return host
}
