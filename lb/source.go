package lb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
)

// Source follows some platform, and reports what runs there.
//
// A platform deals out addresses anew. So an endpoint that may have gone while its source could not tell gets no traffic
// until the source reports it again: after a cold start of HAProxy, or if its port closes during an outage.
//
// A source may have these methods too:
//
//	Unserved() time.Duration  // the default [Timeouts.Unserved] of the services that it reports
//	Static() bool             // whether a person writes its addresses, so that they hold even while it fails
type Source interface {
	// Name is the owner of all that the source reports.
	Name() string
	// Run calls [Sink.ReplaceContext] with the whole state, and again at each change,
	// until ctx ends. If it cannot tell what the state is, it must not report
	// an empty one: it returns an error, and is run again with backoff. Its
	// last state serves meanwhile.
	Run(ctx context.Context, sink Sink) error
}

// SourceOptions say how far a [Source] is believed.
type SourceOptions struct {
	// EmptyGrace is how long its removals wait when it comes back from an outage with half its rows or fewer. Default 30s.
	EmptyGrace time.Duration
	// AllowSnippets lets it define services that have a Snippet. Whoever can
	// write one can do all that HAProxy can, so by default such a service is rejected.
	AllowSnippets bool
}

// SourceStatus is the state of one [Source].
type SourceStatus struct {
	Name string `json:"name"`
	// LastSync is when it last reported, and is zero until it has.
	LastSync time.Time `json:"last_sync,omitzero"`
	// Revision is that of its first report. [Controller.Wait] tells when that is live.
	Revision Revision `json:"revision,omitempty"`
	// Error is why it is failing.
	Error string `json:"error,omitempty"`
	// GraceUntil is when the removals that wait for EmptyGrace will be made.
	GraceUntil time.Time `json:"grace_until,omitzero"`
}

func unservedBySource(list []Source) map[string]time.Duration {
	limits := map[string]time.Duration{}
	for _, s := range list {
		if patient, ok := s.(interface{ Unserved() time.Duration }); ok {
			limits[s.Name()] = min(max(patient.Unserved(), 0), maxUnserved)
		}
	}
	return limits
}

func validateSources(list []Source) error {
	var f faults
	seen := set.Set[string]{configOwner: {}, apiOwner: {}}
	for i, s := range list {
		if s == nil {
			f.addAt("sources", i, errors.New("is nil"))
		} else if err := valid.Name(s.Name()); err != nil {
			f.addAt("sources", i, &FieldError{Field: "name", Err: err})
		} else if !seen.Add(s.Name()) {
			f.addAt("sources", i, &FieldError{Field: "name", Err: fmt.Errorf("%q is taken", s.Name())})
		}
	}
	return f.err()
}

// Owners that are built in.
const (
	configOwner = "config"
	apiOwner    = "api"
)
