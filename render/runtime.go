package render

import (
	"fmt"
	"path"
	"slices"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

type runtime = worker.Runtime[Pool]

// A layout is a config's [runtime] with what follows from it.
type layout struct {
	runtime
	global    Global
	frontends []Frontend
	// required is what the rules require of the whole config. That comes and goes, so the stamp leaves out the lines for it.
	required rules.Requirements
	// blocks has the lines that have been written for a shape, since many backends have the same.
	blocks map[string][]string
}

func newLayout(c Config) *layout {
	l := &layout{runtime: c.Runtime, global: c.Global, frontends: c.Frontends, blocks: map[string][]string{}}
	l.Shapes = map[string][]string{} // only those of the sections that are there
	keep := func(section string) {
		if shape := c.Runtime.Shapes[section]; len(shape) > 0 {
			l.Shapes[section] = shape
		}
	}
	for _, f := range c.Frontends {
		keep(rules.ListenerSection(f.Name))
	}
	for _, b := range c.Backends {
		keep(b.Name)
	}
	l.required = rules.AllRequirements(l.Shapes, l.Rules)
	return l
}

// bare returns the layout with no rules.
func (l *layout) bare() *layout {
	bare := &layout{runtime: l.runtime, global: l.global, frontends: l.frontends}
	bare.Shapes = nil
	return bare
}

func (l *layout) hasSpares() bool { return l.Profiles && l.Spares }

func (l *layout) path(name string) string { return path.Join(l.global.Dir, name) }

// ruleSection returns what package rules must know of a section.
func (l *layout) ruleSection(mode Mode, shape rules.Shape, snippet string) rules.Section {
	port := rules.PortSuffix(l.global.HTTPSPort)
	return rules.Section{Dir: l.global.Dir, TCP: mode == TCP, Shape: shape, Last: snippet == "", HTTPSPort: port}
}

// ruleLines returns the lines for the rules of a backend.
func (l *layout) ruleLines(p Pool, shape rules.Shape) []string {
	if len(shape) == 0 {
		return nil
	}
	s := l.ruleSection(p.Mode, shape, p.Snippet)
	s.HasPages = len(p.ErrorPages) > 0
	key := fmt.Sprint(s)
	if l.blocks[key] == nil {
		l.blocks[key] = s.Rules()
	}
	return l.blocks[key]
}

// capabilities writes a second global section, after the user's lines, which may tune Lua.
func (s *section) capabilities(l *layout) {
	s.open("global", "")
	s.comment("lbctl reads here what this HAProxy can do.")
	s.offerPoolName()
	s.lines(".if version_atleast(3.4)", "set-var "+worker.AddsVariable+" bool(1)", ".endif")
	s.line("setenv " + rules.ScriptLoaded + " 0") // a master keeps its environment through a reload
	if l.hasScript() {
		s.loadScript(l)
	}
}

// loadMaps writes conditions that nothing uses. HAProxy loads a map only if some line names it.
func (s *section) loadMaps(l *layout) {
	s.comment("These maps are loaded before any rule needs them.")
	for some := range slices.Chunk(slices.Concat(worker.InventoryMaps, rules.Maps), 3) {
		expression := "str(-)"
		for _, name := range some {
			expression += "," + rules.Converter(name) + "(" + l.path(name) + ")"
		}
		s.line("acl lbctl_maps " + quote(expression) + " -m found")
	}
}

// files returns the maps and the script, ordered so that each refers only to those after it.
func (l *layout) files(backends []*rendered, profiles []profile) []File {
	entries := map[string]string{}
	for _, b := range backends {
		entries[b.Name] = b.fingerprint
	}
	for _, p := range profiles {
		entries[worker.ProfileName(p.id)] = p.offer()
	}
	for _, requirement := range l.required.All {
		entries[worker.LinesKey(string(requirement))] = "yes"
	}
	for section, shape := range l.Shapes {
		for _, name := range shape {
			entries[worker.ShapeKey(section, name)] = "yes"
		}
	}
	files := []File{{Name: worker.BackendMap, Data: mapText(entries)}, {Name: worker.SpareMap}, {Name: worker.CheckMap}}
	for _, name := range slices.Backward(rules.Maps) {
		files = append(files, File{Name: name, Data: mapText(l.Rules[name]), Secret: name == rules.UserMap})
	}
	files = append(files, File{Name: worker.BucketMap, Data: worker.Buckets()})
	if l.Lua {
		files = append(files, File{Name: worker.ParkMap})
	}
	if l.hasScript() {
		files = append(files, File{Name: worker.FailureMap}, l.scriptFile())
	}
	return files
}
