package lb

import (
	"context"
	"net/netip"
	"time"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/resolve"
	"github.com/lbctl/lbctl/internal/wake"
)

// followNames keeps endpoints that have host names at their present addresses, until ctx ends.
func (c *Controller) followNames(ctx context.Context) {
	for wake.Pause(ctx, lookupInterval) {
		var addresses []string
		for e := range endpoints.All(c.store.view(), byHostName) {
			addresses = append(addresses, e.Address)
		}
		names, err := c.lookup.All(ctx, addresses)
		if err == nil && len(names) > 0 {
			c.store.note("its host name resolves to a new address", func(tx *txn) { tx.relocate(names) })
		}
	}
}

func (tx *txn) relocate(names resolve.Answers) {
	for _, old := range endpoints.List(tx, byHostName) {
		e := *old
		if err := e.locate(e.Address, names); err == nil && e.Target != old.Target {
			tx.put(old, &e)
			tx.recordOn(&e, KindChanged, "now at "+e.Target.String())
		}
	}
}

// lookupInterval is how often host names are looked up again.
const lookupInterval = 5 * time.Second

// locate sets an endpoint's address, which must be valid. While a name cannot
// be resolved, the endpoint keeps the last IP address that the name had.
func (e *endpoint) locate(text string, names resolve.Answers) error {
	parsed, _ := address.Parse(text)
	if spelling := parsed.String(); spelling != e.Address {
		e.Address = spelling
		e.Target = netip.AddrPort{}
	}
	e.Named = parsed.Name != ""

	target, err := names.Target(parsed)
	switch {
	case target.IsValid():
		e.Target = target
		e.Unresolved = ""
	case err != nil && !e.Target.IsValid() && e.Unresolved == "":
		e.Unresolved = err.Error()
	}
	return err
}
