package render

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// Match is the set of requests that a route takes. The zero Match takes all.
//
// The most specific route wins: an exact host, then a wildcard, then any host;
// and among those of one host an exact path, then the longest prefix.
type Match struct {
	// Host is a name, or "*." and a name for any one label in front of it.
	// Letter case and a trailing dot do not matter. Empty matches any host.
	Host string
	// Path matches on whole segments: /api takes /api and /api/x, not /apix.
	Path string
	// Exact makes Path match nothing below it.
	Exact bool
}

// Validate reports why the match cannot be used.
func (m Match) Validate() error {
	if m.Host != "" {
		name := strings.TrimSuffix(strings.TrimPrefix(m.Host, "*."), ".")
		if strings.Contains(name, ":") {
			return fmt.Errorf("host %.300q must be a name alone, with no scheme or port", m.Host)
		}
		if err := checkWord("host", name, "-_."); err != nil {
			return err
		}
		if len(m.Host) > 253 {
			return errors.New("host is longer than the limit of 253 bytes")
		}
		if strings.Contains("."+name+".", "..") {
			return fmt.Errorf("host %.300q has an empty label", m.Host)
		}
	}
	if strings.Contains(m.Path, "?") {
		return fmt.Errorf("path %.300q contains '?': routes do not look at the query", m.Path)
	}
	if m.Path == "" && !m.Exact {
		return nil
	}
	return checkPath("path", m.Path)
}

// Key returns the match as a key of [Frontend.Routes].
//
// A request is looked up as its host, its path and "/?", and the longest key
// that begins it wins. A prefix's key ends in "/", so it takes whole segments
// only. An exact key ends in "/?", and no path has a "?" to go on from there.
func (m Match) Key() string {
	host := strings.ToLower(strings.TrimSuffix(m.Host, "."))
	if m.Exact {
		return host + m.Path + "/?"
	}
	return host + strings.TrimRight(m.Path, "/") + "/"
}

// checkEntry refuses what a map file would read as anything but one key and one value.
func checkEntry(key, value string) error {
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' || r == '#' }) {
		return fmt.Errorf("route key %.300q is not one that Match.Key makes", key)
	}
	return checkWord("route target", value, "-_./?:")
}

// findRoute takes at most three look-ups, however many plain routes there are. The layout may be nil.
func (s *section) findRoute(f Frontend, mapPath string, l *layout) {
	if f.Mode == TCP && !f.SNI && f.TLS == nil {
		s.setVar(TCP, "lbctl_route", "str(/),map_beg("+mapPath+")", "")
		return
	}
	s.findName(f)
	s.findPath(f, l != nil)
	s.lookUp(f, mapPath, l, false)
}

// findRouteAgain comes after the headers have been changed, for a route that conditions picked by the ones that the client sent.
func (s *section) findRouteAgain(f Frontend, mapPath string, l *layout) {
	s.line("http-request unset-var(txn.lbctl_route) if " + rules.WasChosen)
	s.lookUp(f, mapPath, l, true)
}

// lookUp tries the exact host, its wildcard, and then any host. If it is again, it leaves a route that has been found.
func (s *section) lookUp(f Frontend, mapPath string, l *layout, again bool) {
	lookup := ",map_beg(" + mapPath + ")"
	unrouted := "unless { var(txn.lbctl_route) -m found }"
	if l != nil {
		unrouted = fmt.Sprintf("unless { var(txn.lbctl_route) -m len gt %d }", len(rules.NoRoute))
	}
	for _, tier := range []struct{ key, condition string }{
		{"var(txn.lbctl_name),concat(,txn.lbctl_path)", ""},
		{`var(txn.lbctl_name),regsub("^[^.]+",*),concat(,txn.lbctl_path)`, unrouted},
		{"var(txn.lbctl_path)", unrouted},
	} {
		if again {
			tier.condition = unrouted
		}
		s.setVar(f.Mode, "lbctl_route", tier.key+lookup, tier.condition)
		if l != nil {
			s.lines(rules.ChoiceLines(l.global.Dir, f.Mode == TCP)...)
		}
	}
}

// findName gives the host one spelling. It ends at a slash too, or a client could pick its route with "Host: x.test/public".
func (s *section) findName(f Frontend) {
	const tidy = ",field(1,:/),rtrim(.),lower"
	switch {
	case f.Mode == HTTP:
		s.setVar(HTTP, "lbctl_name", "req.fhdr(host)"+tidy, "")
		s.setVar(HTTP, "lbctl_name", "req.fhdr(host),word(1,[]),lower", "if { var(txn.lbctl_name) -m beg [ }")
	case f.SNI:
		s.setVar(TCP, "lbctl_name", "req.ssl_sni"+tidy, "")
	default:
		s.setVar(TCP, "lbctl_name", "ssl_fc_sni"+tidy, "")
	}
}

// findPath can also give the path one spelling, with no escape that is not needed, and the others in upper case.
func (s *section) findPath(f Frontend, respell bool) {
	if f.Mode == TCP {
		s.setVar(TCP, "lbctl_path", "str(/)", "")
		return
	}
	s.setVar(HTTP, "lbctl_path", "path,concat(/?)", "")
	if !respell {
		return
	}
	expression := `path,regsub("%(?!2[146-9b-e]|3[0-9ad]|40|[46][1-9a-f]|[57][0-9a]|5f|7e)",%25,gi),url_dec`
	for _, digit := range "abcdef" {
		expression += fmt.Sprintf(`,regsub(%%%c,%%%c,g),regsub("(%%.)%[1]c","\\1%[2]c",g)`, digit, unicode.ToUpper(digit))
	}
	s.setVar(HTTP, "lbctl_path", expression+",concat(/?)", "if { var(txn.lbctl_path) -m sub % }")
}

// followRoute picks the backend. A route that is not split stops at the first rule. The layout may be nil.
// With one, the share of a service that cannot serve goes to the next that can.
func (s *section) followRoute(l *layout) {
	field := func(n int) string { return fmt.Sprintf("var(txn.lbctl_route),field(%d,/)", n) }
	backend := func(share int) string { return field(2*share+1) + l.toBackend() }
	use := func(share int, test string) {
		tests := []string{test}
		if l != nil {
			tests = rules.CanServe(l.global.Dir, field(2*share+1), backend(share))
			for i := range tests {
				tests[i] = strings.TrimSpace(test + " " + tests[i])
			}
		}
		s.useBackend("%["+backend(share)+"]", "if "+strings.Join(tests, " || "))
	}

	unsplit := fmt.Sprintf("unless { %s -m found } { rand(%d),set-var(txn.lbctl_roll) -m found }", field(4), rules.DieSides)
	s.useBackend("%["+backend(0)+"]", unsplit)
	for share := 1; share < rules.MaxShares; share++ {
		use(share, fmt.Sprintf("{ %s,sub(txn.lbctl_roll) -m int gt 0 }", field(2*share+2)))
	}
	for share := 0; share < rules.MaxShares && l != nil; share++ {
		use(share, "")
	}
	s.useBackend("%["+backend(0)+"]", "")
}

// toBackend returns the converters that note a service's name, and give the name of its backend.
func (l *layout) toBackend() string {
	const note = ",set-var(txn.lbctl_service)"
	switch {
	case l == nil:
		return ""
	case l.hasSpares(): // the first word of "SPARE/SERVICE", or of "//SERVICE"
		return note + ",map(" + l.path(worker.SpareMap) + ",/),concat(/,txn.lbctl_service),word(1,/)"
	default:
		return note
	}
}
