package validate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// checkRules checks the rules for a service of the given mode.
func checkRules(r spec.Rules, mode render.Mode) error {
	var f fault.List
	f.Add("use", checkUse(r.Use))
	f.Add("allow", checkRanges(r.Allow))
	if r.HasEmptyAllow() {
		f.Add("allow", errors.New("is empty, and lets nobody in: list an address or, to let everyone in, delete the key"))
	}
	f.Add("deny", checkRanges(r.Deny))
	f.Add("unlimited", checkRanges(r.Unlimited))
	f.Add("server_names", checkServerNames(r.ServerNames))
	f.Add("basic_auth", checkBasicAuth(r.BasicAuth))
	f.Add("forward_auth", checkForwardAuth(r.ForwardAuth))
	f.Add("rate_limit", checkRateLimit(r.RateLimit))
	f.Add("", rules.Check(r))
	f.Add("cors", checkCORS(r.CORS))
	f.Add("redirect", checkRedirect(r.Redirect))
	f.Add("respond", checkRespond(r.Respond))
	f.Add("rewrite", checkRewrite(r.Rewrite))
	f.Add("", checkMix(r, mode))
	f.Add("add_request_headers", checkAddedHeaders(r.AddRequestHeaders, r.RequestHeaders))
	f.Add("add_response_headers", checkAddedHeaders(r.AddResponseHeaders, r.ResponseHeaders))
	f.Add("request_headers", checkHeaders(r.RequestHeaders))
	f.Add("response_headers", checkHeaders(r.ResponseHeaders))
	f.Add("", render.Pages{ByStatus: r.ErrorPages}.Validate())
	return f.Err()
}

func checkServerNames(names []string) error {
	for _, name := range names {
		host := strings.TrimPrefix(strings.TrimPrefix(name, "!"), "**.")
		if host == "" || host != "*" && valid.Word(host, "-_.") != nil {
			return fmt.Errorf(`%.300q is not a name, a "**." wildcard or "*"`, name)
		}
	}
	return nil
}

// checkMix refuses the rules that could have no effect.
func checkMix(r spec.Rules, mode render.Mode) error {
	switch {
	case mode == render.TCP && rules.NeedHTTP(r):
		return errors.New("all rules but allow, deny and max_connections need HTTP")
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

// A service's headers and its route's must fit together in the room that our buffers keep free.
// Each value must also fit, as an entry of a map, in a buffer of HAProxy's own size, 16 KiB.
const maxHeaderBytes = 4000

func checkHeaders(headers map[string]string) error {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if name == "" {
			return errors.New("header name is empty")
		}
		if err := valid.Word(name, "-_."); err != nil {
			return fmt.Errorf("header name %w", err)
		}
		if strings.ContainsFunc(headers[name], unicode.IsControl) {
			return fmt.Errorf("the value of header %.60s %.300q contains a control character", name, headers[name])
		}
		if size += len(name) + len(headers[name]); size > maxHeaderBytes {
			return fmt.Errorf("the headers to set are longer than the limit of %d bytes", maxHeaderBytes)
		}
	}
	return nil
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
	return checkHeaders(both)
}
