package render

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	word := key
	if rules.IsPattern(key) {
		word = strings.NewReplacer("/ ^", "/^", "#", "").Replace(key)
	}
	if word == "" || strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' || r == 0x7f || r == '#' }) {
		return fmt.Errorf("route key %.300q is not one that Match.Key makes", rules.Redact(key))
	}
	return checkWord("route target", value, `-_./?:+|@*\`)
}

// routeFiles returns a frontend's map, and the lists of patterns that its shape has it load.
func (f Frontend) routeFiles(shape rules.Shape) []File {
	routes, lists := f.Routes, map[string]map[string]string{}
	for key, value := range f.Routes {
		if !rules.IsPattern(key) {
			continue
		}
		if len(lists) == 0 {
			routes = maps.Clone(routes)
		}
		list, pattern := rules.ParsePatternKey(key)
		if lists[list] == nil {
			lists[list] = map[string]string{}
		}
		lists[list][pattern] = value
		delete(routes, key)
	}
	files := []File{{Name: worker.MapFile(f.Name), Data: mapText(routes)}}
	for _, list := range rules.PatternLists(shape) {
		files = append(files, File{Name: worker.PatternFile(f.Name, list), Data: mapText(lists[list])})
	}
	return files
}

// mostRoutesNamed is how many of a service's routes the comment in its backend names.
const mostRoutesNamed = 12

// routeComments returns, by service, a line for each route that leads there, with the rules that it has.
func routeComments(frontends []Frontend) map[string][]string {
	comments := map[string][]string{}
	for _, f := range frontends {
		for key, value := range f.Routes {
			if _, isGuard := rules.SiteOf(key); isGuard {
				continue
			}
			for _, share := range rules.SharesOf(value) {
				service, _, flags := rules.ParseShare(share)
				comments[service] = append(comments[service], "# "+describeKey(key)+" on "+f.Name+describeFlags(flags))
			}
		}
	}
	for service, lines := range comments {
		slices.Sort(lines)
		lines = slices.Compact(lines)
		if more := len(lines) - mostRoutesNamed; more > 0 {
			lines = append(lines[:mostRoutesNamed], fmt.Sprintf("# and %d more: see lbctl routes", more))
		}
		comments[service] = lines
	}
	return comments
}

func describeKey(key string) string {
	host, _ := rules.SiteOf(key)
	switch path := key[len(host):]; {
	case rules.IsPattern(key):
		return cmp.Or(host, "any host") + ", by a pattern or conditions,"
	case strings.HasSuffix(path, "/?"):
		return "Just " + cmp.Or(host, "*") + strings.TrimSuffix(path, "/?")
	default:
		return cmp.Or(host, "*") + cmp.Or(strings.TrimSuffix(path, "/"), "/")
	}
}

func describeFlags(flags []string) string {
	var words []string
	for _, flag := range flags {
		if rules.IsRule(flag) {
			words = append(words, rules.DescribeFlag(flag))
		}
	}
	if len(words) == 0 {
		return ""
	}
	return ": " + strings.Join(words, ", ")
}
