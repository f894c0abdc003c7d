package rules

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/worker"
)

// A Choice is the value of an entry whose requests a route with a pattern or conditions could take. The host's patterns
// are then tried in order. Each is an entry by itself, so nothing grows with the number of routes but their list.
type Choice struct {
	// Host is as the keys have it.
	Host string
	// Depth is that of the route that would take the requests otherwise, whose value is Otherwise.
	Depth, Otherwise string
}

// The depth of a prefix is the number of slashes in its key.
const (
	// NoDepth goes with [NoRoute].
	NoDepth = "0"
	// ExactDepth is the depth of an exact path.
	ExactDepth = "exact"
)

// DepthOf returns the depth of a key's path.
func DepthOf(path string) string {
	if strings.HasSuffix(path, "?") {
		return ExactDepth
	}
	return strconv.Itoa(strings.Count(path, "/"))
}

// DepthIs holds under a choice with the depth of a key's path.
func DepthIs(path string) Test { return Test(DepthOf(path) + `\?`) }

// DepthIsWithin holds under a choice whose route is no longer a prefix than a key's path.
func DepthIsWithin(path string) Test {
	depths := []string{NoDepth}
	for n := range strings.Count(path, "/") {
		depths = append(depths, strconv.Itoa(n+1))
	}
	return Test("(?:" + strings.Join(depths, "|") + `)\?`)
}

// IsNotExact holds under a choice whose route has no exact path.
const IsNotExact Test = `\d`

// Value returns the choice as the value of an entry.
func (c Choice) Value() string {
	return fmt.Sprintf("?%s@%s@%s?%s?", listOf(c.Host), c.Host, c.Depth, c.Otherwise)
}

// ParseChoice reports false for a value that is no choice.
func ParseChoice(value string) (Choice, bool) {
	if !strings.HasPrefix(value, "?") {
		return Choice{}, false
	}
	parts := append(strings.Split(value, "?"), "")
	head := append(strings.Split(parts[1], "@"), "", "")
	return Choice{Host: head[1], Depth: head[2], Otherwise: parts[2]}, true
}

// Patterns are tried in turn, so those of exact hosts are spread over several lists. The others have one, as has the guard.
const (
	exactLists = 16
	wideList   = "wide"
	guardList  = "guard"
)

func listOf(host string) string {
	switch {
	case strings.HasSuffix(host, guardMark):
		return guardList
	case tierOf(host) != exactTier:
		return wideList
	default:
		return fmt.Sprint(crc32.ChecksumIEEE([]byte(host)) % exactLists)
	}
}

func (t table) lists(tier string) (lists []string) {
	switch {
	case !t.needs.Has("choice:" + tier):
		return nil
	case t.mark != "":
		return []string{guardList}
	case tier != exactTier:
		return []string{wideList}
	}
	for n := range exactLists {
		lists = append(lists, strconv.Itoa(n))
	}
	return lists
}

// PatternLists returns the names of the lists of patterns that a frontend with a shape loads.
func PatternLists(shape Shape) (lists []string) {
	for _, t := range []table{{needs: shape}, {needs: shape.below(guardNeed + ":"), mark: guardMark}} {
		for _, tier := range t.needs.below("choice:") {
			lists = append(lists, t.lists(tier)...)
		}
	}
	return distinct(lists, func(list string) string { return list })
}

// choose replaces a choice with its outcome. If the patterns are missing the choice stays, and names no backend.
func (t table) choose(w *writer, tier string) {
	lists := t.lists(tier)
	if len(lists) == 0 {
		return
	}
	w.comment("Patterns and conditions are tried in turn, on the request as one text. A text that is cut off is refused.")
	isChoice := w.acl(strings.TrimPrefix(t.found, "txn.lbctl_")+"_is_choice", "var("+t.found+") -m beg ?")
	path := strings.Replace(routedPath, "txn.lbctl_path", t.path, 1)
	second := ""
	if t.secondPath != "" {
		second = `%[var(` + t.secondPath + `)]"\n"`
	}
	w.request(`set-var-fmt(txn.lbctl_subject) %%[var(%s)]"\n"'%%[%s]'"\n"'%%[%s]'"\n"&%%[query]&"\n"%s%%[req.hdrs] if %s`,
		t.found, t.method, path, second, isChoice)
	w.request(`return status 431 if %s !{ var(txn.lbctl_subject) -m end "\r\n\r\n" }`, isChoice)
	for _, list := range lists {
		w.request("set-var(%s) 'var(txn.lbctl_subject),map_regm(%s)' if { var(%[1]s) -m beg ?%[3]s@ }",
			t.found, w.path(worker.PatternFile(t.Listener, list)), list)
	}
}

// An Option is one outcome of a host's choices.
type Option struct {
	// Rank has letters, digits and dashes, and sorts first for the option that is tried first.
	Rank  string
	Tests []Test
	// Value is as for a route's entry.
	Value string
	// Prefix begins every path that passes the tests.
	Prefix string
	// MustDecide is a test on which HAProxy may give up, and which no request may evade that way.
	MustDecide Test
}

// fallBack is the value of a host's last pattern, which gives what the choice has for other requests.
const fallBack = `\1`

// Patterns returns the entries for the options of a host, which must be in order.
// Each key is "HOST/ PATTERN", and a pattern has its rank in a comment, so that the keys sort as they are tried.
//
// HAProxy takes a pattern that it has given up on for one that does not match. So each later pattern that could
// take the same request tries that test again, and gives up too. What is left then is a choice, which names no backend.
func Patterns(host string, options []Option) map[string]string {
	entries := map[string]string{}
	put := func(rank string, tests []Test, value string) {
		key := fmt.Sprintf(`%s/ ^\?%s@%s@(?#%s)`, host, listOf(host), Literal(host), rank)
		for _, t := range tests {
			key += "(?=" + string(t) + ")"
		}
		entries[key] = value
	}
	var fragile []Option
	for _, o := range options {
		put(o.Rank, slices.Concat(retries(fragile, o.Prefix), o.Tests), o.Value)
		if o.MustDecide != "" {
			fragile = append(fragile, o)
		}
	}

	const otherwise Test = `[^?]*\?([^?]*)`
	for _, o := range distinct(slices.Clone(fragile), func(o Option) string { return o.Prefix }) {
		rank := fmt.Sprintf("y%04d%s", 9999-len(o.Prefix), Digest(o.Prefix)[:8]) // the longest prefix first
		isUnder := PathIs(Literal(o.Prefix) + ".*")
		put(rank+"0", slices.Concat([]Test{otherwise, isUnder}, retries(fragile, o.Prefix)), fallBack)
		put(rank+"1", []Test{isUnder}, undecided)
	}
	put("z", []Test{otherwise}, fallBack)
	return entries
}

// undecided is the value for a request that cannot be told from a restricted one. It names no backend.
const undecided = guardMark + "/undecided?"

// maxRetries is how many bytes of a pattern may be tests that are tried again.
const maxRetries = 4000

// retries returns the tests of some fragile options that a path with a prefix may meet, each as a test that always passes.
// If they are too many, the path must be so short that HAProxy decides each all the same.
func retries(fragile []Option, prefix string) (tests []Test) {
	size := 0
	for _, o := range fragile {
		again := "(?:" + o.MustDecide + ")?"
		if !MayOverlap(o.Prefix, prefix) || slices.Contains(tests, again) {
			continue
		}
		if size += len(again); size > maxRetries {
			return append(tests, PathIs(".{0,128}"))
		}
		tests = append(tests, again)
	}
	return tests
}

// MayOverlap reports whether one path can begin with both of two texts.
func MayOverlap(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) }

// IsPattern reports whether a key among a listener's routes is one that [Patterns] makes.
func IsPattern(key string) bool { return strings.Contains(key, "/ ^") }

// ParsePatternKey returns the list that has such a key's pattern, and the pattern.
func ParsePatternKey(key string) (list, pattern string) {
	host, pattern, _ := strings.Cut(key, "/ ")
	return listOf(host), pattern
}

// PatternKey undoes [ParsePatternKey].
func PatternKey(pattern string) string {
	host := append(strings.SplitN(pattern, "@", 3), "")[1]
	return strings.ReplaceAll(host, `\`, "") + "/ " + pattern
}
