package cli

import (
	"fmt"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/lb"
)

// This file has what several commands ask about endpoints, and about the members that serve them.

// checkMembersLive fails if a member of the fleet could not confirm a drain.
func checkMembersLive(f *fleet.Status, done string) error {
	if f == nil {
		return nil
	}
	for _, m := range f.Members {
		if !m.Live {
			return fmt.Errorf("nothing was %s, since %s cannot be heard and so cannot be drained%s",
				done, m.Name, labelled(": ", f.Error))
		}
	}
	return nil
}

func isServing(e lb.EndpointStatus) bool { return e.State == lb.Serving }

func isDrainingOrDrained(e lb.EndpointStatus) bool {
	return e.State == lb.Draining || e.State == lb.Drained
}

func selectorOf(e lb.EndpointStatus) lb.Selector {
	return lb.Selector{Service: e.Service, ID: e.ID, Owner: e.Owner}
}

func endpointsWhere(services []lb.ServiceStatus, wanted func(lb.EndpointStatus) bool) (found []lb.EndpointStatus) {
	for _, s := range services {
		for _, e := range s.Endpoints {
			if wanted(e) {
				found = append(found, e)
			}
		}
	}
	return found
}
