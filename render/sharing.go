package render

import (
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// fewBackends is how many may have the same lines for rules, each in its own section. More than that share one copy,
// which is less to read and to load, and stays in the processor's cache.
const fewBackends = 8

// backends writes the backends, after the sections of rules that they share.
func (s *section) backends(backends []*rendered, l *layout) {
	size := 0
	for _, b := range backends {
		size += len(b.settings) + len(b.servers) + 4*len(b.Name) + usualHeading
	}
	s.text.Grow(size)
	shared := s.sharedRules(backends, l)
	comments := routeComments(l.frontends)
	for _, b := range backends {
		parent, shares := shared[b.Name]
		if !shares {
			parent = defaultsOf(l.global, b.Pool)
		}
		s.header("backend " + b.Name + " from " + parent)
		s.lines(comments[b.Name]...)
		s.text.WriteString(b.settings)
		if !b.Pool.sharesHTTPLines(l.global) {
			s.firstLines(l, b.Pool)
		}
		if !shares {
			s.lines(l.ruleLines(b.Pool, l.Shapes[b.Name])...)
		}
		s.text.WriteString(b.servers)
	}
}

// sharedRules writes a defaults section for each shape that many backends have. It returns its name for each of those.
func (s *section) sharedRules(backends []*rendered, l *layout) map[string]string {
	byShape := map[string][]string{}
	for _, b := range backends {
		shape := rules.Shape(l.Shapes[b.Name])
		if len(shape) > 0 && !shape.Has(rules.FlagMaxBody) && b.Pool.sharesHTTPLines(l.global) {
			key := strings.Join(shape, " ")
			byShape[key] = append(byShape[key], b.Name)
		}
	}
	parents := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(byShape)) {
		names := byShape[key]
		if len(names) <= fewBackends {
			continue
		}
		parent := "lbctl::rules-" + worker.Digest(key)
		s.usualDefaults(l, parent)
		s.lines(l.ruleLines(Pool{Mode: HTTP}, l.Shapes[names[0]])...)
		for _, name := range names {
			parents[name] = parent
		}
	}
	return parents
}

// usualDefaults writes a section for the backends whose first lines are the usual ones.
func (s *section) usualDefaults(l *layout, name string) {
	s.defaults(l.global, name)
	s.mode(HTTP)
	s.firstLines(l, Pool{Mode: HTTP})
}

// usualHeading is about what a backend's first line and its comment take, beside names.
const usualHeading = 80
