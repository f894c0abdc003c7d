package lb

import (
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/seam"
)

func init() {
	seam.ReplicaOf = func(c *Controller) seam.Replica[Event, Snapshot] { return replica{c} }
	seam.InMemory = func(config Config, host haproxy.Host) (*Controller, error) {
		config, err := prepare(config)
		if err != nil {
			return nil, err
		}
		c := newController(config, host, nil, nil)
		return c, c.open(config)
	}
}
