package lb

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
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
	ErrorPages map[int]string `json:"error_pages,omitempty"`
}

// Share is one service's part of a route that is split.
type Share struct {
	Service string `json:"service"`
	// Weight is relative to the others', from 0 to 10,000.
	Weight int `json:"weight"`
}

func (r Rules) validate(mode render.Mode) error {
	var f faults
	_, err := address.ParseRanges(r.Allow)
	f.add("allow", err)
	for _, rules := range r.compile("") {
		f.add("", rules.Validate(mode))
	}
	return f.err()
}

// compile returns the rules, or nothing if they are empty.
func (r Rules) compile(strip string) []render.Rules {
	allow, _ := address.ParseRanges(r.Allow)
	out := render.Rules{
		Allow:           allow,
		RedirectHTTPS:   r.RedirectHTTPS,
		StripPrefix:     strip,
		RequestHeaders:  r.RequestHeaders,
		ResponseHeaders: r.ResponseHeaders,
		ErrorPages:      r.ErrorPages,
	}
	if reflect.ValueOf(out).IsZero() {
		return nil
	}
	return []render.Rules{out}
}

// routeRules returns what a backend must have for one of the service's routes.
// The tag is a hash, so that a route with rules that the backend has already needs no reload.
func (s *Service) routeRules(r Route) []render.Rules {
	var strip string
	if (s.StripPrefix || r.StripPrefix) && r.Path != "/" {
		strip = r.Path
	}
	rules := r.compile(strip)
	if len(r.Split) > 0 { // a canary must not be a way around the service's own rules
		rules = append(s.compile(""), rules...)
	}
	if len(rules) > 0 {
		tag := fmt.Sprintf("%.6x", sha256.Sum256(must(json.Marshal(rules))))
		for i := range rules {
			rules[i].Tag = tag
		}
	}
	return rules
}

func validateSplit(split []Share) error {
	var f faults
	total := 0
	for i, share := range split {
		total += share.Weight
		if err := valid.Name(share.Service); err != nil {
			f.addAt("split", i, &FieldError{Field: "service", Err: err})
		}
		if share.Weight < 0 || share.Weight > 10_000 {
			f.addAt("split", i, &FieldError{Field: "weight", Err: fmt.Errorf("%d is not from 0 to 10000", share.Weight)})
		}
	}
	if len(split) > render.MaxShares {
		f.add("split", fmt.Errorf("%d services are past the limit of %d", len(split), render.MaxShares))
	}
	if len(split) > 0 && total == 0 {
		f.add("split", errors.New("every weight is 0"))
	}
	return f.err()
}

func (r Route) reaches(service string) bool {
	return slices.ContainsFunc(r.Split, func(s Share) bool { return s.Service == service })
}

// target returns where a claim leads. The share of a service that cannot take it goes to the others.
func (v view) target(c *claim) string {
	s := v.service(c.Service)
	var t render.Target
	for _, share := range c.Route.Split {
		if v.canShare(s, share.Service) && share.Weight > 0 {
			t.Shares = append(t.Shares, render.Share{Backend: share.Service, Weight: share.Weight})
		}
	}
	if len(t.Shares) == 0 {
		t.Shares = []render.Share{{Backend: c.Service}}
	}
	if rules := s.routeRules(c.Route); len(rules) > 0 {
		t.Tag = rules[0].Tag
	}
	return t.Value()
}

func (v view) canShare(s *Service, other string) bool {
	d := v.definition(other)
	listeners := v.settings().Listeners
	return d != nil && d.Service.mode(listeners) == s.mode(listeners)
}

// rulesReaching returns the rules of every route that can lead to a service, in order of tag.
func (v view) rulesReaching(s *Service) []render.Rules {
	var all []render.Rules
	var tags set.Set[string]
	add := func(rules []render.Rules) {
		if len(rules) > 0 && tags.Add(rules[0].Tag) {
			all = append(all, rules...)
		}
	}
	for _, r := range v.routesOf(s.Name) {
		add(s.routeRules(r))
	}
	for c := range claims.All(v, byService, s.Name) { // these differ where routes were merged
		add(v.service(s.Name).routeRules(c.Route))
	}
	for c := range claims.All(v, bySplit) {
		if owner := v.service(c.Service); c.Route.reaches(s.Name) && v.canShare(owner, s.Name) {
			add(owner.routeRules(c.Route))
		}
	}
	slices.SortStableFunc(all, func(a, b render.Rules) int { return strings.Compare(a.Tag, b.Tag) })
	return all
}
