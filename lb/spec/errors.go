package spec

import (
	"errors"
	"strings"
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

// FieldError is one fault in a lb.Config, [Snapshot] or [Event], and matches
// [ErrInvalid]. Validation reports all that it finds, up to a thousand, with
// [errors.Join]. One in a service's settings or routes also matches
// [ErrRejected]: it does not keep the rest of a Config from being used.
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
