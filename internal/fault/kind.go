// Package fault builds the errors of package spec: those of a kind, and lists of the faults in a value's fields.
package fault

import (
	"fmt"

	"github.com/lbctl/lbctl/lb/spec"
)

// Errorf returns an error with a message of its own, which matches one of the errors of package spec.
func Errorf(kind error, format string, args ...any) error {
	return kindError{kind: kind, err: fmt.Errorf(format, args...)}
}

// kindError has a message of its own, and matches one of the errors above.
type kindError struct {
	kind, err error
}

func (e kindError) Error() string { return e.err.Error() }

func (e kindError) Unwrap() error { return e.err }

func (e kindError) Is(target error) bool { return target == e.kind }

// A Coded has what a [spec.Problem] tells a program.
type Coded struct {
	Err    error
	Reason spec.Reason
	// Route is the ID of the route that is at fault, if one is.
	Route string
}

func (e Coded) Error() string { return e.Err.Error() }

func (e Coded) Unwrap() error { return e.Err }

// WithReason gives an error a reason. It returns nil for nil.
func WithReason(reason spec.Reason, err error) error {
	if err == nil {
		return nil
	}
	return Coded{Err: err, Reason: reason}
}
