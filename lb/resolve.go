package lb

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lbctl/lbctl/internal/wake"
)

const (
	lookupTimeout  = 5 * time.Second
	lookupInterval = 5 * time.Second
)

// A lookup returns the IP addresses of a host name.
type lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)

// resolved holds the answer for each host name in a change. Names are looked
// up here, and never by HAProxy, whose socket takes only IP addresses and whose
// reload would fail on any one name that has gone.
type resolved map[string]answer

type answer struct {
	ip  netip.Addr
	err error
}

// resolve looks up the host names among addresses. It is called before a transaction, never in one.
func (find lookup) resolve(ctx context.Context, addresses []string) resolved {
	var names set[string]
	for _, s := range addresses {
		if a, err := parseAddress(s); err == nil && a.name != "" {
			names.add(a.name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var (
		group   errgroup.Group
		mu      sync.Mutex
		answers = resolved{}
	)
	group.SetLimit(16)
	for name := range names {
		group.Go(func() error {
			ip, err := find.one(ctx, name)
			mu.Lock()
			defer mu.Unlock()
			answers[name] = answer{ip: ip, err: err}
			return nil
		})
	}
	_ = group.Wait()
	return answers
}

// one does not guess: a name with several addresses is refused.
func (find lookup) one(ctx context.Context, name string) (netip.Addr, error) {
	ips, err := find(ctx, "ip", name)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("host %q cannot be resolved: %w", name, err)
	}
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	if slices.ContainsFunc(ips, netip.Addr.Is4) {
		ips = slices.DeleteFunc(ips, netip.Addr.Is6)
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	ips = slices.Compact(ips)
	if len(ips) != 1 {
		return netip.Addr{}, fmt.Errorf("host %q has the addresses %v: give the one that is meant", name, ips)
	}
	return ips[0], checkIP(ips[0])
}

// locate sets an endpoint's address, which must be valid. While a name cannot
// be resolved, the endpoint keeps the last IP address that the name had.
func (r resolved) locate(e *endpoint, s string) error {
	a, _ := parseAddress(s)
	s = a.String()
	if s != e.Address {
		e.Address = s
		e.Target = netip.AddrPort{}
	}
	found := answer{ip: a.ip}
	e.Named = a.name != ""
	if e.Named {
		found = r[a.name]
	}
	if found.err == nil && found.ip.IsValid() {
		e.Target = netip.AddrPortFrom(found.ip, a.port)
		e.Unresolved = ""
	} else if found.err != nil && !e.Target.IsValid() && e.Unresolved == "" {
		e.Unresolved = found.err.Error()
	}
	return found.err
}

// followNames keeps endpoints that have host names at their present addresses, until ctx ends.
func (c *Controller) followNames(ctx context.Context) {
	for wake.Pause(ctx, lookupInterval) {
		var addresses []string
		for e := range endpoints.all(c.store.view(), byName) {
			addresses = append(addresses, e.Address)
		}
		if len(addresses) == 0 {
			continue
		}
		names := c.lookup.resolve(ctx, addresses)
		_, _ = c.store.update(origin{cause: "its host name resolves to a new address"}, func(tx *txn) error {
			for _, old := range slices.Collect(endpoints.all(tx.view, byName)) {
				e := *old
				if names.locate(&e, e.Address) == nil && e.Target != old.Target {
					tx.put(old, &e)
					tx.recordOn(&e, KindChanged, "now at "+e.Target.String())
				}
			}
			return nil
		})
	}
}
