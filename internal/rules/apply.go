package rules

import (
	"cmp"
	"fmt"
	"maps"
	"net/textproto"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// This file does in Go what the lines do in HAProxy, for a test that runs none.

// A header is one of package net/http.
type header = map[string][]string

// NewPath returns what a path becomes, or "" if it stays.
func (s Set) NewPath(path string) string {
	change := s.Rewrite
	if s.Redirect != nil {
		change = s.Redirect.Path
	}
	switch {
	case change.Whole != "" && s.Route.Pattern != "":
		pattern := regexp.MustCompile("^(?:" + s.Route.Pattern + ")$")
		groups := pattern.FindStringSubmatch(path)
		return Group.ReplaceAllStringFunc(change.Whole, func(group string) string { return groups[group[1]-'0'] })
	case change.Prefix != "":
		rest := strings.TrimPrefix(path, strings.TrimRight(s.Route.Prefix, "/"))
		return cmp.Or(strings.TrimRight(change.Prefix, "/")+rest, "/")
	default:
		return change.Whole
	}
}

// Apply sets, deletes and adds them.
func (h Headers) Apply(to header) {
	for _, key := range slices.Sorted(maps.Keys(h)) {
		switch name, adds := strings.CutPrefix(key, addMark); {
		case adds:
			textproto.MIMEHeader(to).Add(name, h[key])
		case h[key] == "":
			textproto.MIMEHeader(to).Del(name)
		default:
			textproto.MIMEHeader(to).Set(name, h[key])
		}
	}
}

// IsPreflight reports whether a request is a browser's question about another.
func IsPreflight(method string, request header) bool {
	return method == "OPTIONS" && len(request["Origin"]) > 0 && len(request["Access-Control-Request-Method"]) > 0
}

// Apply gives a response the headers for a request's origin. It may be nil.
func (c *CORS) Apply(method string, request, response header) {
	if c == nil {
		return
	}
	asked := textproto.MIMEHeader(request)
	origin := asked.Get("Origin")
	told := Headers{"vary": "Origin"}
	defer told.Apply(response)
	if origin == "" || !slices.ContainsFunc(c.Origins, func(allowed string) bool { return fitsOrigin(allowed, origin) }) {
		return
	}
	if slices.Equal(c.Origins, []string{"*"}) {
		origin = "*"
	}
	told["access-control-allow-origin"] = origin
	told["access-control-expose-headers"] = strings.Join(c.Expose, ",")
	if c.Credentials {
		told["access-control-allow-credentials"] = "true"
	}
	if !IsPreflight(method, request) {
		return
	}
	list := func(allowed []string, question string) string {
		if slices.Equal(allowed, []string{"*"}) {
			return asked.Get(question)
		}
		return strings.Join(allowed, ",")
	}
	told["access-control-allow-methods"] = list(c.Methods, "Access-Control-Request-Method")
	told["access-control-allow-headers"] = list(c.Headers, "Access-Control-Request-Headers")
	if c.MaxAge > 0 {
		told["access-control-max-age"] = fmt.Sprint(int64(c.MaxAge.Seconds()))
	}
}

func fitsOrigin(allowed, origin string) bool {
	stars := strings.NewReplacer(`\*\*\.`, fmt.Sprintf(`([^.]+\.){1,%d}`, MaxOriginLabels), `\*\.`, `[^.]+\.`)
	fits, _ := regexp.MatchString("(?i)^"+stars.Replace(regexp.QuoteMeta(allowed))+"$", origin)
	return fits || strings.Trim(allowed, "*") == ""
}

// LineOf returns a user's line, or "".
func (l Login) LineOf(name string) string {
	for _, line := range l.lines {
		if strings.HasPrefix(line, name+":") {
			return line
		}
	}
	return ""
}

// SignInFor fills a request's URL in.
func (v Verifier) SignInFor(u *url.URL) string {
	uri := u.RequestURI()
	fill := strings.NewReplacer("{scheme}", u.Scheme, "{host}", u.Host, "{uri}", uri, "{escaped_uri}", url.QueryEscape(uri))
	return fill.Replace(v.SignIn)
}
