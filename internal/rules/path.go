package rules

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
)

// newPath is the change to the path that a rewrite, a strip_prefix or a redirect makes.
var newPath = kind{
	flag:    "new_path",
	about:   "strip_prefix, rewrite and redirect: the path changes.",
	compile: (*draft).newPath,
	lines: func(w *writer) {
		w.findNewPath(w.Shape.Under("new_path"), "")
		w.request("set-path %%[var(txn.lbctl_new)] if %s", w.has("new_path:"))
	},
	apply: func(p *Passage) {
		changed, query, _ := strings.Cut(p.set.newTarget(p.Path), "?")
		if changed != p.Path && p.set.redirect() == nil {
			p.tell("the service gets it with the path %s", changed)
		}
		query = strings.TrimSuffix(query, "?")
		switch flag := p.set.queryFlag(); {
		case flag == addsQuery && p.Query != "":
			p.Query = query + "&" + p.Query
		case flag != "":
			p.Query = query
		}
		p.Path = changed
	},
}

// newQuery follows a new path that has a query, which set-path has left in front of the request's own.
var newQuery = kind{
	flag:  "new_query",
	about: "The new path has a query. The request's own follows that, or is dropped.",
	compile: func(d *draft, s Set) {
		if flag := s.queryFlag(); flag != "" {
			d.flag(flag)
		}
	},
	lines: func(w *writer) {
		if w.Shape.Has(addsQuery) {
			w.request(`replace-pathq '^([^?]*[?][^?]*)[?](.+)$' '\1&\2' if %s`, w.has(addsQuery))
		}
		if w.Shape.Has(dropsQuery) {
			w.request(`replace-pathq '^([^?]*([?][^?]+)?)[?]([?].*)?$' '\1' if %s`, w.has(dropsQuery))
		}
	},
	apply: func(*Passage) {}, // newPath has done that
}

const (
	addsQuery  = "new_query:add"
	dropsQuery = "new_query:alone"
)

// queryFlag is empty if the request keeps just its own query.
func (s Set) queryFlag() string {
	switch whole := s.pathChange().Whole; {
	case strings.HasSuffix(whole, "?"):
		return dropsQuery
	case strings.Contains(whole, "?"):
		return addsQuery
	default:
		return ""
	}
}

// PathChange is a change to a request's path. The zero value is none.
type PathChange struct {
	// Whole replaces it all. After a route with a pattern, $1 to $9 stand for that pattern's groups.
	Whole string
	// Prefix replaces the route's path at its front.
	Prefix string
}

// ChangeOf returns the change with its paths spelt as routes are.
func ChangeOf(whole, prefix string) PathChange {
	return PathChange{Whole: address.Path(whole), Prefix: address.Path(prefix)}
}

// RoutePath is the path of the route that took a request: a prefix, or a [Pattern].
type RoutePath struct{ Prefix, Pattern string }

func (r RoutePath) trimmed() string { return strings.TrimRight(r.Prefix, "/") }

// Group matches a reference to one of a pattern's groups.
var Group = regexp.MustCompile(`\$([1-9])`)

// rewriting returns the latest layer that changes the path on a request's way to the service.
func (s Set) rewriting() Layer {
	return s.last(func(l *Layer) bool { return l.StripPrefix || l.Rewrite.Path+l.Rewrite.Prefix != "" })
}

func (s Set) pathChange() PathChange {
	if r := s.redirect(); r != nil {
		return ChangeOf(r.Path, r.Prefix)
	}
	layer := s.rewriting()
	if layer.StripPrefix {
		return PathChange{Prefix: "/"}
	}
	return ChangeOf(layer.Rewrite.Path, layer.Rewrite.Prefix)
}

// Rewrites reports whether the service gets another path than the client sent.
func (s Set) Rewrites() bool { return s.pathFlag() != "" && !s.answering().Answers() }

// CanClimb reports whether a client could get dots into the new path that lead out of what the rewrite begins it with.
func (s Set) CanClimb() bool {
	return s.pathFlag() == byPattern || strings.Trim(s.pathChange().Prefix, "/") != ""
}

// strippedPrefix returns what strip_prefix takes off the path, or "".
func (s Set) strippedPrefix() string {
	if s.rewriting().StripPrefix && s.Rewrites() {
		return s.Route.trimmed()
	}
	return ""
}

// The flags for the ways to make a new path.
const (
	byPattern = "new_path:pattern"
	byWhole   = "new_path:whole"
	byPrefix  = "new_path:prefix"
)

// pathFlag is empty if the path stays.
func (s Set) pathFlag() string {
	switch change := s.pathChange(); {
	case s.Route.Pattern != "" && Group.MatchString(change.Whole):
		return byPattern
	case change.Whole != "":
		return byWhole
	case change.Prefix != "" && strings.TrimRight(change.Prefix, "/") != s.Route.trimmed():
		return byPrefix
	default:
		return ""
	}
}

func (d *draft) newPath(s Set) {
	change := s.pathChange()
	flag := s.pathFlag()
	switch flag {
	case "":
		return
	case byPattern:
		id := Digest(s.Route.Pattern + " " + change.Whole)
		pattern := Entry{Map: RewriteMap, Key: "^" + id + `\n(?:` + s.Route.Pattern + ")$"}
		d.refer("new_path", single(id, pattern, Group.ReplaceAllString(change.Whole, `\$1`)))
	case byWhole:
		d.put("new_path", change.Whole)
	case byPrefix: // no path has a "#"
		d.put("new_path", strings.TrimRight(change.Prefix, "/")+"#"+s.Route.trimmed()+"#")
	}
	d.flag(flag)
}

// routedPath is an expression for the path in the spelling by which it was routed.
const routedPath = `var(txn.lbctl_path),regsub("/[?]$",)`

// findNewPath leaves the new path in txn.lbctl_new, for the routes that have one of some flags and fit a further condition.
func (w *writer) findNewPath(flags []string, further string) {
	for _, flag := range flags {
		has := strings.TrimSpace(w.has(flag) + " " + further)
		w.load("new", w.value("new_path"), has)
		switch flag {
		case byPrefix:
			// "NEW#OLD#PATH" loses as many segments of PATH as OLD has, so the rest keeps the client's spelling.
			w.request("set-var-fmt(txn.lbctl_new) %%[var(txn.lbctl_new)]%%[path] if %s", has)
			w.request(`set-var(txn.lbctl_new) 'var(txn.lbctl_new),regsub("#(#|/[^/#]*(?1)/[^/]*)",),regsub(^$,/)' if %s`, has)
		case byPattern:
			w.request(`set-var-fmt(txn.lbctl_new) "%%[var(txn.lbctl_new)]\n"'%%[%s]' if %s`, routedPath, has)
			w.load("new", "var(txn.lbctl_new),map_regm("+w.path(RewriteMap)+")", has)
		}
	}
}

// NewPath returns what the rules make of a path, as it was sent.
func (s Set) NewPath(path string) string {
	path, _, _ = strings.Cut(s.newTarget(path), "?")
	return path
}

// newTarget is NewPath with any query that the rules give.
func (s Set) newTarget(path string) string {
	switch change := s.pathChange(); s.pathFlag() {
	case byPattern:
		groups := regexp.MustCompile("^(?:" + s.Route.Pattern + ")$").FindStringSubmatch(address.Path(path))
		return Group.ReplaceAllStringFunc(change.Whole, func(group string) string { return groups[group[1]-'0'] })
	case byWhole:
		return change.Whole
	case byPrefix:
		segments := strings.Split(path, "/")
		rest := segments[min(1+strings.Count(s.Route.trimmed(), "/"), len(segments)):]
		return cmp.Or(strings.Join(append([]string{strings.TrimRight(change.Prefix, "/")}, rest...), "/"), "/")
	default:
		return path
	}
}
