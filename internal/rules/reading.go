package rules

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// The reading of a path is what a server could take it for: with its escapes undone, its parameters left out, a backslash
// as a slash, its empty and dot segments resolved, and in lower case. Go and HAProxy read these patterns alike.
const (
	// oddPath matches every path that differs from its reading.
	oddPath = `[A-Z%;\x5c]|/[./]|[^!-~]`
	// undone matches the digits of the escapes that are undone: those of ASCII that shows, but for "%", "#" and "?".
	undone    = `2[1246-9a-f]|3[0-9a-e]|[4-6][0-9a-f]|7[0-9a-e]`
	parameter = `;[^/\x5c]*`
	slashes   = `[/\x5c]+([.]([/\x5c]+|$))*`

	// Servers disagree on what ".." takes back, unless the path is plain in all else, and its dots are all escaped or none.
	plainSegments = `^(/([^A-Z;\x5c%/]|%2[eE])+){1,32}/?$`
	dots          = `/([.]|%2[eE]){2}`
	mixedDots     = `%.*/[.][.]|/[.][.].*%`
	// They also disagree on where a parameter ends, and on bytes that should have been escaped.
	unclear = `;[^/]*(%2[fF]|%5[cC]|\x5c)|[^!-~]`
)

// unreadable takes the place of a reading that cannot be worked out.
const unreadable = "?"

var (
	// IsOdd reports whether a path could differ from its reading.
	IsOdd = regexp.MustCompile(oddPath).MatchString

	// HasDots reports whether a segment of a path begins with two dots.
	HasDots = regexp.MustCompile(dots).MatchString

	undoneEscape     = regexp.MustCompile(`(?i)%(` + undone + `)`)
	parameterPattern = regexp.MustCompile(parameter)
	slashesPattern   = regexp.MustCompile(slashes)
	hasPlainSegments = regexp.MustCompile(plainSegments).MatchString
	hasMixedDots     = regexp.MustCompile(mixedDots).MatchString
	isUnclear        = regexp.MustCompile(unclear).MatchString
)

// Fold returns the reading of a path, but leaves any ".." as it is.
func Fold(path string) string {
	path = undoneEscape.ReplaceAllStringFunc(path, func(escaped string) string {
		plain, _ := url.PathUnescape(escaped)
		return plain
	})
	return strings.ToLower(slashesPattern.ReplaceAllString(parameterPattern.ReplaceAllString(path, ""), "/"))
}

// Reading returns the reading of a path, and false if that cannot be worked out.
func Reading(path string) (string, bool) {
	reading := Fold(path)
	if isUnclear(path) {
		return "", false
	}
	if !strings.Contains(reading+"/", "/../") {
		return reading, true
	}
	var kept []string
	for _, segment := range strings.Split(reading, "/")[1:] {
		switch {
		case segment != "..":
			kept = append(kept, segment)
		case len(kept) == 0:
			return "", false
		default:
			kept = kept[:len(kept)-1]
		}
	}
	return "/" + strings.Join(kept, "/"), hasPlainSegments(path) && !hasMixedDots(path)
}

// findReading leaves the reading of a path in a variable, with "/?" after it, if a condition holds.
// It returns the condition that it has.
func (w *writer) findReading(path, condition, variable string) string {
	const resolvable = `(/(?![.][.]/)[^/]+(?1)*/[.][.](?=/))`
	name := strings.TrimPrefix(variable, "txn.lbctl_")
	isRead := w.acl("has_"+name, "var("+variable+") -m found")
	hasDots := w.acl(name+"_has_dots", "var("+variable+") -m sub /../")
	fits := func(pattern string) string { return fmt.Sprintf("{ %s -m reg '%s' }", path, pattern) }

	w.request(`set-var(%s) '%s,regsub("%%(?!%s)",%%25,gi),url_dec' if %s`, variable, path, undone, condition)
	w.request(`set-var(%s) 'var(%[1]s),regsub("%s",,g),regsub("%s",/,g),lower,concat(/?)'`, variable, parameter, slashes)
	w.request(`set-var(%s) 'var(%[1]s),regsub("%s",,g),regsub("^/[?]",//?)' if %s %s`,
		variable, resolvable, hasDots, w.acl(name+"_is_plain", path+" -m reg '^(?!.*("+mixedDots+"))"+plainSegments[1:]+"'"))
	w.request("set-var(%s) str(%s) if %s || %s %s", variable, unreadable, hasDots, isRead, fits(unclear))
	return isRead
}
