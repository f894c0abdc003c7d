// Package resolve looks up the host names in endpoints' addresses.
//
// HAProxy is never given a name: its socket takes only IP addresses, and its
// reload would fail on any one name that has gone.
package resolve

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/set"
)

const (
	// timeout bounds the look-ups of one change, all together.
	timeout = 5 * time.Second
	// atOnce is how many look-ups run side by side.
	atOnce = 16
)

// Lookup returns the IP addresses of a host name, as [net.Resolver.LookupNetIP] does.
type Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)

// Answers holds the answer for each host name that was looked up.
type Answers map[string]answer

type answer struct {
	ip  netip.Addr
	err error
}

// Target returns where to connect for an address. For a name that was not looked up, that is not valid, and there is no error.
func (a Answers) Target(e address.Endpoint) (netip.AddrPort, error) {
	if e.Name == "" {
		return netip.AddrPortFrom(e.IP, e.Port), nil
	}
	found := a[e.Name]
	if found.err != nil {
		return netip.AddrPort{}, found.err
	}
	return netip.AddrPortFrom(found.ip, e.Port), nil
}

// All looks up the host names among addresses. It can take seconds, so call it with no lock held.
// It fails only if ctx ends. A name that cannot be resolved has that as its answer.
func (lookup Lookup) All(ctx context.Context, addresses []string) (Answers, error) {
	var names set.Set[string]
	for _, s := range addresses {
		if e, err := address.Parse(s); err == nil && e.Name != "" {
			names.Add(e.Name)
		}
	}
	if len(names) == 0 {
		return nil, context.Cause(ctx)
	}

	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var (
		group   errgroup.Group
		mu      sync.Mutex
		answers = Answers{}
	)
	group.SetLimit(atOnce)
	for name := range names {
		group.Go(func() error {
			ip, err := lookup.one(limited, name)
			mu.Lock()
			defer mu.Unlock()
			answers[name] = answer{ip: ip, err: err}
			return nil
		})
	}
	_ = group.Wait()
	return answers, context.Cause(ctx)
}

// one prefers IPv4, and does not guess: a name with several addresses is refused.
func (lookup Lookup) one(ctx context.Context, name string) (netip.Addr, error) {
	ips, err := lookup(ctx, "ip", name)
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
	return ips[0], address.CheckHost(ips[0])
}
