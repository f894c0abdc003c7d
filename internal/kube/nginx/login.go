package nginx

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/lb"
)

// RuleHost stands in a [lb.ForwardAuth]'s URL for the host of the rule that has it.
const RuleHost = "rule-host.invalid"

var (
	variable = regexp.MustCompile(`\$\w+|\$\{\w+\}`)
	// placeholders has lbctl's for each of nginx's variables that has one.
	placeholders = map[string]string{
		"host": "{host}", "http_host": "{host}", "best_http_host": "{host}", "server_name": "{host}",
		"scheme": "{scheme}", "pass_access_scheme": "{scheme}", "request_method": "{method}",
		"request_uri": "{uri}", "escaped_request_uri": "{escaped_uri}",
	}
)

// withPlaceholders leaves the variables that have none.
func withPlaceholders(text string) string {
	return variable.ReplaceAllStringFunc(text, func(name string) string {
		return cmp.Or(placeholders[strings.Trim(name, "${}")], name)
	})
}

func (r *reader) readForwardAuth() {
	address, query, hasQuery := strings.Cut(withPlaceholders(r.take("auth-url")), "?")
	if address == "" {
		return
	}
	address = strings.NewReplacer("{host}", RuleHost, "{scheme}", "https").Replace(address)
	auth := &lb.ForwardAuth{URL: address, CopyHeaders: split(r.take("auth-response-headers")), SignIn: r.signIn()}
	if hasQuery {
		auth.URL += "?" + query
	}
	if strings.ContainsAny(address, "${") || strings.Contains(query, "$") {
		r.say(finding.Refused, "auth-url", unknownVariable)
	}
	if method := r.take("auth-method"); method != "" && method != "GET" {
		r.say(finding.Refused, "auth-method", "lbctl asks with GET")
	}
	r.Rules.ForwardAuth = auth
	r.restrict("auth-url", lb.Rules{ForwardAuth: auth})
}

const unknownVariable = "it has a variable that lbctl does not know there"

// signIn adds the way back, as ingress-nginx does, unless the URL has one.
func (r *reader) signIn() string {
	address := withPlaceholders(r.take("auth-signin"))
	parameter := cmp.Or(r.take("auth-signin-redirect-param"), "rd")
	if address == "" {
		return ""
	}
	if strings.Contains(address, "$") {
		r.say(finding.Refused, "auth-signin", unknownVariable)
	}
	if _, query, hasQuery := strings.Cut(address, "?"); !strings.Contains("&"+query, "&"+parameter+"=") {
		separator := "?"
		if hasQuery {
			separator = "&"
		}
		address += separator + url.QueryEscape(parameter) + "={scheme}://{host}{escaped_uri}"
	}
	if strings.HasPrefix(address, "/") {
		return "{scheme}://{host}" + address
	}
	return address
}
