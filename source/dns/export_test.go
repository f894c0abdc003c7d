package dns

import (
	"context"
	"slices"
)

// NewLookup returns a function that looks a record up by a resolv.conf, as a source does at each poll.
// That returns the addresses in force afterwards, in order.
func NewLookup(resolvConf string, record Record) func(context.Context) ([]string, error) {
	s := &source{resolvConf: resolvConf}
	r := &resolver{record: record}
	return func(ctx context.Context) (addresses []string, err error) {
		f := s.lookUp(ctx, r)
		for _, e := range r.last.endpoints {
			addresses = append(addresses, e.Address)
		}
		slices.Sort(addresses)
		return addresses, f.err
	}
}

// ReadResolvConf returns the servers that a resolv.conf gives, and the full names to try for a name.
func ReadResolvConf(text, hostname, name string) (servers, names []string, err error) {
	c, err := parseResolvConf(text, hostname)
	return c.servers, c.names(name), err
}
