// Package exit has the commands' exit codes, and the errors that lead to them.
package exit

import (
	"errors"
	"fmt"

	"github.com/lbctl/lbctl/drain"
)

// The codes.
const (
	Failed     = 1
	Usage      = 2 // bad usage or input
	TimedOut   = 3 // a drain's deadline passed with work still open
	Superseded = 4 // a drain was superseded by a re-add
)

// ErrInterrupted is the error of a command that a signal has ended.
var ErrInterrupted = errors.New("interrupted")

// An Error has its own exit code.
type Error struct {
	Code int
	error
}

// Errorf returns an error with an exit code.
func Errorf(code int, format string, args ...any) error {
	return Error{Code: code, error: fmt.Errorf(format, args...)}
}

// Usagef returns an error for bad usage or input.
func Usagef(format string, args ...any) error { return Errorf(Usage, format, args...) }

// OfDrain returns the error for a drain that did not finish, or nil.
func OfDrain(result drain.Result, cut bool) error {
	switch {
	case result.Outcome == drain.Superseded:
		return Errorf(Superseded, "the drain was superseded by a re-add")
	case result.Outcome == drain.TimedOut && cut:
		return Errorf(TimedOut, "the drain timed out, and %d still open were cut", result.Open)
	case result.Outcome == drain.TimedOut:
		return Errorf(TimedOut, "the drain timed out with %d still open; --cut would end them", result.Open)
	default:
		return nil
	}
}
