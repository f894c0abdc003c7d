package rules

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A Test is a pattern that a subject must go on with, after its choice's host. Go and HAProxy read it alike.
type Test string

// A subject is a request as the tests see it: the choice's value, then these lines, and then the headers.
// The guard's has the reading for a path, and before the headers a line with that reading as a server has it that keeps %2F.
const (
	lineMethod = iota + 1
	linePath
	lineQuery
)

func lineIs(n int, pattern string) Test {
	return Test(strings.Repeat(`.*\n`, n) + "(?:" + pattern + `)\n`)
}

// Literal returns a pattern for just some text.
func Literal(text string) string { return strings.ReplaceAll(regexp.QuoteMeta(text), " ", `\x20`) }

// MethodIs holds for any of some methods, in any letter case, since some servers ignore that.
func MethodIs(methods []string) Test { return lineIs(lineMethod, anyOf(methods)) }

// PathIs holds for a path that matches a pattern from end to end.
func PathIs(pattern string) Test { return lineIs(linePath, pattern) }

// PathCouldBe holds for the guard if either reading of a path matches a pattern, with or without a slash at its end.
func PathCouldBe(pattern string) Test { return lineIs(linePath, `(?:.*\n.*\n)?(?:`+pattern+")/?") }

// QueryHas holds for a parameter with a value, however they are escaped.
func QueryHas(name, value string) Test {
	pattern := anySpelling(name) + "=" + anySpelling(value)
	if value == "" {
		pattern += "?"
	}
	return lineIs(lineQuery, ".*&"+pattern+"&.*")
}

func anySpelling(text string) string {
	var pattern []byte
	for _, c := range []byte(text) {
		pattern = fmt.Appendf(pattern, "(?:%%(?i:%02x)", c)
		switch {
		case c == ' ':
			pattern = append(pattern, `|\+`...)
		case c < 0x7f && c != '&' && c != '+':
			pattern = append(pattern, "|"+Literal(string(rune(c)))...)
		}
		pattern = append(pattern, ')')
	}
	return string(pattern)
}

// HeaderIs holds if any line of a header has just that value.
func HeaderIs(name, value string) Test {
	return Test(`(?s:.*)\n` + Literal(strings.ToLower(name)+": "+value) + `\r`)
}

// CookieIs holds for a cookie with a value, in quotes or not.
func CookieIs(name, value string) Test {
	return Test(`(?s:.*)\ncookie:(?:.*;)?\x20*` + Literal(name) + `=\x22?` + Literal(value) + `\x22?\x20*[;\r]`)
}

// PathIsUnder holds for a path that a prefix with no slash at its end takes.
func PathIsUnder(prefix string) Test { return PathIs(Literal(prefix) + "(?:/.*)?") }

// RepeatsHeader holds for a request that has a header on two lines.
func RepeatsHeader(name string) Test {
	return Test(strings.Repeat(`(?s:.*)\n`+Literal(strings.ToLower(name))+":", 2))
}

// RepeatsParameter holds for a query that has a parameter twice.
func RepeatsParameter(name string) Test {
	return lineIs(lineQuery, strings.Repeat(".*&"+anySpelling(name)+"=", 2)+".*")
}

// RepeatsCookie holds for a request that has a cookie twice.
func RepeatsCookie(name string) Test {
	const line = `(?s:.*)\ncookie:(?:.*;)?`
	return Test(fmt.Sprintf(`%s\x20*%s=(?:.*;|%[1]s)\x20*%[2]s=`, line, Literal(name)))
}

// AsksToSend returns the tests for a browser's preflight of a request with one of some methods, and with some headers.
func AsksToSend(methods, headers []string) []Test {
	method := ".*"
	if len(methods) > 0 {
		method = anyOf(methods)
	}
	tests := []Test{
		lineIs(lineMethod, "OPTIONS"),
		`(?s:.*)\norigin:`,
		Test(`(?s:.*)\naccess-control-request-method:\x20(?:` + method + `)\r`),
	}
	for _, name := range headers {
		tests = append(tests, Test(`(?s:.*)\naccess-control-request-headers:(?:.*,)?\x20*(?i:`+Literal(name)+`)\x20*[,\r]`))
	}
	return tests
}

func anyOf(methods []string) string {
	return "(?i)" + strings.ReplaceAll(Literal(strings.Join(methods, "/")), "/", "|")
}

// Passes reports whether a request passes all of some tests, under a choice of some depth.
// Its path must be spelt as it is looked up.
func (r Request) Passes(depth string, tests []Test) bool {
	subject := fmt.Sprintf("%s?\n%s\n%s\n&%s&\n", depth, r.Method, r.Path, r.Query)
	if r.withEscapedSlashes != "" {
		subject += r.withEscapedSlashes + "\n"
	}
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		for _, value := range r.Header[name] {
			subject += strings.ToLower(name) + ": " + value + "\r\n"
		}
	}
	return !slices.ContainsFunc(tests, func(t Test) bool {
		passed, _ := regexp.MatchString("^"+string(t), subject)
		return !passed
	})
}
