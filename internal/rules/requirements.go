package rules

import (
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/set"
)

// A Requirement is something that the config as a whole must have for an entry of the maps to work.
// A worker lists those that it has. Its text has no spaces.
type Requirement string

// The requirements, or the beginnings of their texts.
const (
	requireScript   Requirement = "script"
	requireWait     Requirement = "wait" // the script too, but requests can do without
	requireHTTPS    Requirement = "forward_auth/https"
	requireUserlist Requirement = "userlist/"
)

// LuaMeets reports whether a worker that has loaded our script has it.
func (r Requirement) LuaMeets() bool { return r == requireScript || r == requireWait }

// Reason says why a worker that lacks it must reload.
func (r Requirement) Reason() string {
	switch {
	case r.LuaMeets():
		return "this is the first rule that needs Lua"
	case r == requireHTTPS:
		return "this is the first forward_auth by https"
	default:
		return "a basic_auth has a new list of users, with bcrypt or SHA-crypt"
	}
}

// RequirementOf returns that of an entry, or "".
func RequirementOf(e Entry, value string) Requirement {
	if e.Map == UserMap {
		if userlist, _, _, ok := CryptUser(e.Key, value); ok {
			return requireUserlist + Requirement(userlist)
		}
	}
	switch {
	case e.IsWait():
		return requireWait
	case e.Map == ValueMap && strings.HasSuffix(e.Key, firstPageChunk):
		return requireScript
	case e.Map == RuleMap && strings.HasPrefix(e.Key, "forward_auth=") && asksOverTLS(value):
		return requireHTTPS
	default:
		return ""
	}
}

// Requirements is what all the sections and entries require of a config.
type Requirements struct {
	// All is in order.
	All []Requirement
	// Tables has the definition of each stick table, by its name.
	Tables map[string]string
	// Verifier is whether there is any, and VerifierTLS whether one has an https URL.
	Script, Verifier, VerifierTLS bool
}

// AllRequirements takes the shapes of the sections, and the entries of each map by its name.
func AllRequirements(shapes map[string][]string, entries map[string]map[string]string) Requirements {
	var flags set.Set[string]
	for _, shape := range shapes {
		for _, name := range shape {
			flags.Add(strings.TrimPrefix(name, guardRules))
		}
	}
	w := &writer{Section: Section{Shape: slices.Sorted(maps.Keys(flags))}, variable: routeVariable}
	w.rules()

	var all set.Set[Requirement]
	if w.scripted {
		all.Add(requireScript)
	}
	for name, values := range entries {
		for key, value := range values {
			if r := RequirementOf(Entry{Map: name, Key: key}, value); r != "" {
				all.Add(r)
			}
		}
	}
	return Requirements{
		All:         slices.Sorted(maps.Keys(all)),
		Tables:      w.tables,
		Script:      all.Has(requireScript) || all.Has(requireWait),
		Verifier:    flags.Has("forward_auth"),
		VerifierTLS: all.Has(requireHTTPS),
	}
}

// LacksLua reports whether a worker was given rules that need our script, and could not load it.
func LacksLua(met set.Set[string], loaded bool) bool {
	return met.Has(string(requireScript)) && !loaded
}
