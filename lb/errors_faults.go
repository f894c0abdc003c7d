package lb

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/valid"
)

const (
	// maxFaults bounds the faults that validation reports, and so its memory.
	maxFaults = 1000
	// maxNamed bounds the choices that a message lists.
	maxNamed = 20
)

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
		f.keep(strings.Trim(field+"."+err.Field, "."), err.Err)
	case valid.Fault:
		f.add(field, &FieldError{Field: err.Field, Err: err.Err})
	default:
		f.keep(field, err)
	}
}

// keep adds one fault. Past maxFaults it adds only one that keeps the value from passing for one whose faults are rejected alone.
func (f *faults) keep(field string, err error) {
	if len(*f) >= maxFaults {
		firstFatal := errors.Is((*f)[len(*f)-1], ErrRejected) && !errors.Is(err, ErrRejected)
		if !firstFatal {
			return
		}
	}
	*f = append(*f, &FieldError{Field: field, Err: err})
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
