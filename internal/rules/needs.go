package rules

import (
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/set"
)

// A Need is something that the config must have for an entry to work, so that the first such entry takes a reload.
// A worker lists those that it has. Its text has no spaces.
type Need string

// The needs, or the beginnings of their texts.
const (
	needScript   Need = "script"
	needWait     Need = "wait" // the script too, but requests can do without
	needVerifier Need = "forward_auth"
	needHTTPS    Need = "forward_auth/https" // it loads the system's authorities
	needHeader   Need = "header/"
	needLimit    Need = "rate_limit/"
	needUserlist Need = "userlist/"
)

// LuaMeets reports whether our script can take the place of the lines.
func (n Need) LuaMeets() bool {
	return n == needScript || n == needWait || strings.HasPrefix(string(n), string(needHeader))
}

// Reason says why a worker that lacks it must reload.
func (n Need) Reason() string {
	kind, name, _ := strings.Cut(string(n), "/")
	switch Need(kind + "/") {
	case needHeader:
		return "the header " + strings.TrimPrefix(name, addMark) + " is new, and there is no Lua to set it"
	case needLimit:
		return "a rate_limit has a new period or header"
	case needUserlist:
		return "a basic_auth has a new list of users, with bcrypt or SHA-crypt"
	case needVerifier + "/":
		return strings.TrimSuffix("this is the first forward_auth by "+name, " by ")
	default:
		return "this is the first rule that needs Lua"
	}
}

// NeedsOf returns the needs of an entry.
func NeedsOf(e Entry, value string) (needs []Need) {
	switch e.Map {
	case HeaderMap:
		for name := range headerNames(value) {
			needs = append(needs, needHeader+Need(name))
		}
	case UserMap:
		if userlist, _, _, ok := CryptUser(e.Key, value); ok {
			needs = append(needs, needUserlist+Need(userlist))
		}
	case ValueMap:
		if e.IsWait() {
			needs = append(needs, needWait)
		}
		if asksOverTLS(value) {
			needs = append(needs, needHTTPS)
		}
	case RuleMap:
		needs = needsOfFields(value)
	}
	return needs
}

func needsOfFields(value string) (needs []Need) {
	isSet := func(n int) bool { return fieldOf(value, n) != "" }
	if value == None {
		return nil
	}
	if slices.ContainsFunc([]int{fieldMaxBody, fieldLogins, fieldVerifiers, fieldVouched, fieldAnswer, fieldPage}, isSet) {
		needs = append(needs, needScript)
	}
	if isSet(fieldVerifiers) {
		needs = append(needs, needVerifier)
	}
	for n := fieldLimits; isSet(n); n++ {
		kind, _, _ := strings.Cut(fieldOf(value, n), ",")
		needs = append(needs, needLimit+Need(kind))
	}
	return needs
}

// Needs is what all the entries need in a config. The lists are in order.
type Needs struct {
	All              []Need
	Headers          []string
	Limits           []LimitKind
	Script, Verifier bool
	// VerifierTLS is whether a verifier has an https URL.
	VerifierTLS bool
}

// AllNeeds takes the entries of each map, by its name.
func AllNeeds(entries map[string]map[string]string) Needs {
	var all set.Set[Need]
	for name, values := range entries {
		for key, value := range values {
			for _, need := range NeedsOf(Entry{Map: name, Key: key}, value) {
				all.Add(need)
			}
		}
	}
	needs := Needs{
		All:         slices.Sorted(maps.Keys(all)),
		Script:      all.Has(needScript) || all.Has(needWait),
		Verifier:    all.Has(needVerifier),
		VerifierTLS: all.Has(needHTTPS),
	}
	for _, need := range needs.All {
		if name, ok := strings.CutPrefix(string(need), string(needHeader)); ok {
			needs.Headers = append(needs.Headers, name)
		}
		if kind, ok := strings.CutPrefix(string(need), string(needLimit)); ok {
			needs.Limits = append(needs.Limits, parseLimitKind(kind))
		}
	}
	return needs
}

// NeedsLua reports whether a set works only where HAProxy has it.
func (s Set) NeedsLua() bool {
	return s.MaxBody > 0 || len(s.Logins)+len(s.Verifiers) > 0 || s.Answer != nil
}

// LacksLua reports whether a worker was given rules that need our script, and could not load it.
func LacksLua(lines set.Set[string], loaded bool) bool {
	return lines.Has(string(needScript)) && !loaded
}
