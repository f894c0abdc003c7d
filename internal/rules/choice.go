package rules

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A route's entry can only go by the host and the front of the path. Where more matters, its value names a choice:
// some patterns in [ChoiceMap], which are tried in order on the request, laid out as a [Subject].
// The value is "?ID:SERVICE:SERVICE?OTHERWISE". It lists the services so that the entry can wait for them.

// NoRoute is what a choice gives if the request is to go on to the routes of wider hosts.
const NoRoute = ":"

// A Test is a pattern that the rest of a [Subject] must begin with, after the choice's ID. Go and HAProxy read it alike.
type Test string

// The lines of a subject.
const (
	lineMethod = iota + 1
	lineHost
	linePath
	lineQuery
)

func lineIs(n int, pattern string) Test {
	return Test(strings.Repeat(`.*\n`, n) + "(?:" + pattern + `)\n`)
}

// Literal returns a pattern for just some text.
func Literal(text string) string { return strings.ReplaceAll(regexp.QuoteMeta(text), " ", `\x20`) }

// MethodIs holds for any of some methods, in any letter case, since some servers ignore that.
func MethodIs(methods []string) Test {
	return lineIs(lineMethod, "(?i)"+strings.ReplaceAll(Literal(strings.Join(methods, "/")), "/", "|"))
}

// HostIsBelow holds for a name with one or more labels in front of a domain.
func HostIsBelow(domain string) Test { return lineIs(lineHost, `.+\.`+Literal(domain)) }

// PathIs holds for a path that matches a pattern from end to end.
func PathIs(pattern string) Test { return lineIs(linePath, pattern) }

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

// Subject is a request as tests see it.
type Subject struct {
	Method, Host, Path, Query string
	Header                    map[string][]string
}

// Passes reports whether a request passes all of some tests.
func (s Subject) Passes(tests []Test) bool {
	text := fmt.Sprintf("\n%s\n%s\n%s\n&%s&\n", s.Method, s.Host, s.Path, s.Query)
	for _, name := range slices.Sorted(maps.Keys(s.Header)) {
		for _, value := range s.Header[name] {
			text += strings.ToLower(name) + ": " + value + "\r\n"
		}
	}
	return !slices.ContainsFunc(tests, func(t Test) bool {
		passed, _ := regexp.MatchString("^"+string(t), text)
		return !passed
	})
}

// ChoiceLines returns a frontend's lines for patterns and conditions. They replace a choice in txn.lbctl_route with its outcome.
// If the patterns are missing the choice stays, and names no backend.
func ChoiceLines(dir string, tcp bool) []string {
	w := &writer{Block: Block{TCP: tcp}}
	const isChoice = "{ var(txn.lbctl_route) -m beg ? }"
	subject := `%[var(txn.lbctl_route)]"\n"%[method]"\n"%[var(txn.lbctl_name)]"\n"` +
		`'%[` + routedPath + `]'"\n"&%[query]&"\n"%[req.hdrs]`
	if tcp {
		subject = `"%[var(txn.lbctl_route)]\n\n%[var(txn.lbctl_name)]\n/\n"`
	}
	w.request("set-var-fmt(txn.lbctl_key) %s if %s", subject, isChoice)
	w.request("set-var(txn.lbctl_route) 'var(txn.lbctl_key),map_regm(%s)' if %s", path.Join(dir, ChoiceMap), isChoice)
	return w.lines
}

// WasChosen holds once [ChoiceLines] have made a choice.
const WasChosen = "{ var(txn.lbctl_key) -m found }"

// An Option is one outcome of a choice.
type Option struct {
	Tests []Test
	// Value is as for a route's entry.
	Value string
	// MustDecide is a test on which HAProxy may give up, and which no request may evade that way.
	MustDecide Test
}

// Choose returns the value for a route's entry that tries some options, and the part that it counts on.
// The services are all that the options lead to. With no value for otherwise, that is [NoRoute].
func Choose(options []Option, services []string, otherwise string) (string, Part) {
	id := Digest(fmt.Sprint(options))
	value := "?" + strings.Join(append([]string{id}, services...), ":") + "?" + cmp.Or(otherwise, NoRoute)
	return value, Part{ID: id, Entries: func() map[Entry]string {
		entries := map[Entry]string{}
		var earlier []Test // tried again by each later pattern, which then gives up too
		for i, o := range options {
			entries[choiceEntry(id, i, slices.Concat(earlier, o.Tests))] = o.Value
			if optional := "(?:" + o.MustDecide + ")?"; o.MustDecide != "" && !slices.Contains(earlier, optional) {
				earlier = append(earlier, optional)
			}
		}
		entries[choiceEntry(id, len(options), slices.Concat([]Test{`[^?]*\?(.*)`}, earlier))] = `\1`
		return entries
	}}
}

// choiceEntry has its number in a comment, so that the order of the keys is that in which they are to be tried.
func choiceEntry(id string, n int, tests []Test) Entry {
	key := fmt.Sprintf(`^\?%s(?#%05d)`, id, n)
	for _, t := range tests {
		key += "(?=" + string(t) + ")"
	}
	return Entry{Map: ChoiceMap, Key: key}
}

// ChoiceOf returns the choice that a key of [ChoiceMap] is part of.
func ChoiceOf(key string) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(key, `^\?`), "(")
	return id
}

// IsChoice reports whether the value of a route's entry names one.
func IsChoice(value string) bool { return strings.HasPrefix(value, "?") }

// ParseChoice returns the parts of such a value.
func ParseChoice(value string) (id string, services []string, otherwise string) {
	names, otherwise, _ := strings.Cut(value[1:], "?")
	list := strings.Split(names, ":")
	return list[0], list[1:], otherwise
}
