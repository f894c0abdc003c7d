package lb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/internal/validate"
)

// Source follows some platform, and reports what runs there.
//
// A platform deals out addresses anew. So an endpoint that may have gone while its source could not tell gets no traffic
// until the source reports it again: after a cold start of HAProxy, or if its port closes during an outage.
//
// A source may have these methods too:
//
//	Unserved() time.Duration  // the default [Timeouts.Unserved] of the services that it reports
//	Trouble() error           // why it counts as failing, though it runs and reports; it must not wait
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

func unservedBySource(list []Source) map[string]time.Duration {
	limits := map[string]time.Duration{}
	for _, s := range list {
		if patient, ok := s.(interface{ Unserved() time.Duration }); ok {
			limits[s.Name()] = min(max(patient.Unserved(), 0), validate.MaxUnserved)
		}
	}
	return limits
}

func validateSources(list []Source) error {
	var f fault.List
	seen := set.Set[string]{store.ConfigOwner: {}, store.APIOwner: {}}
	for i, s := range list {
		if s == nil {
			f.AddAt("sources", i, errors.New("is nil"))
		} else if err := valid.Name(s.Name()); err != nil {
			f.AddAt("sources", i, &FieldError{Field: "name", Err: err})
		} else if !seen.Add(s.Name()) {
			f.AddAt("sources", i, &FieldError{Field: "name", Err: fmt.Errorf("%q is taken", s.Name())})
		}
	}
	return f.Err()
}
