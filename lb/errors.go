package lb

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/valid"
)

// Errors that callers can act on, with [errors.Is].
var (
	// ErrInvalid is input that is wrong in itself. See [FieldError].
	ErrInvalid = errors.New("invalid input")
	// ErrNotFound is a service, endpoint or hold that does not exist.
	ErrNotFound = errors.New("not found")
	// ErrAmbiguous is an endpoint id that several owners use, with no owner given.
	ErrAmbiguous = errors.New("ambiguous endpoint")
	// ErrNotOwner is a change that only the row's owner may make.
	ErrNotOwner = errors.New("not the owner")
	// ErrReload is a change that needs a reload which has failed. The last good
	// config serves on, and the change is tried again.
	ErrReload = errors.New("reload failed")
	// ErrRejected is a service, route or endpoint that is bad, and is left out
	// alone. Its last good version serves on, and the rest of the change is made.
	ErrRejected = errors.New("rejected")
	// ErrStorage is a change that is in effect, but could not be written to disk.
	ErrStorage = errors.New("not stored")
	// ErrUnreachable is a wait that ended while HAProxy was down or not answering.
	ErrUnreachable = errors.New("HAProxy is unreachable")
	// ErrLocked is a state folder that another Controller is using.
	ErrLocked = errors.New("state folder is in use")
	// ErrClosed is a Controller whose Run has returned.
	ErrClosed = errors.New("the controller has stopped")
)

// FieldError is one fault in a [Config], [Snapshot] or [Event], and matches
// [ErrInvalid]. Validation reports all that it finds, with [errors.Join]. One
// in a service's settings or routes also matches [ErrRejected]: it does not
// keep the rest of a Config from being used.
type FieldError struct {
	// Field is the path to the value, in the config file's keys: "services[0].endpoints[2].weight".
	Field string
	Err   error
}

// Error names the field and the fault.
func (e *FieldError) Error() string { return strings.TrimPrefix(e.Field+": ", ": ") + e.Err.Error() }

// Unwrap returns the fault.
func (e *FieldError) Unwrap() error { return e.Err }

// Is reports whether target is [ErrInvalid].
func (e *FieldError) Is(target error) bool { return target == ErrInvalid }

// kindError has a message of its own, and matches one of the errors above.
type kindError struct {
	kind, err error
}

func (e kindError) Error() string        { return e.err.Error() }
func (e kindError) Unwrap() error        { return e.err }
func (e kindError) Is(target error) bool { return target == e.kind }

func errorf(kind error, format string, args ...any) error {
	return kindError{kind: kind, err: fmt.Errorf(format, args...)}
}

// faults collects the FieldErrors of one value.
type faults []error

// add puts the faults in err, if any, under field.
func (f *faults) add(field string, err error) {
	switch err := err.(type) { //nolint:errorlint // it takes apart exactly what validators build
	case nil:
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			f.add(field, inner)
		}
	case *FieldError:
		*f = append(*f, &FieldError{Field: strings.Trim(field+"."+err.Field, "."), Err: err.Err})
	case valid.Fault:
		f.add(field, &FieldError{Field: err.Field, Err: err.Err})
	default:
		*f = append(*f, &FieldError{Field: field, Err: err})
	}
}

// addAt is add for an item of a list.
func (f *faults) addAt(list string, index int, err error) {
	if err != nil {
		f.add(fmt.Sprintf("%s[%d]", list, index), err)
	}
}

func (f *faults) err() error { return errors.Join(*f...) }

// alone marks each fault in err as one that rejects its service and nothing else.
func alone(err error) error {
	var f faults
	f.add("", err)
	for _, fault := range f {
		field := fault.(*FieldError) //nolint:errorlint,forcetypeassert // add made it
		field.Err = kindError{kind: ErrRejected, err: field.Err}
	}
	return f.err()
}

// fatal returns the faults in err but those that are rejected alone.
func fatal(err error) error {
	var f faults
	f.add("", err)
	return errors.Join(slices.DeleteFunc(f, func(err error) bool { return errors.Is(err, ErrRejected) })...)
}

// must is for encoding our own types, which cannot fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(fmt.Errorf("lb: %w", err))
	}
	return v
}
