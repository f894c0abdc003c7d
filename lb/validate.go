package lb

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Past a limit, input is refused and nothing changes.
const (
	maxEndpoints = 200_000
	maxServices  = 20_000
	maxName      = 253
	maxDuration  = 24 * 24 * time.Hour // HAProxy counts milliseconds in 31 bits
)

func checkSize(services []Service) error {
	endpoints := 0
	for _, s := range services {
		endpoints += len(s.Endpoints)
	}
	return checkTotals(len(services), endpoints)
}

func checkTotals(services, endpoints int) error {
	if services > maxServices {
		return errorf(ErrInvalid, "%d services are past the limit of %d", services, maxServices)
	}
	if endpoints > maxEndpoints {
		return errorf(ErrInvalid, "%d endpoints are past the limit of %d", endpoints, maxEndpoints)
	}
	return nil
}

// checkName checks the name of a service, a listener or an owner.
func checkName(name string) error {
	return checkWord(name, "-_.")
}

func checkID(id string) error {
	if strings.Contains(id, ownerSeparator) {
		return fmt.Errorf("%q contains %q, which is kept for HAProxy's server names", id, ownerSeparator)
	}
	return checkWord(id, "-_.:")
}

func checkWord(s, punctuation string) error {
	if s == "" {
		return errors.New("is required")
	}
	if err := checkLabel(s); err != nil {
		return err
	}
	for i, r := range s {
		switch {
		case r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)):
		case !strings.ContainsRune(punctuation, r):
			return fmt.Errorf("%q contains %q: use letters, digits and %s", s, r, strings.Join(strings.Split(punctuation, ""), " "))
		case i == 0:
			return fmt.Errorf("%q must begin with a letter or a digit", s)
		}
	}
	return nil
}

// checkLabel checks free text that is only stored, compared and shown.
func checkLabel(s string) error {
	if len(s) > maxName {
		return fmt.Errorf("%.20q... has %d bytes, past the limit of %d", s, len(s), maxName)
	}
	if !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
		return fmt.Errorf("%q contains a character that cannot be printed", s)
	}
	return nil
}

// checkCount also accepts zero, which stands for the default.
func checkCount(n, most int) error {
	if n < 0 || n > most {
		return fmt.Errorf("%d is not from 1 to %d", n, most)
	}
	return nil
}

func checkDuration(d time.Duration) error {
	if d < 0 || d > maxDuration {
		return fmt.Errorf("%s is not from 0s to 24 days", d)
	}
	return nil
}

// oneOf also accepts the empty value, which stands for the default.
func oneOf[T ~string](value T, choices ...T) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return fmt.Errorf("%q is not one of %s", value, strings.Join(names, ", "))
}

// printable makes any text a label.
func printable(s string) string { return oneLine(s[:min(len(s), maxName)]) }

// oneLine makes any text safe to show on a terminal.
func oneLine(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, strings.ReplaceAll(strings.ToValidUTF8(s, ""), "\n", "; "))
}
