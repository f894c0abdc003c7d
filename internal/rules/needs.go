package rules

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Need is something that a section must have lines for, so that the first route with it takes a reload.
type Need struct {
	// Section is a service's name, or what [ListenerSection] returns.
	Section string
	// Name is a flag of a rule, or a way of matching. It has no spaces.
	Name string
}

const listenerMark = "lbctl:"

// ListenerSection returns the name of a listener's frontend.
func ListenerSection(listener string) string { return listenerMark + listener }

// ListenerOf undoes [ListenerSection], and reports false for a service.
func ListenerOf(section string) (string, bool) { return strings.CutPrefix(section, listenerMark) }

// Reason says why a worker that lacks the lines must reload.
func (n Need) Reason() string {
	listener, isListener := ListenerOf(n.Section)
	if !isListener {
		return fmt.Sprintf("service %s has its first %s", n.Section, DescribeFlag(n.Name))
	}
	return fmt.Sprintf("listener %s has its first %s", listener, describeMatching(n.Name))
}

// describeMatching puts one of a frontend's needs into words.
func describeMatching(name string) string {
	kind, detail, _ := strings.Cut(name, ":")
	switch {
	case kind == "split":
		return "split between " + detail + " services"
	case kind == NeedStandIn:
		return "service with timeouts.unserved"
	case kind == "host":
		return "route for " + describeTier(detail)
	case kind == "choice":
		return "route with a pattern or conditions for " + describeTier(detail)
	case strings.HasPrefix(name, guardRules):
		return DescribeFlag(strings.TrimPrefix(name, guardRules)) + " that a disguised path must not get around"
	case strings.HasPrefix(name, guardRereads):
		return "rewrite that could lead into a restricted path"
	case name == guardAlways:
		return "route with capitals or escapes beside a restriction"
	case detail != "":
		return describeMatching(detail) + " beside a restriction"
	default:
		return "restriction on a part of a host"
	}
}

func describeTier(tier string) string {
	if labels, err := strconv.Atoi(strings.TrimPrefix(tier, "**")); err == nil {
		return "a host like **" + strings.Repeat(".x", labels)
	}
	return map[string]string{exactTier: "an exact host", wildcardTier: "a host like *.x", anyTier: "any host"}[tier]
}

// DescribeFlag names a flag's rule in the config file's words.
func DescribeFlag(flag string) string {
	switch words := strings.Split(flag, ":"); {
	case flag == NeedAsked:
		return "call from a forward_auth"
	case flag == byPrefix:
		return "change of a prefix"
	case words[0] == "new_path":
		return "change of the " + strings.Replace(words[1], "pattern", "pattern's", 1) + " path"
	case words[0] == "rate_limit":
		return strings.Join(slices.Concat([]string{"rate_limit of up to one"}, words[2:]), " ")
	case headerKeys[words[0]] != "":
		return headerKeys[words[0]] + " " + strings.Join(words[1:], " ")
	case strings.HasPrefix(flag, flagUnlimited):
		return "unlimited clients of a limit"
	case words[0] == "max_connections":
		return words[0]
	default:
		return strings.Join(words, " ")
	}
}

// A Shape is the names of all that a section has lines for, in order. It never changes.
type Shape []string

// Has reports whether it has a name.
func (s Shape) Has(name string) bool {
	_, found := slices.BinarySearch(s, name)
	return found
}

// With returns the shape with one more name.
func (s Shape) With(name string) Shape {
	i, found := slices.BinarySearch(s, name)
	if found {
		return s
	}
	return slices.Concat(s[:i], []string{name}, s[i:])
}

// Without returns the shape less a name.
func (s Shape) Without(name string) Shape {
	return slices.DeleteFunc(slices.Clone(s), func(other string) bool { return other == name })
}

// Lacks returns one of another shape's names that it does not have, or "".
func (s Shape) Lacks(other Shape) string {
	if i := slices.IndexFunc(other, func(name string) bool { return !s.Has(name) }); i >= 0 {
		return other[i]
	}
	return ""
}

// Under returns a name if it has that, and those that begin with the name and a colon.
func (s Shape) Under(name string) (names []string) {
	first, _ := slices.BinarySearch(s, name)
	for _, other := range s[first:] {
		if !strings.HasPrefix(other, name) {
			break
		}
		if other == name || other[len(name)] == ':' {
			names = append(names, other)
		}
	}
	return names
}

// below returns the names that begin with a prefix, less that.
func (s Shape) below(prefix string) (names Shape) {
	for _, name := range s {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			names = append(names, rest)
		}
	}
	return names
}

// NeedsOf returns the needs of an entry of a listener's map, or of one of its patterns.
// With no listener, the value is a service's own.
func NeedsOf(listener, key, value string) (needs []Need) {
	host, isGuard := SiteOf(key)
	if value == "" || !isGuard && !strings.ContainsAny(value, "+?|") && !strings.HasPrefix(host, "**") {
		return nil
	}
	frontend := func(name string) { needs = append(needs, Need{Section: ListenerSection(listener), Name: name}) }
	table := ""
	if isGuard {
		table = guardNeed + ":"
		frontend(guardNeed)
	}
	if isGuard || strings.HasPrefix(host, "**") {
		frontend(table + "host:" + tierOf(host))
	}
	if _, isChoice := ParseChoice(value); isChoice || IsPattern(key) {
		frontend(table + "choice:" + tierOf(host))
	}
	if value == alwaysRead {
		frontend(guardAlways)
	}

	shares := SharesOf(value)
	for n := 2; n <= len(shares); n++ {
		frontend(splitNeed(n))
	}
	for _, share := range shares {
		service, _, flags := ParseShare(share)
		for _, flag := range flags {
			switch kind, detail, _ := strings.Cut(flag, ":"); {
			case kind == flagAsks:
				needs = append(needs, Need{Section: detail, Name: NeedAsked})
			case kind == flagReread:
				frontend(guardRereads + detail)
			case !IsRule(flag):
			case isGuard:
				frontend(guardRules + flag)
			default:
				needs = append(needs, Need{Section: service, Name: flag})
			}
		}
	}
	return needs
}

// IsRule reports whether a flag is that of a kind of rule, and so has lines.
func IsRule(flag string) bool {
	name, _, _ := strings.Cut(flag, ":")
	return name != flagPages && name != flagAsks && name != flagReread && name != flagAround
}
