// Package dns01 writes the TXT records by which a host is proved to an ACME authority, and waits until they can be seen.
package dns01

import (
	"context"
	"fmt"
	"time"

	"github.com/libdns/libdns"

	"github.com/lbctl/lbctl/lb/spec"
)

const (
	// ttl is the least that every hosted provider takes.
	ttl = time.Minute
	// callLimit bounds each call to a provider.
	callLimit = 2 * time.Minute
)

// Record is one value that is, or may be, in a zone. Its JSON is stored.
type Record struct {
	// Zone and Name end in a dot.
	Zone  string    `json:"zone"`
	Name  string    `json:"name"`
	Value string    `json:"value"`
	Made  time.Time `json:"made"`
}

func (r Record) forProvider() []libdns.Record {
	return []libdns.Record{libdns.TXT{Name: libdns.RelativeName(r.Name, r.Zone), TTL: ttl, Text: r.Value}}
}

// Provider is a client for some zones, with the servers to ask about them.
type Provider spec.DNSChallenge

// HoldsOneValue reports whether a new record takes the place of any other.
// It goes by the type's name, so that no provider is linked.
func (p Provider) HoldsOneValue() bool { return fmt.Sprintf("%T", p.Client) == "*duckdns.Provider" }

// Add puts a record beside any others of its name, since a wildcard and its apex share one.
func (p Provider) Add(ctx context.Context, r Record) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if _, err := p.Client.AppendRecords(ctx, r.Zone, r.forProvider()); err != nil {
		return fmt.Errorf("%s could not add %s to the zone %s: %w", p.Provider, r.Name, r.Zone, err)
	}
	return nil
}

// Remove deletes just that value.
func (p Provider) Remove(ctx context.Context, r Record) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if _, err := p.Client.DeleteRecords(ctx, r.Zone, r.forProvider()); err != nil {
		return fmt.Errorf("%s could not delete %s: %w", p.Provider, r.Name, err)
	}
	return nil
}
