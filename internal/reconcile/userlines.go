package reconcile

import (
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// This file says what the user's own lines of config rule out, since lbctl cannot tell what they do with a backend.

// profileObstacle returns what keeps backends from coming and going at run time, or "".
func (m model) profileObstacle() string {
	switch g := m.global; {
	case g.Base != nil:
		return "your own config may refer to it"
	case g.Defaults != "": // HAProxy would ignore some of it in a backend that is added
		return "there is a defaults snippet"
	case opensSections(g.Snippet):
		return "the global snippet has sections of its own"
	default:
		return ""
	}
}

// opensSections goes by the rule that a backend's snippet may not.
func opensSections(snippet string) bool {
	return render.Pool{Mode: render.TCP, Snippet: snippet}.Validate() != nil
}

// spareObstacle returns what may need a backend to have its service's name, or "".
func (m model) spareObstacle() string {
	if strings.Contains(m.global.Snippet, "lua-load") {
		return "a Lua script may need its name"
	}
	if i := slices.IndexFunc(m.frontends, func(f render.Frontend) bool { return f.Snippet != "" }); i >= 0 {
		return "listener " + m.frontends[i].Name + " may need its name"
	}
	return ""
}

// allowsLua reports whether the config may load our script. Beside the user's own, its settings could change theirs.
func (m model) allowsLua() bool { return m.global.Base == nil }

// snippetWords returns each word in the snippets of some models that could be a service's name.
func snippetWords(models ...model) set.Set[string] {
	words := set.Set[string]{}
	add := func(snippet string) {
		for word := range strings.FieldsFuncSeq(snippet, endsName) {
			words.Add(word)
		}
	}
	for _, m := range models {
		add(m.global.Snippet)
		for _, f := range m.frontends {
			add(f.Snippet)
		}
		for _, b := range m.backends {
			add(b.Pool.Snippet)
		}
	}
	return words
}

func endsName(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.", r)
}
