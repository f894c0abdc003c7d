package render

import (
	"path"
	"slices"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

type runtime = worker.Runtime[Pool]

// The ways in which a backend gets the lines that apply its rules.
type ruleStyle int

const (
	noRules     ruleStyle = iota // there is no [runtime]
	sharedLast                   // from its defaults, and it has none of its own, so most requests skip them all
	sharedFirst                  // from its defaults, before its own
	ownCopy                      // in its own section, after the lines that pick a route's error pages, or with no hold
)

func (p Pool) ruleStyle(runtime bool) ruleStyle {
	onlyPages := len(p.Rules) == 1 && p.Rules[0].hasOnlyPages()
	switch {
	case !runtime:
		return noRules
	case len(p.Rules) > 0 && !onlyPages, p.Defaults != "", !worker.CanPark(p.Mode == TCP, p.Snippet):
		return ownCopy
	case p.Snippet != "" || p.Replay == "all":
		return sharedFirst
	default:
		return sharedLast
	}
}

// defaults names the section that a backend takes its defaults from.
func (style ruleStyle) defaults(mode Mode) string {
	switch style {
	case sharedLast:
		return "lbctl::" + string(mode)
	case sharedFirst:
		return "lbctl::" + string(mode) + "-and-more"
	default:
		return defaultsName
	}
}

// A layout is a [runtime] with what follows from it.
type layout struct {
	*runtime
	global    Global
	frontends []Frontend
	// needs is what the rules need. They come and go at run time, so the stamp leaves out the lines for them.
	needs rules.Needs
}

// newLayout returns nil for a config with no runtime.
func newLayout(c Config) *layout {
	if c.Runtime == nil {
		return nil
	}
	needs := rules.AllNeeds(c.Runtime.Rules)
	needs.Script = needs.Script || slices.ContainsFunc(c.Backends, func(b Backend) bool { return b.Pool.CountBodies })
	return &layout{runtime: c.Runtime, global: c.Global, frontends: c.Frontends, needs: needs}
}

func (l *layout) hasSpares() bool { return l != nil && l.Profiles && l.Spares }

func (l *layout) path(name string) string { return path.Join(l.global.Dir, name) }

// capabilities writes a second global section, after the user's lines, which may tune Lua.
func (s *section) capabilities(l *layout) {
	s.open("global", "")
	s.lines(".if version_atleast(3.4)", "set-var "+worker.AddsVariable+" bool(1)", ".endif")
	s.line("setenv " + rules.ScriptLoaded + " 0") // a master keeps its environment through a reload
	if l.hasScript() {
		s.loadScript(l)
	}
}

// ruleDefaults writes the sections through which backends share the lines for their rules.
func (s *section) ruleDefaults(l *layout) {
	for _, mode := range []Mode{HTTP, TCP} {
		for _, style := range []ruleStyle{sharedLast, sharedFirst} {
			s.defaults(l.global, style.defaults(mode))
			s.mode(mode)
			s.ruleLines(l, mode, style)
		}
	}
}

func (s *section) ruleLines(l *layout, mode Mode, style ruleStyle) {
	if l.Lua && (mode == HTTP || style != ownCopy) {
		s.lines(worker.ParkLines(l.global.Dir, mode == TCP)...)
	}
	if mode == HTTP && style == sharedLast {
		s.replayOnlyIdempotent()
	}
	block := rules.Block{
		Dir:       l.global.Dir,
		TCP:       mode == TCP,
		Last:      style == sharedLast,
		HTTPSPort: l.global.httpsPort(),
		Needs:     l.needs,
		Script:    l.hasScript(),
	}
	s.lines(block.Lines()...)
}

// loadMaps writes a rule that does nothing. HAProxy loads a map only if some rule names it.
func (s *section) loadMaps(l *layout) {
	expression := "str(-)"
	for _, name := range slices.Concat(worker.InventoryMaps, rules.Maps) {
		expression += ",map(" + l.path(name) + ")"
	}
	s.setVar(HTTP, "lbctl_key", expression, "if FALSE")
}

// files returns the maps and the script.
func (l *layout) files(backends []*rendered, profiles []profile) []File {
	entries := map[string]string{}
	for _, b := range backends {
		entries[b.Name] = b.Fingerprint
	}
	for _, p := range profiles {
		entries[worker.ProfileName(p.id)] = p.offer()
	}
	for _, need := range l.needs.All {
		entries[worker.LinesKey(string(need))] = "yes"
	}

	files := []File{{Name: worker.BackendMap, Data: mapText(entries)}, {Name: worker.SpareMap}, {Name: worker.CheckMap}}
	for _, name := range rules.Maps {
		files = append(files, File{Name: name, Data: mapText(l.Rules[name]), Secret: name == rules.UserMap})
	}
	if l.Lua {
		files = append(files, File{Name: worker.ParkMap})
	}
	if l.hasScript() {
		files = append(files, l.scriptFile())
	}
	return files
}
