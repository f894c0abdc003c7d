package fault

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/lb/spec"
)

// maxFaults bounds the faults that validation reports, and so its memory.
const maxFaults = 1000

// List collects the FieldErrors of one value.
type List []error

// Add puts the faults in err, if any, under field.
func (f *List) Add(field string, err error) {
	switch err := err.(type) { //nolint:errorlint // it takes apart exactly what validators build
	case nil:
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			f.Add(field, inner)
		}
	case *spec.FieldError:
		f.keep(strings.Trim(field+"."+err.Field, "."), err.Err)
	default:
		f.keep(field, err)
	}
}

// keep adds one fault. Past maxFaults it adds only one that keeps the value from passing for one whose faults are rejected alone.
func (f *List) keep(field string, err error) {
	if len(*f) >= maxFaults {
		firstFatal := errors.Is((*f)[len(*f)-1], spec.ErrRejected) && !errors.Is(err, spec.ErrRejected)
		if !firstFatal {
			return
		}
	}
	*f = append(*f, &spec.FieldError{Field: field, Err: err})
}

// AddAt is add for an item of a list.
func (f *List) AddAt(list string, index int, err error) {
	if err != nil {
		f.Add(fmt.Sprintf("%s[%d]", list, index), err)
	}
}

// Err joins the faults, and returns nil if there are none.
func (f *List) Err() error { return errors.Join(*f...) }

// Alone marks each fault in err as one that rejects its service and nothing else.
func Alone(err error) error {
	var f List
	f.Add("", err)
	for _, err := range f {
		field := err.(*spec.FieldError) //nolint:errorlint,forcetypeassert // add made it
		field.Err = kindError{kind: spec.ErrRejected, err: field.Err}
	}
	return f.Err()
}

// Fatal returns the faults in err but those that are rejected alone.
func Fatal(err error) error {
	var f List
	f.Add("", err)
	return errors.Join(slices.DeleteFunc(f, func(err error) bool { return errors.Is(err, spec.ErrRejected) })...)
}

// In returns err as the fault of a field, or nil if err is nil.
func In(field string, err error) error {
	if err == nil {
		return nil
	}
	return &spec.FieldError{Field: field, Err: err}
}
