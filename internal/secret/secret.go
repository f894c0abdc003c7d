// Package secret keeps some values out of all that this process prints.
//
// The values are the process's, as its environment is. So whatever puts a setting into words can
// call [Redact], and need not know where that setting came from.
package secret

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Mask stands in the place of a value.
const Mask = "<hidden>"

const (
	// A value that is shorter than wholeWords is hidden only where it is no part of a longer word.
	wholeWords = 8
	// Messages cut long values short, but none below leastQuoted characters.
	leastQuoted = 40
	// Of a longer value than mostMatched, just the beginning is looked for.
	mostMatched = 1000
	// Of a value with several lines, the first mostLines are also hidden one by one.
	mostLines = 100
)

type hidden struct {
	value   string
	pattern *regexp.Regexp
}

var known struct {
	sync.RWMutex
	// values has the longest first, since one may contain another.
	values []hidden
}

// Hide has [Redact] take a value out of any text from now on.
func Hide(value string) {
	add(value)
	lines := strings.Split(value, "\n")
	for _, line := range lines[:min(len(lines), mostLines)] {
		if line = strings.TrimSpace(line); len(line) >= wholeWords {
			add(line)
		}
	}
}

func add(value string) {
	known.Lock()
	defer known.Unlock()
	if strings.TrimSpace(value) == "" || slices.ContainsFunc(known.values, func(h hidden) bool { return h.value == value }) {
		return
	}
	pattern := regexp.MustCompile("(?i)" + patternOf([]rune(value))) // hosts and paths are also kept in lower case
	known.values = append(known.values, hidden{value: value, pattern: pattern})
	slices.SortFunc(known.values, func(a, b hidden) int { return cmp.Compare(len(b.value), len(a.value)) })
}

func patternOf(value []rune) string {
	if len(value) < wholeWords {
		return boundary(value[0]) + inAnySpelling(value) + boundary(value[len(value)-1])
	}
	if len(value) <= leastQuoted {
		return inAnySpelling(value)
	}
	const restOfQuote = `[^"'\n]*`
	if len(value) > mostMatched {
		return inAnySpelling(value[:leastQuoted]) + restOfQuote
	}
	return inAnySpelling(value[:leastQuoted]) + "(?:" + inAnySpelling(value[leastQuoted:]) + "|" + restOfQuote + ")"
}

func isPlain(r rune) bool { return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) }

func boundary(edge rune) string {
	if isPlain(edge) {
		return `\b`
	}
	return ""
}

// inAnySpelling matches a text as it is, and as a quoted string, a URL, a log format, a map or a command has it.
func inAnySpelling(text []rune) string {
	var pattern strings.Builder
	for _, r := range text {
		if isPlain(r) {
			pattern.WriteRune(r)
			continue
		}
		escaped := strings.ReplaceAll(fmt.Sprintf(" % X", string(r)), " ", "%")
		fmt.Fprintf(&pattern, `(?:%s|%%%%|\\+(?:[nrt]|x%02x|u%04x)|\\*%s|\+)`, escaped, r, r, regexp.QuoteMeta(string(r)))
	}
	return pattern.String()
}

// Redact returns a text with [Mask] in the place of each hidden value.
func Redact(text string) string {
	known.RLock()
	defer known.RUnlock()
	for _, h := range known.values {
		text = h.pattern.ReplaceAllLiteralString(text, Mask)
	}
	return text
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// RedactJSON is [Redact] for the strings in a JSON text.
func RedactJSON(text []byte) []byte {
	return jsonString.ReplaceAllFunc(text, func(quoted []byte) []byte {
		return []byte(`"` + Redact(string(quoted[1:len(quoted)-1])) + `"`)
	})
}
