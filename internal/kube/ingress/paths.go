package ingress

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/lb"
)

// This file says which requests a path takes. In ingress-nginx the longest path wins, be it a pattern or
// not. In lbctl a pattern wins over every prefix, so a longer prefix beside a pattern becomes one too.

type path struct {
	networkingv1.HTTPIngressPath
	entry *entry
	site  *site
	// isAlias is whether it is a copy, for another name of its host.
	isAlias bool
	// These are worked out once, when all paths are known.
	kind       pathKind
	knownFront string
}

type pathKind int

const (
	unknownKind pathKind = iota
	literal
	// glob ends in "/*", as on the balancers of clouds.
	glob
	// pattern must match the front of a request's path, in any letter case.
	pattern
)

var (
	special = regexp.MustCompile(`[*+?()[\]{}|^$\\]`)
	// surelyPattern leaves out such paths as /$metadata and /items(1).
	surelyPattern = regexp.MustCompile(`[*[|^\\]|\.[+?]|\$$|\(\?|\)[?+]`)
)

func (p *path) String() string { return p.site.host + cmp.Or(p.Path, "/") }

func (p *path) is(kind networkingv1.PathType) bool { return ptr.Deref(p.PathType, "") == kind }

func (p *path) isRoot() bool {
	return strings.Trim(p.Path, "/") == "" && !p.is(networkingv1.PathTypeExact)
}

// isChallenge holds for the path of cert-manager's solver, which nothing else that is said of its host may stop.
func (p *path) isChallenge() bool {
	token, found := strings.CutPrefix(p.Path, "/.well-known/acme-challenge/")
	return found && token != "" && !special.MatchString(token)
}

func (p *path) isSolvers() bool {
	return p.isChallenge() && p.Backend.Service != nil && strings.HasPrefix(p.Backend.Service.Name, "cm-acme-http-solver-")
}

// amongPatterns reports whether its namespace has asked, in ingress-nginx's words, that the host's paths be patterns.
func (p *path) amongPatterns() bool {
	return slices.ContainsFunc(p.site.paths, func(other *path) bool {
		return other.entry.nginx.Patterns && other.entry.Namespace == p.entry.Namespace
	})
}

func (p *path) classify() pathKind {
	if p.kind != unknownKind {
		return p.kind
	}
	front, isGlob := strings.CutSuffix(p.Path, "/*")
	mayBeEither := p.is(networkingv1.PathTypeImplementationSpecific) || p.entry.restricts()
	p.kind = literal
	switch {
	case p.isChallenge() || p.isRoot():
	case isGlob && mayBeEither && !special.MatchString(front) && (front == "" || !p.amongPatterns()):
		p.kind = glob
	case p.amongPatterns() && (special.MatchString(p.Path) || p.entry.restricts()): // a restriction must cover all that it did
		p.kind = pattern
	case p.amongPatterns() && p.entry.asNginx && p.restrictedAround() == nil:
		p.kind = pattern
	case mayBeEither && surelyPattern.MatchString(p.Path):
		p.kind = pattern
	}
	return p.kind
}

// restrictedAround returns a shorter path whose restrictions it lacks, and would keep if it were a pattern, or nil.
func (p *path) restrictedAround() *path {
	for _, other := range p.site.paths {
		isAround := len(other.Path) < len(p.Path) && strings.HasPrefix(strings.ToLower(p.Path), strings.ToLower(other.Path))
		if isAround && other.entry.restrictsOtherwiseThan(p.entry) && !other.is(networkingv1.PathTypeExact) {
			return other
		}
	}
	return nil
}

// restrictsOtherwiseThan leaves out a limit on bodies, which no route keeps of another.
func (e *entry) restrictsOtherwiseThan(other *entry) bool {
	ours, _ := e.rules()
	theirs, _ := other.rules()
	ours.MaxBody, theirs.MaxBody = 0, 0
	differs := ours.Restricts() && !reflect.DeepEqual(ours.Restrictions(), theirs.Restrictions())
	return e != other && e.nginx.Canary == nil && (e.closed || differs)
}

// front returns, in lower case, the text that all its requests begin with.
func (p *path) front() string {
	if p.knownFront != "" {
		return p.knownFront
	}
	text := p.Path
	if found := special.FindStringIndex(text); found != nil && p.classify() != literal {
		text = text[:found[0]]
		if strings.ContainsRune("*?{", rune(p.Path[found[0]])) && text != "" { // its last character may be absent
			text = text[:len(text)-1]
		}
		text, _, _ = strings.Cut(text, ".")
	}
	p.knownFront = strings.ToLower(text)
	return p.knownFront
}

func (p *path) mayOverlap(other *path) bool {
	return strings.HasPrefix(p.front(), other.front()) || strings.HasPrefix(other.front(), p.front())
}

// outranksPattern reports whether it must become a pattern, to win over a shorter one.
func (p *path) outranksPattern() bool {
	return slices.ContainsFunc(p.site.paths, func(other *path) bool {
		return other.classify() == pattern && len(other.Path) < len(p.Path) && p.mayOverlap(other)
	})
}

// match returns a route with its host and path.
func (d *draft) match(p *path) lb.Route {
	r := lb.Route{Host: p.site.host, Path: p.Path}
	kind := p.classify()
	switch {
	case kind == pattern:
		r.Path, r.Match = "(?i:"+p.Path+").*", lb.Regex
	case p.is(networkingv1.PathTypeExact) && kind == literal, p.isChallenge() && p.outranksPattern():
		r.Match = lb.Exact
	case kind == glob:
		r.Path = route.BeforeStar(p.Path)
	}
	if r.Match == "" && !p.isRoot() && p.outranksPattern() {
		r.Path, r.Match = regexp.QuoteMeta(strings.TrimRight(r.Path, "/"))+"(?:/.*)?", lb.Regex
	}
	d.explain(p, r)
	return r
}

// explain tells an Ingress where a path is not read as its author may think.
func (d *draft) explain(p *path, r lb.Route) {
	switch kind := p.classify(); {
	case kind == glob:
		d.warn(p.entry, p.String(), "it is read as the prefix "+route.BeforeStar(p.Path))
	case kind == pattern && !p.amongPatterns():
		d.warn(p.entry, p.String(), "it is read as a pattern: say so with nginx.ingress.kubernetes.io/use-regex")
	case kind == literal && surelyPattern.MatchString(p.Path):
		d.warn(p.entry, p.String(), "it is read as text: for a pattern, set nginx.ingress.kubernetes.io/use-regex")
	case kind == literal && p.entry.asNginx && p.amongPatterns() && !p.isChallenge() && p.restrictedAround() != nil:
		d.differs(p.entry, p.String(), "it takes whole segments in this letter case, so as to be open within a restricted path")
	}
	for _, other := range p.site.paths {
		overtakes := r.Match == lb.Regex && other.entry != p.entry && p.mayOverlap(other) && !other.is(networkingv1.PathTypeExact)
		if overtakes && len(other.Path) < len(p.Path) && other.entry.restrictsOtherwiseThan(p.entry) {
			d.warn(p.entry, p.String(), "the restrictions of "+other.String()+" apply to it too, since it is a pattern")
		}
	}
}

// widened returns a route for all that a path which cannot be read may be meant for.
func (p *path) widened() lb.Route {
	front, _, _ := strings.Cut(p.front(), "?")
	front = unusual.ReplaceAllString(front, "")
	return lb.Route{Host: p.site.host, Path: "(?i)" + regexp.QuoteMeta(front) + ".*", Match: lb.Regex}
}

var unusual = regexp.MustCompile(`[^-\w/~].*`)
