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
	// suspect also matches a slash at the end, which many servers ignore.
	suspect = oddPath + `|./$`
	// undone matches the digits of the escapes that are undone: those of ASCII that shows, but for "%", "#" and "?".
	undone = `2[1246-9a-f]|3[0-9a-e]|[4-6][0-9a-f]|7[0-9a-e]`
	// escapedSlash matches those of the escapes that some servers take for a part of a segment.
	escapedSlash = `2f|5c`
	parameter    = `;[^/\x5c]*`
	slashes      = `[/\x5c]+([.]([/\x5c]+|$))*`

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

	// IsSuspect reports whether the guard must look at a path.
	IsSuspect = regexp.MustCompile(suspect).MatchString

	// HasDots reports whether a segment of a path begins with two dots.
	HasDots = regexp.MustCompile(dots).MatchString

	undoneEscape     = regexp.MustCompile(`(?i)%(` + undone + `)`)
	isEscapedSlash   = regexp.MustCompile(`(?i)%(` + escapedSlash + `)`).MatchString
	parameterPattern = regexp.MustCompile(parameter)
	slashesPattern   = regexp.MustCompile(slashes)
	hasPlainSegments = regexp.MustCompile(plainSegments).MatchString
	hasMixedDots     = regexp.MustCompile(mixedDots).MatchString
	isUnclear        = regexp.MustCompile(unclear).MatchString
)

// Fold returns the reading of a path, but leaves any ".." as it is.
func Fold(path string) string { return fold(path, false) }

func fold(path string, keepsEscapedSlashes bool) string {
	path = undoneEscape.ReplaceAllStringFunc(path, func(escaped string) string {
		if keepsEscapedSlashes && isEscapedSlash(escaped) {
			return escaped
		}
		plain, _ := url.PathUnescape(escaped)
		return plain
	})
	return strings.ToLower(slashesPattern.ReplaceAllString(parameterPattern.ReplaceAllString(path, ""), "/"))
}

// AsRead returns the request with the reading of its path, and false if that cannot be worked out.
func (r Request) AsRead() (read Request, ok bool) {
	r.withEscapedSlashes = fold(r.Path, true)
	r.Path, ok = readingOf(r.Path)
	return r, ok
}

func readingOf(path string) (string, bool) {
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

	w.comment("The path is read: its escapes undone, its parameters and empty segments dropped, and in lower case.")
	w.request(`set-var(%s) '%s,regsub("%%(?!%s)",%%25,gi),url_dec' if %s`, variable, path, undone, condition)
	w.request(`set-var(%s) 'var(%[1]s),regsub("%s",,g),regsub("%s",/,g),lower,concat(/?)'`, variable, parameter, slashes)
	w.comment(`Each ".." takes back a segment. If servers could disagree on the path, its reading is "?", which is refused.`)
	w.request(`set-var(%s) 'var(%[1]s),regsub("%s",,g),regsub("^/[?]",//?)' if %s %s`,
		variable, resolvable, hasDots, w.acl(name+"_is_plain", path+" -m reg '^(?!.*("+mixedDots+"))"+plainSegments[1:]+"'"))
	w.request("set-var(%s) str(%s) if %s || %s %s", variable, unreadable, hasDots, isRead, fits(unclear))
	return isRead
}

// findSecondReading leaves in a variable the reading of a path that keeps its escaped slashes, if a condition holds.
func (w *writer) findSecondReading(path, condition, variable string) {
	w.comment("For a pattern, %2F may also be a part of a segment.")
	const kept = "%(?!" + undone + ")|%(?=" + escapedSlash + ")"
	w.request(`set-var(%s) '%s,regsub("%s",%%25,gi),url_dec' if %s`, variable, path, kept, condition)
	w.request(`set-var(%s) 'var(%[1]s),regsub("%s",,g),regsub("%s",/,g),lower'`, variable, parameter, slashes)
}
