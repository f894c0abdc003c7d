package acme

import (
	"context"
	"slices"
	"time"

	protocol "github.com/mholt/acmez/v3/acme"

	"github.com/lbctl/lbctl/internal/acme/dns01"
	"github.com/lbctl/lbctl/internal/wake"
)

// This file answers the challenges of DNS-01. A record is stored before it is written, so that a crash cannot leave it for good.

const (
	// recordsLock is held for each change to a zone, since some providers read all of a name's values and write them back.
	recordsLock = "dns"
	// turnLock is held for a whole order, with a provider that holds one value.
	turnLock = "dns-turn"
)

// A notWrittenError is a failure before the authority has tried anything.
type notWrittenError struct{ error }

// byDNS answers the challenge of one order. It implements [acmez.Solver] and [acmez.Waiter].
type byDNS struct {
	*manager
	provider dns01.Provider
	// host is the row that the order will store at its end.
	host   *Host
	record dns01.Record
}

func (s *byDNS) Present(ctx context.Context, c protocol.Challenge) error {
	record, err := s.provider.Locate(ctx, s.host.Name, c.DNS01KeyAuthorization())
	if err != nil {
		return notWrittenError{err}
	}
	s.record = record
	s.host.Records = append(slices.Clone(s.host.Records), record)
	if err := s.store.Save(ctx, Change{Hosts: []Host{*s.host}}); err != nil {
		return err
	}
	if err := s.holding(ctx, recordsLock, func() error { return s.provider.Add(ctx, record) }); err != nil {
		return notWrittenError{err}
	}
	return nil
}

func (s *byDNS) Wait(ctx context.Context, _ protocol.Challenge) error {
	return s.provider.Await(ctx, s.record)
}

// CleanUp leaves the record to the order's end, which comes however that goes.
func (*byDNS) CleanUp(context.Context, protocol.Challenge) error { return nil }

// removeRecords deletes a host's records, and returns those that are still to be deleted. It gives one up after a day.
func (m *manager) removeRecords(ctx context.Context, records []dns01.Record) []dns01.Record {
	provider := m.store.DNS()
	return slices.DeleteFunc(slices.Clone(records), func(r dns01.Record) bool {
		remove := func() error { return provider.Remove(ctx, r) }
		return provider.Client != nil && m.holding(ctx, recordsLock, remove) == nil || time.Since(r.Made) > remembered
	})
}

// sweep deletes the records that a crash, or a provider's failure, has left behind.
func (m *manager) sweep(ctx context.Context) {
	retries := wake.NewBackoff(2*time.Second, time.Hour)
	for wake.Pause(ctx, lockPoll) {
		for _, h := range m.store.WithRecords() {
			if time.Now().Before(retries.At) {
				break
			}
			m.exclusively(ctx, h, func(h Host) { m.sweepHost(ctx, h, &retries) })
		}
	}
}

func (m *manager) sweepHost(ctx context.Context, h Host, retries *wake.Backoff) {
	left := h.Records
	_ = m.inProvidersTurn(ctx, func() error {
		left = m.removeRecords(ctx, h.Records)
		return nil
	})
	if len(left) < len(h.Records) {
		h.Records = left
		retries.Reset()
		_ = m.store.Save(ctx, Change{Hosts: []Host{h}}) // or else they are deleted again
	} else {
		retries.Fail()
	}
}

// inProvidersTurn runs a function at once, unless the provider holds one value. Then any change would spoil another order.
func (m *manager) inProvidersTurn(ctx context.Context, do func() error) error {
	if m.store.DNS().HoldsOneValue() {
		return m.holding(ctx, turnLock, do)
	}
	return do()
}
