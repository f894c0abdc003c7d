package render

import (
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// scriptFile is named for its text. A config is then checked and loaded with its own
// script, and never with the one that an earlier config, or an earlier lbctl, left there.
func (l *layout) scriptFile() File {
	text := l.script()
	return File{Name: worker.ScriptFolder + "/" + worker.Digest(text) + ".lua", Data: []byte(text)}
}

func (l *layout) hasScript() bool { return l.Lua || l.required.Script }

func (l *layout) script() string {
	text := "-- Written by lbctl. Edits are overwritten.\n"
	if l.Lua {
		text += worker.ParkLua(l.global.Dir)
	}
	text += worker.TimingLua(l.global.Dir)
	var sockets rules.Sockets
	_, sockets.Verifier = l.global.privatePaths(verifierName)
	_, sockets.Waiting = l.global.privatePaths(waitingName)
	return text + rules.Script(l.global.Dir, sockets, l.room())
}

// loadScript gives each thread its own copy, so that one that hashes a password holds up no other.
// A request has only one Lua context, though, so ours is shared where the user's may be.
func (s *section) loadScript(l *layout) {
	g := l.global
	load := "lua-load-per-thread"
	if g.Base != nil || len(g.userSettings("lua-load")) > 0 {
		load = "lua-load"
	}
	s.line(".if feature(LUA)")
	lines := g.base().Settings + g.Snippet
	isKnown := g.Base == nil || strings.Contains(lines, "zero-warning") // a base config that could not be read has no lines
	theirs := !isKnown || strings.Contains(lines, "lua-load") || strings.Contains(lines, "tune.lua.bool")
	if !theirs { // HAProxy warns without it, but it would change the user's scripts
		s.lines(".if version_atleast(3.1)", "tune.lua.bool-sample-conversion normal", ".endif")
	}
	s.lines(load+" "+quote(l.path(l.scriptFile().Name)), "set-var "+worker.LuaVariable+" bool(1)")
	s.lines("setenv "+rules.ScriptLoaded+" 1", ".endif")
}
