package store

import (
	"context"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb/spec"
)

// lookupInterval is how often host names are looked up again.
const lookupInterval = 5 * time.Second

// followNames keeps the host names of endpoints and login servers at their present addresses, until ctx ends.
func (s *Store) followNames(ctx context.Context) {
	for wake.Pause(ctx, lookupInterval) {
		v := s.View()
		names, err := s.Lookup.All(ctx, append(v.namedAddresses(), s.loginAddresses(v.loginHosts())...))
		if err != nil || len(names)+len(v.Setup().LoginHosts) == 0 {
			continue
		}
		s.note("a host name has a new answer", func(tx *txn) {
			tx.relocate(names)
			hosts := tx.loginHosts()
			tx.keepLoginHosts(hosts)
			tx.locateLogins(hosts, names)
		})
	}
}

// namedAddresses returns the endpoints' addresses that have host names.
func (v View) namedAddresses() (addresses []string) {
	for e := range endpoints.All(v, byHostName) {
		addresses = append(addresses, e.Address)
	}
	return addresses
}

// loginAddresses returns what to look up for some login servers' hosts. An HAProxy in memory calls none.
func (s *Store) loginAddresses(hosts []string) (addresses []string) {
	if s.InMemory {
		return nil
	}
	for _, host := range hosts {
		addresses = append(addresses, asAddress(host))
	}
	return addresses
}

// newLoginAddresses is loginAddresses for the hosts in some services, less those that are being followed.
func (s *Store) newLoginAddresses(services ...spec.Service) []string {
	var hosts []string
	for i := range services {
		hosts = append(hosts, loginHostsOf(services[i].AllRules())...)
	}
	if known := s.View().Setup(); known != nil {
		hosts = slices.DeleteFunc(hosts, func(host string) bool { return known.LoginHosts[host] != loginHost{} })
	}
	return s.loginAddresses(hosts)
}

func (tx *txn) relocate(names address.Answers) {
	for _, old := range endpoints.List(tx, byHostName) {
		e := *old
		err := e.locate(e.Address, names)
		switch {
		case e.Target == old.Target:
		case err != nil:
			tx.put(old, &e)
			tx.recordOn(&e, spec.KindDown, err.Error())
		default:
			tx.put(old, &e)
			tx.recordOn(&e, spec.KindChanged, "now at "+e.Target.String())
		}
	}
}
