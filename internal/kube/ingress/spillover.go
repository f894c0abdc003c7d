package ingress

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/lbctl/lbctl/lb"
)

// isLoose reports whether it also takes the paths that go on within its last segment, as /admin takes /admin.php in
// ingress-nginx. A restriction must cover all that it did, so that needs only an annotation of that dialect.
func (p *path) isLoose() bool {
	e := p.entry
	isPlain := p.is(networkingv1.PathTypeImplementationSpecific) && p.classify() == literal && !p.isChallenge()
	return isPlain && (e.asNginx || e.nginx.Present && e.restricts()) && !strings.HasSuffix(p.Path, "/") && !p.isRoot()
}

// spillover returns a copy of each of a path's routes for what else ingress-nginx gives that path.
func (d *draft) spillover(p *path, routes []lb.Route) (extra []lb.Route) {
	if !p.isLoose() {
		return nil
	}
	taken := []string{"/", endOfPath}
	for _, other := range p.site.paths { // a pattern would win over these, though they are longer
		rest, isLonger := strings.CutPrefix(strings.TrimSuffix(other.Path, "/"), p.Path)
		switch {
		case !isLonger || rest == "" || other.is(networkingv1.PathTypeExact) || other.classify() == pattern:
		case other.isLoose():
			taken = append(taken, rest)
		default:
			taken = append(taken, rest+"/", rest+endOfPath)
		}
	}
	match := lb.Route{Path: regexp.QuoteMeta(p.Path) + allBut(taken), Match: lb.Regex}
	if validate(match) != nil { // too many begin with it
		match.Path = regexp.QuoteMeta(p.Path) + allBut(initials(taken))
		d.warn(p.entry, p.String(), "it leaves to wider paths those that go on as one of its host's other paths does")
	}
	if around := p.restrictedAround(); around != nil {
		d.differs(p.entry, p.String(), "the restrictions of "+around.String()+" apply to "+p.Path+"x, but not to "+p.Path+"/x")
	}
	for _, r := range routes {
		r.Path, r.Match = match.Path, match.Match
		extra = append(extra, r)
	}
	return extra
}

// endOfPath, at the end of a beginning, makes that a whole text.
const endOfPath = "\x00"

func initial(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return text[:size]
}

func initials(texts []string) (list []string) {
	for _, text := range texts {
		list = append(list, initial(text))
	}
	return list
}

// allBut returns a pattern for every text that has none of some beginnings, or "" if there is no such text.
func allBut(beginnings []string) string {
	rests := map[string][]string{}
	for _, text := range beginnings {
		if text == "" {
			return ""
		}
		rests[initial(text)] = append(rests[initial(text)], text[len(initial(text)):])
	}
	mayEnd := rests[endOfPath] == nil
	delete(rests, endOfPath)

	var excluded string
	var ways []string
	for _, first := range slices.Sorted(maps.Keys(rests)) {
		excluded += strings.ReplaceAll(regexp.QuoteMeta(first), "-", `\-`)
		if rest := allBut(rests[first]); rest != "" {
			ways = append(ways, regexp.QuoteMeta(first)+rest)
		}
	}
	ways = append(ways, "[^"+cmp.Or(excluded, "?")+"].*")
	switch all := strings.Join(ways, "|"); {
	case mayEnd:
		return "(?:" + all + ")?"
	case len(ways) > 1:
		return "(?:" + all + ")"
	default:
		return all
	}
}
