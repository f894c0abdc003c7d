package rules

import (
	"cmp"
	"slices"
	"strings"
)

// Set is all that is done to the requests that reach one service by one route.
type Set struct {
	Access
	// Guard also applies to a request with a disguised path, which the service may take for any of its routes'.
	Guard Access
	// Vouched are the headers that only a [Verifier] may set.
	Vouched []string

	RedirectHTTPS bool
	Maintenance   *Maintenance
	CORS          *CORS
	// Redirect and Answer answer in the service's place. At most one is set.
	Redirect *Redirect
	Answer   *Answer
	// Rewrite changes the path, as seen from Route.
	Rewrite NewPath
	Route   RoutePath

	RequestHeaders, ResponseHeaders Headers
}

// With returns the set with some more rules. All restrictions apply, and otherwise the later rules win.
func (s Set) With(more Set) Set {
	s.Access = s.And(more.Access)
	s.Guard = s.Guard.And(more.Guard)
	s.Vouched = union(s.Vouched, more.Vouched, strings.Compare)
	s.RedirectHTTPS = s.RedirectHTTPS || more.RedirectHTTPS
	s.Maintenance = cmp.Or(more.Maintenance, s.Maintenance)
	s.CORS = cmp.Or(more.CORS, s.CORS)
	if more.Redirect != nil || more.Answer != nil {
		s.Redirect = more.Redirect
		s.Answer = more.Answer
	}
	s.Rewrite = cmp.Or(more.Rewrite, s.Rewrite)
	s.RequestHeaders = s.RequestHeaders.With(more.RequestHeaders)
	s.ResponseHeaders = s.ResponseHeaders.With(more.ResponseHeaders)
	return s
}

// union returns, in order, the items of both lists, each once.
func union[T any](a, b []T, compare func(T, T) int) []T {
	if len(b) == 0 {
		return a
	}
	both := slices.Concat(a, b)
	slices.SortFunc(both, compare)
	return slices.CompactFunc(both, func(x, y T) bool { return compare(x, y) == 0 })
}

// The fields of an entry of [RuleMap], which bars divide. An empty one does nothing.
const (
	fieldAllow = iota + 1
	fieldGuard
	fieldRequestHeaders
	fieldResponseHeaders
	fieldLocate
	fieldRedirectHTTPS
	fieldPathKind
	fieldOldPath
	fieldNewPath
	fieldDeny
	fieldMaxBody
	fieldLogins
	fieldRealm
	fieldVerifiers
	fieldVouched
	fieldCORS
	fieldAnswer
	fieldStatus
	fieldScheme
	fieldHost
	fieldPort
	fieldMaintenance
	fieldExcept
	fieldPage
	fieldLimits // the first of maxLimits
	fieldCount  = fieldLimits + maxLimits - 1
)

// None is the value of an entry with no rules.
const None = "|"

// Compiled is a [Set] in the form that the maps have.
type Compiled struct {
	// Value is for its entry of [RuleMap].
	Value string
	parts []Part
}

// A draft collects the fields of an entry, and the parts that they name.
type draft struct {
	fields [1 + fieldCount]string
	parts  []Part
}

func (d *draft) refer(field int, p Part) {
	d.fields[field] = p.ID
	d.parts = append(d.parts, p)
}

// Compile returns the set as entries.
func (s Set) Compile() Compiled {
	var d draft
	d.access(s.Access)
	d.guard(s)
	d.vouched(s.Vouched)
	d.maintenance(s.Maintenance)
	d.cors(s.CORS)
	d.redirect(s)
	d.path(s)
	d.answer(s.Answer)
	d.headers(fieldRequestHeaders, s.RequestHeaders)
	d.headers(fieldResponseHeaders, s.ResponseHeaders)
	return Compiled{Value: strings.TrimRight(strings.Join(d.fields[1:], "|"), "|") + "|", parts: d.parts}
}

// Parts returns all the entries that put the rules under a key of [RuleMap].
func (c Compiled) Parts(key string) []Part {
	return append([]Part{single(key+" "+c.Value, Entry{Map: RuleMap, Key: key}, c.Value)}, c.parts...)
}

// fieldOf returns one field of an entry's value.
func fieldOf(value string, n int) string {
	for field := range strings.SplitSeq(value, "|") {
		if n--; n == 0 {
			return field
		}
	}
	return ""
}
