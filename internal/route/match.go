package route

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/render"
)

// Match is the set of requests that a route takes. It is plain if an entry of
// a listener's map can tell them all by itself, and otherwise it is special.
type Match struct {
	// Host and Path are spelt as [address.Host] and [address.Path] return them, unless Path is a pattern.
	Host, Path   string
	Exact, Regex bool
	Conditions
}

// NewMatch takes a route as a user wrote it. Its kind is "exact", "regex", or anything else for a prefix.
func NewMatch(host, path, kind string, c Conditions) Match {
	m := Match{Host: cmp.Or(address.Host(host), host), Path: path, Exact: kind == "exact", Regex: kind == "regex", Conditions: c}
	if !m.Regex {
		m.Path = address.Path(path)
	}
	return m
}

// Conditions must all hold.
type Conditions struct {
	// Methods has the methods of which a request must have one.
	Methods                 []string
	Headers, Query, Cookies map[string]string
}

func (c Conditions) count() int {
	return len(c.Methods) + len(c.Headers) + len(c.Query) + len(c.Cookies)
}

// HasConditions reports whether there is any.
func (c Conditions) HasConditions() bool { return c.count() > 0 }

// IsBelow reports whether its path is another's, or lies under that one's prefix.
// It ignores their hosts, and is false for patterns.
func (m Match) IsBelow(other Match) bool {
	isUnder := !other.Exact && strings.HasPrefix(m.trimmedPath(), other.trimmedPath()+"/")
	return !m.Regex && !other.Regex && (m.trimmedPath() == other.trimmedPath() || isUnder)
}

// deepMark begins a host that takes any number of labels.
const deepMark = "**."

// domain returns the domain of such a host, or "".
func (m Match) domain() string {
	if domain, ok := strings.CutPrefix(m.Host, deepMark); ok {
		return domain
	}
	return ""
}

// IsPlain reports whether it is not special.
func (m Match) IsPlain() bool { return !m.Regex && m.count() == 0 }

// entry returns the key of the entry under which all of its requests fall.
func (m Match) entry() string {
	wide := render.Match{Host: m.Host, Path: m.Path, Exact: m.Exact}
	if m.Regex {
		wide.Path = ""
	}
	return wide.Key()
}

// Key is the same for matches that take the same requests. For a plain one it is its entry's,
// and for a special one a space and a hash follow that.
func (m Match) Key() string {
	if m.IsPlain() {
		return m.entry()
	}
	var pattern string
	if m.Regex {
		pattern = m.Path
	}
	headers := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		headers[strings.ToLower(name)] = m.Headers[name]
	}
	text := fmt.Sprintf("%q %q %q %q %q", pattern, m.methods(), headers, m.Query, m.Cookies)
	return m.entry() + " " + rules.Digest(text)
}

// methods returns the methods in one spelling and order.
func (c Conditions) methods() []string {
	return slices.Compact(slices.Sorted(strings.FieldsSeq(strings.ToUpper(strings.Join(c.Methods, " ")))))
}

// tests returns what a request must pass, besides the test of its path.
func (c Conditions) tests() (tests []rules.Test) {
	if len(c.Methods) > 0 {
		tests = append(tests, rules.MethodIs(c.methods()))
	}
	for name, value := range c.Headers {
		tests = append(tests, rules.HeaderIs(name, value))
	}
	for name, value := range c.Query {
		tests = append(tests, rules.QueryHas(name, value))
	}
	for name, value := range c.Cookies {
		tests = append(tests, rules.CookieIs(name, value))
	}
	slices.Sort(tests)
	return tests
}

// patterns remembers the latest patterns, since each change to a host compiles all of its routes.
var patterns, _ = lru.New[string, rules.Pattern](4096)

// Pattern returns the pattern of a valid match, or the zero Pattern if its path is no pattern.
func (m Match) Pattern() rules.Pattern {
	if !m.Regex {
		return rules.Pattern{}
	}
	p, known := patterns.Get(m.Path)
	if !known {
		p, _ = rules.ParsePattern(m.Path)
		patterns.Add(m.Path, p)
	}
	return p
}

// Compare orders the matches of one listener as they are tried: by host, and then within it.
func Compare(a, b Match) int {
	rank := func(m Match) int {
		return slices.Index([]bool{m.Host != "" && m.Host[0] != '*', strings.HasPrefix(m.Host, "*."), m.Host != "", true}, true)
	}
	return cmp.Or(rank(a)-rank(b), len(b.domain())-len(a.domain()), cmp.Compare(a.Host, b.Host), cmp.Compare(a.rank(), b.rank()))
}

// rank sorts first for the match of a host that is tried first. It is the order of Kubernetes' Gateway API.
func (m Match) rank() string {
	return fmt.Sprintf("%d%04d%d%02d%02d%02d",
		m.kind(), 9999-len(m.trimmedPath()), 1-min(len(m.Methods), 1), 99-len(m.Headers), 99-len(m.Query), 99-len(m.Cookies))
}

func (m Match) kind() int { return slices.Index([]bool{m.Exact, m.Regex, true}, true) }

func (m Match) trimmedPath() string { return strings.TrimRight(m.Path, "/") }

// String describes its requests. It leaves out the value of a condition whose name says that it is a secret.
func (m Match) String() string {
	words := []string{[]string{"exact", "regex", "prefix"}[m.kind()]}
	if len(m.Methods) > 0 {
		words = append(words, strings.Join(m.methods(), " or "))
	}
	for _, kind := range m.named() {
		for _, name := range slices.Sorted(maps.Keys(kind.values)) {
			value := kind.values[name]
			if rules.IsSecret(name) {
				value = "<hidden>"
			}
			words = append(words, fmt.Sprintf("%s %s=%s", kind.one, name, value))
		}
	}
	return fmt.Sprintf("%s%s (%s)", cmp.Or(m.Host, "*"), cmp.Or(m.Path, "/"), strings.Join(words, ", "))
}

type namedConditions struct {
	field, one string
	values     map[string]string
	// repeats returns the test for a request that has one of them twice.
	repeats func(name string) rules.Test
}

func (c Conditions) named() []namedConditions {
	return []namedConditions{
		{"headers", "header", c.Headers, rules.RepeatsHeader},
		{"query", "parameter", c.Query, rules.RepeatsParameter},
		{"cookies", "cookie", c.Cookies, rules.RepeatsCookie},
	}
}

// Limits that keep a route's pattern within one command to HAProxy.
const (
	maxConditions = 32
	maxTests      = 5000
)

// Validate reports each fault as a [spec.FieldError].
func (m Match) Validate() error {
	if m.count() > maxConditions {
		return fmt.Errorf("%d conditions are past the limit of %d", m.count(), maxConditions)
	}
	errs := []error{
		fault.In("host", ValidateHost(strings.Replace(m.Host, deepMark, "*.", 1))),
		fault.In("path", m.validatePath()),
	}
	for _, method := range m.Methods {
		errs = append(errs, fault.In("methods", valid.Token(method)))
	}
	for _, kind := range m.named() {
		for _, name := range slices.Sorted(maps.Keys(kind.values)) {
			check := valid.Token
			if kind.field == "query" {
				check = valid.Text
			}
			errs = append(errs, fault.In(kind.field, cmp.Or(check(name), valid.Label(kind.values[name]))))
		}
	}
	if err := errors.Join(errs...); err != nil || m.IsPlain() || len(fmt.Sprint(m.tests(), m.Pattern().Text)) <= maxTests {
		return err
	}
	return errors.New("its pattern and conditions are too long for HAProxy: use fewer, or shorter ones")
}

// ValidateHost checks a name, a wildcard or an IP address, as [address.Host] returns it.
func ValidateHost(host string) error {
	if _, ok := address.IPv6(host); ok {
		return nil
	}
	if strings.Contains(strings.TrimPrefix(host, "*."), "*") {
		return fmt.Errorf(`host %.300q has a star: begin it with "*." for one label or "**." for any number, `+
			"or leave the host out for every host", host)
	}
	return render.Match{Host: host}.Validate()
}

func (m Match) validatePath() error {
	switch {
	case m.Regex && m.Path == "":
		return errors.New(`is required with "match: regex"`)
	case m.Regex:
		_, err := rules.ParsePattern(m.Path)
		return err
	case !m.Exact && strings.Contains(m.Path, "*"):
		return fmt.Errorf(`path %.300q has a star, which is no wildcard here: `+
			`write %.300s, which takes all below it too, or use "match: regex"`, m.Path, BeforeStar(m.Path))
	default:
		return render.Match{Path: m.Path, Exact: m.Exact}.Validate()
	}
}

// BeforeStar returns the prefix that has all that someone could mean by a path with a star.
func BeforeStar(path string) string {
	front, _, found := strings.Cut(path, "*")
	if !found {
		return path
	}
	return cmp.Or(front[:max(strings.LastIndex(front, "/"), 0)], "/")
}
