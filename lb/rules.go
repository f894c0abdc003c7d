package lb

import (
	"maps"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/render"
)

// Rules say what to do to the requests of a [Service], or of one [Route].
// Where both have rules, both apply, and the route's headers and pages win.
type Rules struct {
	// Allow lists the IP addresses and ranges that may connect. Empty allows all.
	Allow []string `json:"allow,omitempty"`
	// RedirectHTTPS answers plain HTTP with a 308.
	RedirectHTTPS bool `json:"redirect_https,omitempty"`
	// StripPrefix takes the route's Path off the front of the request's.
	StripPrefix bool `json:"strip_prefix,omitempty"`
	// RequestHeaders and ResponseHeaders are set as plain text. An empty value deletes the header.
	RequestHeaders  map[string]string `json:"request_headers,omitempty"`
	ResponseHeaders map[string]string `json:"response_headers,omitempty"`
	// ErrorPages has the HTML for statuses that HAProxy itself answers with, such as 503.
	ErrorPages map[int]string `json:"error_pages,omitempty" label:"-"`
}

// validate checks the rules for a service of the given mode. What HAProxy cannot be told, render refuses.
func (r Rules) validate(mode render.Mode) error {
	var f faults
	_, err := address.ParseRanges(r.Allow)
	f.add("allow", err)
	f.add("", r.compile().Validate(mode))
	return f.err()
}

// compile gives the rules the form in which they are routed and rendered.
func (r Rules) compile() route.Rules {
	allow, _ := address.ParseRanges(r.Allow)
	return route.Rules{
		StripPath: r.StripPrefix,
		Rules: render.Rules{
			Allow:           allow,
			RedirectHTTPS:   r.RedirectHTTPS,
			RequestHeaders:  r.RequestHeaders,
			ResponseHeaders: r.ResponseHeaders,
			ErrorPages:      r.ErrorPages,
		},
	}
}

// over merges the rules of two routes that take the same requests. Those of both
// apply, so that neither is a way around the other. Where they disagree, r wins.
func (r Rules) over(other Rules) Rules {
	return Rules{
		Allow:           address.Intersect(r.Allow, other.Allow),
		RedirectHTTPS:   r.RedirectHTTPS || other.RedirectHTTPS,
		StripPrefix:     r.StripPrefix || other.StripPrefix,
		RequestHeaders:  overlay(r.RequestHeaders, other.RequestHeaders, strings.EqualFold),
		ResponseHeaders: overlay(r.ResponseHeaders, other.ResponseHeaders, strings.EqualFold),
		ErrorPages:      overlay(r.ErrorPages, other.ErrorPages, func(a, b int) bool { return a == b }),
	}
}

// describe tells, for [Controller.Explain], of the rules that can keep a request from its service.
func (r Rules) describe(listener Protocol) string {
	var text string
	if len(r.Allow) > 0 {
		text += "; only for clients in " + strings.Join(r.Allow, ", ")
	}
	if r.RedirectHTTPS && listener == HTTP {
		text += "; but it is redirected to HTTPS"
	}
	return text
}

// overlay returns the entries of top, and those of under whose keys are not the same as any of top's.
func overlay[K comparable](top, under map[K]string, same func(a, b K) bool) map[K]string {
	if len(under) == 0 {
		return top
	}
	both := maps.Clone(under)
	for key, value := range top {
		maps.DeleteFunc(both, func(other K, _ string) bool { return same(key, other) })
		both[key] = value
	}
	return both
}
