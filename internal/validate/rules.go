package validate

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// checkRules checks the rules for a service of the given mode. What HAProxy cannot be told, render refuses.
func checkRules(r spec.Rules, mode render.Mode) error {
	var f fault.List
	f.Add("allow", checkRanges(r.Allow))
	if r.AllowsNobody() {
		f.Add("allow", errors.New("is empty, and lets nobody in: list an address or, to let everyone in, delete the key"))
	}
	f.Add("deny", checkRanges(r.Deny))
	f.Add("basic_auth", checkBasicAuth(r.BasicAuth))
	f.Add("forward_auth", checkForwardAuth(r.ForwardAuth))
	f.Add("rate_limit", checkRateLimit(r.RateLimit))
	if r.MaxBody < 0 {
		f.Add("max_body", errors.New("is negative"))
	}
	f.Add("cors", checkCORS(r.CORS))
	f.Add("redirect", checkRedirect(r.Redirect))
	f.Add("respond", checkRespond(r.Respond))
	f.Add("rewrite", checkRewrite(r.Rewrite))
	f.Add("", checkMix(r, mode))
	f.Add("add_request_headers", checkAddedHeaders(r.AddRequestHeaders, r.RequestHeaders))
	f.Add("add_response_headers", checkAddedHeaders(r.AddResponseHeaders, r.ResponseHeaders))
	f.Add("", render.Rules{
		RedirectHTTPS:   r.RedirectHTTPS,
		RequestHeaders:  r.RequestHeaders,
		ResponseHeaders: r.ResponseHeaders,
		ErrorPages:      r.ErrorPages,
	}.Validate(mode))
	return f.Err()
}

// checkMix refuses the rules that could have no effect.
func checkMix(r spec.Rules, mode render.Mode) error {
	switch {
	case mode == render.TCP && NeedHTTP(r):
		return errors.New("all rules but allow and deny need HTTP")
	case r.Redirect != nil && r.Respond != nil:
		return errors.New("redirect and respond cannot go together")
	case r.Answers() && r.Rewrite != (spec.Rewrite{}):
		return errors.New("rewrite cannot go with redirect or respond")
	case r.StripPrefix && r.Rewrite.Path+r.Rewrite.Prefix != "":
		return errors.New("strip_prefix cannot go with a rewrite of the path")
	default:
		return nil
	}
}

// NeedHTTP reports whether some rules have one that a TCP service would pass over. Package render refuses the others.
func NeedHTTP(r spec.Rules) bool {
	return r.BasicAuth != nil || r.ForwardAuth != nil || r.RateLimit != nil || r.MaxBody > 0 || r.CORS != nil ||
		r.Answers() || r.Rewrite != (spec.Rewrite{}) || len(r.AddRequestHeaders)+len(r.AddResponseHeaders) > 0
}

// checkAddedHeaders checks headers to add, which share the limit on size with those to set.
func checkAddedHeaders(added, set map[string]string) error {
	if len(added) == 0 {
		return nil
	}
	both := maps.Clone(added)
	for _, name := range slices.Sorted(maps.Keys(added)) {
		if added[name] == "" {
			return fmt.Errorf("%.60q has no value", name)
		}
	}
	for name, value := range set {
		both[name] += value
	}
	return render.Rules{RequestHeaders: both}.Validate(render.HTTP)
}
