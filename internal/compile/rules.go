package compile

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
)

// Rules gives the rules the form in which they are routed. The scope names the service or route that has them.
func Rules(r spec.Rules, scope string) route.Rules {
	allow, allowErr := spec.ParseRanges(r.Allow)
	deny, denyErr := spec.ParseRanges(r.Deny)
	if allowErr != nil || denyErr != nil || r.AllowsNobody() { // only a stored row can be so, as one from a later lbctl
		allow, _ = spec.ParseRanges(spec.Nobody())
	}
	s := rules.Set{
		Access: rules.Access{
			Allow:     rules.NewRanges(allow),
			Deny:      rules.NewRanges(deny),
			Logins:    logins(r.BasicAuth),
			Verifiers: verifiers(r.ForwardAuth),
			Limits:    limits(r.RateLimit, scope),
			MaxBody:   int64(r.MaxBody),
		},
		CORS:            cors(r.CORS),
		RedirectHTTPS:   r.RedirectHTTPS,
		Redirect:        redirect(r.Redirect),
		Answer:          answer(r.Respond),
		Rewrite:         RewritePath(r.Rewrite),
		RequestHeaders:  rules.NewHeaders(r.RequestHeaders, r.AddRequestHeaders),
		ResponseHeaders: rules.NewHeaders(r.ResponseHeaders, r.AddResponseHeaders),
	}
	if r.Rewrite.Host != "" {
		s.RequestHeaders = s.RequestHeaders.With(rules.Headers{"host": r.Rewrite.Host})
	}
	return route.Rules{Set: s, StripPath: r.StripPrefix, Pages: r.ErrorPages}
}

// Maintenance returns nil for nil.
func Maintenance(m *spec.Maintenance) *rules.Maintenance {
	if m == nil {
		return nil
	}
	except, _ := spec.ParseRanges(m.Except)
	return &rules.Maintenance{Page: m.Page, Except: rules.NewRanges(except)}
}

// Keys returns, in order, the config file's key for each rule that any of some sets has.
func Keys(all ...spec.Rules) []string {
	keys := map[string]json.RawMessage{}
	for _, r := range all {
		text, _ := json.Marshal(r)
		_ = json.Unmarshal(text, &keys)
	}
	return slices.Sorted(maps.Keys(keys))
}
