package lb

import (
	"context"

	"github.com/lbctl/lbctl/internal/logqueue"
	"github.com/lbctl/lbctl/internal/store"
)

// These functions are how lbctl's other packages reach below the API. They take or
// return internal types, so no other module is meant to use them, and any release may change them.

// NewOn is [New] for the HAProxy and the disk that the options give. It is for package lbtest.
func NewOn(options store.Options, config Config) (*Controller, error) {
	config, err := prepare(config)
	if err != nil {
		return nil, err
	}
	options.Log = logqueue.New(config.Logger)
	c := newController(options)
	return c, c.open(config)
}

// StoreOf returns a Controller's store. It is for fleet, lbtest, the HTTP API, doctor and the dashboard.
func StoreOf(c *Controller) *store.Store { return c.store }

// NotePassedOver gives Explain more notes of a source, which are made only when someone asks. Nil takes them back.
// It is for the Kubernetes source, whose snapshots would otherwise change with every object of the cluster.
func NotePassedOver(s Sink, notes store.NoteSource) { s.store.Problems().AskForNotes(s.owner, notes) }

// NeedsWhole reports whether a source's next snapshot must have all of its rows: at first, after an outage,
// while rows from before one are kept, and once the settings or listeners that decide what is valid have changed.
// It is for the Kubernetes and Docker sources.
func NeedsWhole(s Sink) bool { return s.feed == nil || s.feed.needsWhole() }

// ReplaceWithin is [Sink.ReplaceContext] for some of a source's rows. It is for the same sources, unless [NeedsWhole].
func ReplaceWithin(ctx context.Context, s Sink, scope store.Scope, snapshot Snapshot) (Revision, error) {
	return s.replace(ctx, snapshot, &scope)
}
