// Package inspect answers people's questions about a store: its status, its problems, its routes, and why something
// gets no traffic. It reads a [store.View] and the reconcile loop's report, and changes no row.
package inspect

import (
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb/spec"
)

// An Inquiry answers questions from one view of a store, and the loop's report of that moment.
type Inquiry struct {
	store.View
	store  *store.Store
	report reconcile.Report
	// sources is set for the questions that are about them.
	sources []spec.SourceStatus
}

// New never waits for a change that is being made.
func New(s *store.Store) Inquiry { return Inquiry{View: s.View(), store: s, report: s.Report()} }

// WithSources returns an inquiry that can also tell how the sources are.
func (q Inquiry) WithSources(sources []spec.SourceStatus) Inquiry {
	q.sources = sources
	return q
}
