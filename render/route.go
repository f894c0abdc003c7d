package render

import (
	"errors"
	"fmt"
	"strings"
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
			return fmt.Errorf("host %q must be a name alone, with no scheme or port", m.Host)
		}
		if err := checkWord("host", name, "-_."); err != nil {
			return err
		}
		if len(m.Host) > 253 {
			return errors.New("host is longer than the limit of 253 bytes")
		}
		if strings.Contains("."+name+".", "..") {
			return fmt.Errorf("host %q has an empty label", m.Host)
		}
	}
	if strings.Contains(m.Path, "?") {
		return fmt.Errorf("path %q contains '?': routes do not look at the query", m.Path)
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
		return fmt.Errorf("route key %q is not one that Match.Key makes", key)
	}
	return checkName("backend name", value)
}

// routeHTTP finds a request's route in at most three look-ups, however many routes there are.
func (s *section) routeHTTP(mapPath string) {
	const unrouted = "unless { var(txn.lbctl_route) -m found }"
	lookup := ",map_beg(" + mapPath + ")"
	s.setVar("lbctl_path", "path,concat(/?)", "")
	// The host ends at a slash too, or a client could pick its route with "Host: example.com/public".
	s.setVar("lbctl_host", "req.fhdr(host),field(1,:/),rtrim(.),lower", "")
	s.setVar("lbctl_route", "var(txn.lbctl_host),concat(,txn.lbctl_path)"+lookup, "")
	s.setVar("lbctl_route", `var(txn.lbctl_host),regsub("^[^.]+",*),concat(,txn.lbctl_path)`+lookup, unrouted)
	s.setVar("lbctl_route", "var(txn.lbctl_path)"+lookup, unrouted)
}
