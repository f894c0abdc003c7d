package httpapi

import (
	"fmt"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/lb"
)

// Status is a Controller's status, with the daemon's own problems and its fleet.
type Status struct {
	lb.Status
	Fleet *fleet.Status `json:"fleet,omitempty"`
}

// EndpointsWhere returns the endpoints, of any service, that pass a test.
func (s Status) EndpointsWhere(wanted func(lb.EndpointStatus) bool) (found []lb.EndpointStatus) {
	for _, service := range s.Services {
		for _, e := range service.Endpoints {
			if wanted(e) {
				found = append(found, e)
			}
		}
	}
	return found
}

// CheckMembersLive fails if a member of the fleet could not confirm a drain. It takes a word such as "deployed".
func (s Status) CheckMembersLive(done string) error {
	if s.Fleet == nil {
		return nil
	}
	for _, m := range s.Fleet.Members {
		if m.Live {
			continue
		}
		err := fmt.Errorf("nothing was %s, since %s cannot be heard and so cannot be drained", done, m.Name)
		if s.Fleet.Error != "" {
			err = fmt.Errorf("%w: %s", err, s.Fleet.Error)
		}
		return err
	}
	return nil
}
