package validate

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

const (
	maxTarget       = 1024
	maxResponseBody = 4000
)

func checkRedirect(r *spec.Redirect) error {
	if r == nil {
		return nil
	}
	var f fault.List
	if *r == (spec.Redirect{Status: r.Status}) {
		f.Add("", errors.New("needs a scheme, host, port, path or prefix"))
	}
	f.Add("scheme", valid.OneOf(r.Scheme, "http", "https"))
	f.Add("host", route.ValidateHost(address.Host(r.Host)))
	if strings.HasPrefix(r.Host, "*") {
		f.Add("host", errors.New("cannot be a wildcard"))
	}
	f.Add("port", valid.Count(r.Port, 65535))
	f.Add("", checkNewPath(rules.ChangeOf(r.Path, r.Prefix)))
	if r.Status != 0 && !slices.Contains(rules.RedirectStatuses, r.Status) {
		f.Add("status", fmt.Errorf("%d is not one of 301, 302, 303, 307, 308", r.Status))
	}
	return f.Err()
}

func checkRewrite(r spec.Rewrite) error {
	var f fault.List
	f.Add("", checkNewPath(rules.ChangeOf(r.Path, r.Prefix)))
	f.Add("host", cmp.Or(valid.Label(r.Host), valid.Word(r.Host, "-_.:[]")))
	return f.Err()
}

func checkNewPath(p rules.PathChange) error {
	field, path := "path", p.Whole
	switch {
	case p.Whole != "" && p.Prefix != "":
		return errors.New("can have a path or a prefix, and not both")
	case p.Prefix != "":
		field, path = "prefix", p.Prefix
	case p.Whole == "":
		return nil
	}
	switch {
	case strings.Contains(p.Prefix, "?"):
		return fault.In(field, fmt.Errorf("%.300q has a query, which only a whole path can have", path))
	case strings.Count(strings.TrimSuffix(path, "?"), "?") > 1 || strings.HasSuffix(path, "??"):
		return fault.In(field, fmt.Errorf("%.300q has a ? within its query: write %%3F", path))
	}
	return fault.In(field, checkTarget(path))
}

// checkTarget checks a path, which may have a query.
func checkTarget(path string) error {
	if !strings.HasPrefix(path, "/") {
		return fmt.Errorf("%.300q must begin with /", path)
	}
	if len(path) > maxTarget {
		return fmt.Errorf("is longer than the limit of %d bytes", maxTarget)
	}
	for _, r := range path {
		if r <= ' ' || r > '~' || strings.ContainsRune(`#"<>\`, r) {
			return fmt.Errorf("%.300q contains %q: percent-encode it", path, r)
		}
	}
	return nil
}

// checkPathChange checks the rules' change to the path against the route that it starts from.
func checkPathChange(r spec.Rules, m route.Match) error {
	field, change := "rewrite", rules.ChangeOf(r.Rewrite.Path, r.Rewrite.Prefix)
	if r.Redirect != nil {
		field, change = "redirect", rules.ChangeOf(r.Redirect.Path, r.Redirect.Prefix)
	}
	if m.Regex && (change.Prefix != "" || r.StripPrefix) {
		return errors.New("a regex has no prefix to replace or strip: use a path with $1")
	}
	for _, group := range rules.Group.FindAllString(change.Whole, -1) {
		if int(group[1]-'0') > m.Pattern().Groups {
			return fault.In(field+".path", fmt.Errorf(`%s needs "match: regex", and a pattern with so many groups`, group))
		}
	}
	return nil
}

func checkRespond(r *spec.Respond) error {
	if r == nil {
		return nil
	}
	var f fault.List
	if r.Status != 0 && (r.Status < 200 || r.Status > 599) {
		f.Add("status", fmt.Errorf("%d is not from 200 to 599", r.Status))
	}
	if len(r.Body) > maxResponseBody {
		f.Add("body", fmt.Errorf("has %d bytes, past the limit of %d", len(r.Body), maxResponseBody))
	}
	if r.Body != "" && (r.Status == http.StatusNoContent || r.Status == http.StatusNotModified) {
		f.Add("body", fmt.Errorf("an answer with the status %d cannot have one", r.Status))
	}
	f.Add("content_type", valid.Label(r.ContentType))
	return f.Err()
}
