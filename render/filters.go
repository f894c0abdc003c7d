package render

import "github.com/lbctl/lbctl/internal/rules"

// compressible leaves out event streams, which must not be held back.
const compressible = "text/html text/plain text/css text/csv text/javascript text/markdown text/xml " +
	"application/javascript application/json application/ld+json application/manifest+json application/wasm " +
	"application/xml application/xhtml+xml application/rss+xml application/atom+xml image/svg+xml font/otf font/ttf"

// hasFilters reports whether a backend has lines that HAProxy would refuse or ignore in a profile.
func (p Pool) hasFilters() bool { return p.Compress || p.CountBodies }

func (s *section) filters(p Pool) {
	if p.CountBodies {
		s.lines(".if feature(LUA)", rules.BodyFilter, ".endif")
	}
	if p.CountBodies && len(p.Rules) == 0 { // it has no pages of its own, and this is the one that its filter causes
		s.line(`http-error status 400 content-type text/plain string "The request's body is malformed or too large.\n"`)
	}
	if p.Compress { // beside another filter, it must be named
		s.lines(".if version_atleast(3.4)", "filter comp-res", ".else", "filter compression", ".endif")
		s.lines("compression algo gzip", "compression type "+compressible)
	}
}
