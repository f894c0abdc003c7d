package render

import (
	"cmp"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// mapCommands orders the changes to a frontend's routes so that each request gets either its old route or its new one, and
// never a wider one that has fewer rules. Patterns and the guard's entries come before the plain routes, and go after them.
// If any pattern changes, both sides must have all the patterns of its host.
func mapCommands(g Global, frontend string, from, to map[string]string) []Command {
	m := mapScript{global: g, frontend: frontend, from: from, to: to}
	isGuard := func(key string) bool {
		_, is := rules.SiteOf(key)
		return is && !rules.IsPattern(key)
	}
	isPlain := func(key string) bool { return !isGuard(key) && !rules.IsPattern(key) }
	m.addPatterns()
	m.addAndSet(isGuard)
	m.addAndSet(isPlain)
	m.remove(isPlain)
	m.remove(isGuard)
	m.remove(rules.IsPattern)
	return m.commands
}

// A mapScript collects the commands for one frontend's routes.
type mapScript struct {
	global   Global
	frontend string
	from, to map[string]string
	commands []Command
}

func (m *mapScript) send(verb, key, value string) {
	file := worker.MapFile(m.frontend)
	if rules.IsPattern(key) {
		var list string
		list, key = rules.ParsePatternKey(key)
		file = worker.PatternFile(m.frontend, list)
	}
	line := verb + " map " + escape.Socket(path.Join(m.global.Dir, file)) + " " + escape.Socket(key)
	if value != "" {
		line += " " + escape.Socket(value)
	}
	m.commands = append(m.commands, Command{Line: line, Frontend: m.frontend})
}

func keysWhere(entries map[string]string, test func(string) bool) []string {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(entries)), func(key string) bool { return !test(key) })
	slices.SortFunc(keys, narrowestFirst)
	return keys
}

func (m *mapScript) differs(key string) bool {
	old, had := m.from[key]
	now, has := m.to[key]
	return had != has || old != now
}

// addAndSet adds the narrowest key first, and then sets.
func (m *mapScript) addAndSet(test func(string) bool) {
	wanted := keysWhere(m.to, func(key string) bool { return m.differs(key) && test(key) })
	for _, key := range wanted {
		if _, ok := m.from[key]; !ok {
			m.send("add", key, m.to[key])
		}
	}
	for _, key := range wanted {
		if old, ok := m.from[key]; ok && old != m.to[key] {
			m.send("set", key, m.to[key])
		}
	}
}

// remove deletes the narrowest key last.
func (m *mapScript) remove(test func(string) bool) {
	changed := keysWhere(m.from, func(key string) bool { return m.differs(key) && test(key) })
	for _, key := range slices.Backward(changed) {
		if _, ok := m.to[key]; !ok {
			m.send("del", key, "")
		}
	}
}

// addPatterns adds and sets the patterns, host by host.
func (m *mapScript) addPatterns() {
	byHost := map[string][]string{}
	for _, side := range []map[string]string{m.from, m.to} {
		for _, key := range keysWhere(side, rules.IsPattern) {
			host, _, _ := strings.Cut(key, "/")
			byHost[host] = append(byHost[host], key)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(byHost)) {
		keys := slices.Compact(slices.Sorted(slices.Values(byHost[host])))
		firstNew := slices.IndexFunc(keys, func(key string) bool { return m.from[key] == "" })
		if firstNew < 0 {
			firstNew = len(keys)
		}
		m.appendPatterns(keys[firstNew:])
		for _, key := range keys[:firstNew] {
			if value := m.to[key]; value != "" && value != m.from[key] {
				m.send("set", key, value)
			}
		}
	}
}

// copyMark makes a pattern another key, with the same meaning.
const copyMark = "(?#copy)"

// appendPatterns puts some patterns, of which the first is new, at the end of their list. HAProxy adds only there,
// so those that it has must move. Copies stand in meanwhile, so that every request finds the patterns in their order.
func (m *mapScript) appendPatterns(keys []string) {
	valueOf := func(key string) string { return cmp.Or(m.to[key], m.from[key]) }
	moving := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return m.from[key] == "" })
	var copied []string
	if len(moving) > 0 {
		copied = keys
	}
	for _, key := range copied {
		m.send("add", key+copyMark, valueOf(key))
	}
	for _, key := range slices.Backward(moving) {
		m.send("del", key, "")
	}
	for _, key := range keys {
		m.send("add", key, valueOf(key))
	}
	for _, key := range slices.Backward(copied) {
		m.send("del", key+copyMark, "")
	}
}

// narrowestFirst orders keys as they are matched: by exact host, wildcards and any host, and then the longest first.
// Patterns keep their own order.
func narrowestFirst(a, b string) int {
	if rules.IsPattern(a) && rules.IsPattern(b) {
		return strings.Compare(a, b)
	}
	width := func(key string) int {
		host, _ := rules.SiteOf(key)
		if host == "" {
			return math.MaxInt32
		}
		return strings.Count(host, "*") * (1000 - len(host))
	}
	return cmp.Or(width(a)-width(b), len(b)-len(a), strings.Compare(a, b))
}
