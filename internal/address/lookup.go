package address

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lbctl/lbctl/internal/set"
)

const (
	// lookupTimeout bounds the look-ups of one change, all together.
	lookupTimeout = 5 * time.Second
	// atOnce is how many look-ups run side by side.
	atOnce = 16
)

// Lookup returns the IP addresses of a host name, as [net.Resolver.LookupNetIP] does.
type Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)

// Answers holds the answer for each host name that was looked up.
type Answers map[string]answer

// An answer has a name's IPv4 addresses or, if it has none, its IPv6 ones. They are in order.
type answer struct {
	ips []netip.Addr
	err error
}

// Target returns where to connect for an address. For a name that was not looked up, that is not valid, and there is no error.
// It does not guess: a name with several addresses is refused.
func (a Answers) Target(e Endpoint) (netip.AddrPort, error) {
	if e.Name == "" {
		return netip.AddrPortFrom(e.IP, e.Port), nil
	}
	if ips := a[e.Name].ips; len(ips) > 1 {
		return netip.AddrPort{}, fmt.Errorf("host %q has the addresses %v: give the one that is meant", e.Name, ips)
	}
	ip, err := a.Any(e.Name, netip.Addr{})
	if err != nil {
		return netip.AddrPort{}, err
	}
	return netip.AddrPortFrom(ip, e.Port), nil
}

// Any returns one of a name's addresses: the one in use, for as long as the name has it.
// It is not valid if the name was not looked up.
func (a Answers) Any(name string, inUse netip.Addr) (netip.Addr, error) {
	switch found := a[name]; {
	case len(found.ips) == 0:
		return netip.Addr{}, found.err
	case slices.Contains(found.ips, inUse):
		return inUse, nil
	default:
		return found.ips[0], nil
	}
}

// IsGone reports whether a look-up failed because there is no such name, and not for want of an answer.
// The address that the name had may then be another's.
func IsGone(err error) bool {
	failure, ok := errors.AsType[*net.DNSError](err)
	return ok && failure.IsNotFound
}

// All looks up the host names among addresses. It can take seconds, so call it with no lock held.
// It fails only if ctx ends. A name that cannot be resolved has that as its answer.
func (lookup Lookup) All(ctx context.Context, addresses []string) (Answers, error) {
	var names set.Set[string]
	for _, s := range addresses {
		if e, err := Parse(s); err == nil && e.Name != "" {
			names.Add(e.Name)
		}
	}
	if len(names) == 0 {
		return nil, context.Cause(ctx)
	}

	limited, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var (
		group   errgroup.Group
		mu      sync.Mutex
		answers = Answers{}
	)
	group.SetLimit(atOnce)
	for name := range names {
		group.Go(func() error {
			ips, err := lookup.one(limited, name)
			mu.Lock()
			defer mu.Unlock()
			answers[name] = answer{ips: ips, err: err}
			return nil
		})
	}
	_ = group.Wait()
	return answers, context.Cause(ctx)
}

// one prefers IPv4.
func (lookup Lookup) one(ctx context.Context, name string) ([]netip.Addr, error) {
	ips, err := lookup(ctx, "ip", name)
	if err != nil {
		return nil, fmt.Errorf("host %q cannot be resolved: %w", name, err)
	}
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	if slices.ContainsFunc(ips, netip.Addr.Is4) {
		ips = slices.DeleteFunc(ips, netip.Addr.Is6)
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	for _, ip := range ips {
		if err := CheckHost(ip); err != nil {
			return nil, err
		}
	}
	if len(ips) == 0 {
		return nil, fmt.Errorf("host %q has no address", name)
	}
	return slices.Compact(ips), nil
}
