// Package valid has the one validator for each kind of value that lbctl takes from users.
//
// Its errors do not name the field, which the caller knows, or adds with fault.In.
package valid

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/lbctl/lbctl/internal/escape"
)

const (
	maxLabel    = 253
	maxDuration = 24 * 24 * time.Hour // HAProxy counts milliseconds in 31 bits
)

// ErrRequired is the error for a value that is missing.
var ErrRequired = errors.New("is required")

// Name checks the name of a service, listener, owner, fleet or member.
func Name(s string) error {
	return identifier(s, "-_.")
}

// ID checks the id of an endpoint.
func ID(s string) error {
	return identifier(s, "-_.:")
}

func identifier(s, punctuation string) error {
	if s == "" {
		return ErrRequired
	}
	if err := Label(s); err != nil {
		return err
	}
	if strings.IndexByte(punctuation, s[0]) >= 0 {
		return fmt.Errorf("%.300q must begin with a letter or a digit", s)
	}
	return Word(s, punctuation)
}

// Word refuses text that has anything but ASCII letters, digits and the given punctuation.
func Word(s, punctuation string) error {
	for _, r := range s {
		if !isAlphanumeric(r) && !strings.ContainsRune(punctuation, r) {
			allowed := strings.Join(strings.Split(punctuation, ""), " ")
			return fmt.Errorf("%.300q contains %q: use letters, digits and %s", s, r, allowed)
		}
	}
	return nil
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// Label checks free text that is only stored, compared and shown.
func Label(s string) error {
	if len(s) > maxLabel {
		return fmt.Errorf("%.20q... has %d bytes, past the limit of %d", s, len(s), maxLabel)
	}
	if !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
		return fmt.Errorf("%.300q contains a character that cannot be printed", s)
	}
	return nil
}

// Text checks a label that is required.
func Text(s string) error {
	if s == "" {
		return errors.New("has an empty name")
	}
	return Label(s)
}

// Token checks the name of a header, a cookie or a method.
func Token(s string) error { return cmp.Or(Text(s), Word(s, "-_.")) }

// AsLabel makes any text a label, by cutting it short and putting it on one line.
func AsLabel(s string) string {
	return escape.Line(s[:min(len(s), maxLabel)])
}

// Count also accepts zero, which stands for the default.
func Count(n, most int) error {
	if n < 0 || n > most {
		return fmt.Errorf("%d is not from 1 to %d", n, most)
	}
	return nil
}

// Weight checks an endpoint's weight. Zero stands for the default.
func Weight(n int) error { return Count(n, 256) }

// Duration checks that HAProxy can count a duration.
func Duration(d time.Duration) error {
	if d < 0 || d > maxDuration {
		return fmt.Errorf("%s is not from 0s to 24 days", d)
	}
	return nil
}

// OneOf also accepts the empty value, which stands for the default.
func OneOf[T ~string](value T, choices ...T) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return fmt.Errorf("%.300q is not one of %s", value, strings.Join(names, ", "))
}
