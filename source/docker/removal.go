package docker

import (
	"cmp"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/lb"
)

const defaultUnserved = 15 * time.Second

// A removal is a service of a container that has been removed.
// It outlasts the container for as long as its requests may wait for another.
type removal struct {
	container, project string
	service            lb.Service
	until              time.Time
}

func (c *tracked) remove() (removals []removal) {
	for _, s := range c.services {
		limit := *cmp.Or(s.Timeouts.Unserved, new(defaultUnserved))
		removals = append(removals, removal{container: c.name, project: c.project, service: s, until: time.Now().Add(limit)})
	}
	c.seen = nil // for those that share its network
	return removals
}

// addRemoved adds the services that no container has any more, each as its latest had it.
func addRemoved(r *roster.Roster, removed []removal) {
	for _, gone := range slices.Backward(removed) {
		if !r.Has(gone.service.Name) {
			r.Add("the container "+gone.container, gone.service)
		}
	}
}
