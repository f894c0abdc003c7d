package nginx

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/spec"
)

// This file reads the parts of a server-snippet that are routes: locations that answer by themselves, and rewrites.

// readRoute reports whether a statement is one of those, and can be honoured.
func (r *reader) readRoute(st statement) bool {
	var route lb.Route
	var ok bool
	switch d := st.directive; {
	case d[0] == "location" && st.hasBlock:
		route, ok = r.location(d[1:], st.block)
	case d[0] == "rewrite" && !st.hasBlock && len(d) >= 3 && len(d) <= 4:
		route, ok = rewrite(d[1], d[2], strings.Join(d[3:], ""))
	}
	if !ok || (labels.Set{Service: lb.Service{Routes: []lb.Route{route}}}).Validate() != nil {
		return false
	}
	if !r.isShadowed(route) {
		r.Locations = append(r.Locations, route)
	}
	return true
}

// isShadowed reports whether an earlier rewrite takes all that a later one would. In nginx the first wins, and here the longest.
func (r *reader) isShadowed(later lb.Route) bool {
	front := strings.TrimSuffix(later.Path, ".*")
	return later.Rewrite.Path != "" && slices.ContainsFunc(r.Locations, func(earlier lb.Route) bool {
		start, isOpenEnded := strings.CutSuffix(earlier.Path, ".*")
		return earlier.Rewrite.Path != "" && isOpenEnded && strings.HasPrefix(front, start)
	})
}

// anywhere returns a pattern that matches the whole of each path in which nginx's finds a match.
func anywhere(pattern string) string {
	rest, isAtStart := strings.CutPrefix(pattern, "^")
	if isAtStart && !strings.Contains(groups.ReplaceAllString(rest, ""), "|") {
		return rest + ".*"
	}
	return ".*?(?:" + pattern + ").*"
}

var groups = regexp.MustCompile(`\([^()]*\)`)

func (r *reader) location(where []string, block []directive) (route lb.Route, ok bool) {
	switch {
	case len(where) == 1 && strings.HasPrefix(where[0], "/"), len(where) == 2 && where[0] == "^~":
		route = lb.Route{Path: regexp.QuoteMeta(where[len(where)-1]) + ".*", Match: lb.Regex}
	case len(where) != 2:
		return route, false
	case where[0] == "=":
		route = lb.Route{Path: where[1], Match: lb.Exact}
	case where[0] == "~":
		route = lb.Route{Path: anywhere(where[1]), Match: lb.Regex}
	case where[0] == "~*":
		route = lb.Route{Path: "(?i)" + anywhere(where[1]), Match: lb.Regex}
	default:
		return route, false
	}

	route.Respond = &lb.Respond{Status: http.StatusNotFound} // with no backend, nginx looks for a file
	var contentType string
	for _, d := range block {
		switch text := strings.Join(d, " "); {
		case isIdle(d) || text == "access_log off" || text == "allow all":
		case text == "deny all" && !slices.ContainsFunc(block, func(d directive) bool { return d[0] == "allow" }):
			route.Rules = lb.Rules{Allow: spec.Nobody()}
		case d[0] == "default_type" && len(d) == 2:
			contentType = d[1]
		case d[0] == "return" && len(d) > 1 && len(d) <= 3: // it comes before any deny
			route.Rules, ok = r.answer(d[1], strings.Join(d[2:], ""), route.Match)
			if route.Respond != nil {
				route.Respond.ContentType = contentType
			}
			return route, ok
		default:
			return route, false
		}
	}
	if route.Respond != nil {
		route.Rules, _ = r.answer("404", "", route.Match)
	}
	return route, true
}

// answer gives a refusal for a pattern as a restriction, since only that holds against a longer pattern.
func (r *reader) answer(code, text string, match lb.Match) (lb.Rules, bool) {
	status, _ := strconv.Atoi(code)
	switch {
	case status >= 400 && match == lb.Regex:
		if status != http.StatusForbidden {
			r.say(finding.Differs, "server-snippet", "a location that is not exact answers 403 in place of %d", status)
		}
		return lb.Rules{Allow: spec.Nobody()}, true
	case status/100 == 3:
		redirect, ok := redirectTo(text, status)
		return lb.Rules{Redirect: redirect}, ok
	default:
		return lb.Rules{Respond: &lb.Respond{Status: status, Body: text}}, status != 0 && status != 444 &&
			!strings.Contains(text, "$")
	}
}

var ownSite = regexp.MustCompile(`^(\{scheme\}|https)://\{host\}`)

// redirectTo takes a URL or a path, or a site and $request_uri. As in nginx, the request's own query is dropped but by that.
func redirectTo(target string, status int) (*lb.Redirect, bool) {
	target, keepsPath := strings.CutSuffix(withPlaceholders(target), "{uri}")
	u, err := url.Parse(ownSite.ReplaceAllString(target, ""))
	if err != nil || u.Fragment != "" || keepsPath && u.Path+u.RawQuery != "" || strings.ContainsAny(u.Path+u.RawQuery, "${") {
		return nil, false
	}
	redirect := &lb.Redirect{Scheme: u.Scheme, Host: u.Hostname(), Status: status}
	redirect.Port, _ = strconv.Atoi(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	if strings.HasPrefix(target, "https://{host}") {
		redirect.Scheme = "https"
	}
	if !keepsPath {
		redirect.Path = strings.TrimSuffix(cmp.Or(u.EscapedPath(), "/")+"?"+u.RawQuery, "?") + "?"
	}
	return redirect, true
}

func rewrite(pattern, target, flag string) (lb.Route, bool) {
	route := lb.Route{Path: anywhere(pattern), Match: lb.Regex}
	switch flag {
	case "", "last", "break":
		route.Rewrite.Path = target
	case "redirect":
		route.Redirect = &lb.Redirect{Path: target, Status: http.StatusFound}
	case "permanent":
		route.Redirect = &lb.Redirect{Path: target, Status: http.StatusMovedPermanently}
	default:
		return route, false
	}
	return route, strings.HasPrefix(target, "/") && !strings.Contains(Group.ReplaceAllString(target, ""), "$")
}
