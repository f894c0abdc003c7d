package nginx

import (
	"cmp"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/lb"
)

// This file has the annotations that restrict. Whatever is wrong with one refuses the Ingress.

func (r *reader) readAccess() {
	r.readRanges()
	r.readBasicAuth()
	r.readForwardAuth()
	r.readClientCA()
	r.readLimits()
	if text := r.take("proxy-body-size"); text != "" {
		var err error
		if r.Rules.MaxBody, err = config.ParseSize(text); err != nil {
			r.say(finding.Refused, "proxy-body-size", "%v", err)
		}
	}
	if r.take("satisfy") == "any" {
		r.say(finding.Ignored, "satisfy", "a request must pass all the restrictions, and not just one")
	}
}

// restrict gives the verdict on the rules that an annotation leads to.
func (r *reader) restrict(name string, rules lb.Rules) {
	r.accepts(name, lb.Service{Rules: rules}, finding.Refused)
}

func (r *reader) readRanges() {
	const allow, older, deny = "allowlist-source-range", "whitelist-source-range", "denylist-source-range"
	ranges := func(name string) []string {
		list := split(r.take(name))
		if len(list) == 0 {
			list = nil // an empty allow-list would let nobody in
		}
		switch _, given := r.given[name]; {
		case !given || len(list) > 0:
		case name == deny:
			r.say(finding.Ignored, name, "it is empty, and restricts nothing")
		default:
			r.say(finding.Refused, name, "it is empty, and so lets nobody in: remove it to let everyone in")
		}
		r.restrict(name, lb.Rules{Allow: list})
		return list
	}
	r.Rules.Deny = ranges(deny)
	r.Rules.Allow = ranges(older)
	if list := ranges(allow); len(list) > 0 {
		r.Rules.Allow = list
	}
	if slices.Contains(r.Rules.Allow, "0.0.0.0/0") && slices.Contains(r.Rules.Allow, "::/0") { // as on cert-manager's solver
		r.Rules.Allow = nil
	}
}

func (r *reader) readBasicAuth() {
	kind := r.take("auth-type")
	switch {
	case kind == "":
		return
	case kind != "basic":
		r.say(finding.Refused, "auth-type", "only basic is supported")
		return
	case r.given["auth-secret"] == "":
		r.say(finding.Refused, "auth-type", "it needs auth-secret")
		return
	}
	auth := &lb.BasicAuth{Realm: r.take("auth-realm")}
	isMap := r.take("auth-secret-type") == "auth-map"
	data := r.secret("auth-secret")
	if data == nil {
		return
	}
	lines := string(data["auth"])
	if isMap {
		lines = ""
		for _, user := range slices.Sorted(maps.Keys(data)) {
			lines += user + ":" + string(data[user]) + "\n"
		}
	}
	for line := range strings.Lines(strings.TrimPrefix(lines, "\ufeff")) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			auth.Users = append(auth.Users, line)
		}
	}
	r.Rules.BasicAuth = auth
	r.restrict("auth-secret", lb.Rules{BasicAuth: auth})
	r.setHeader("Authorization", "")
}

func (r *reader) setHeader(name, value string) {
	if r.Rules.RequestHeaders == nil {
		r.Rules.RequestHeaders = map[string]string{}
	}
	r.Rules.RequestHeaders[name] = value
}

// RuleHost stands in a [lb.ForwardAuth]'s URL for the host of the rule that has it.
const RuleHost = "rule-host.invalid"

var (
	inAuthURL = strings.NewReplacer("$host", RuleHost, "$http_host", RuleHost, "$best_http_host", RuleHost)
	inSignIn  = strings.NewReplacer(
		"$host", "{host}", "$http_host", "{host}", "$best_http_host", "{host}", "$scheme", "{scheme}",
		"$pass_access_scheme", "{scheme}", "$request_uri", "{uri}", "$escaped_request_uri", "{escaped_uri}",
	)
)

func (r *reader) readForwardAuth() {
	address := r.take("auth-url")
	if address == "" {
		return
	}
	auth := &lb.ForwardAuth{URL: inAuthURL.Replace(address), CopyHeaders: split(r.take("auth-response-headers"))}
	auth.SignIn = inSignIn.Replace(r.take("auth-signin"))
	parameter := cmp.Or(r.take("auth-signin-redirect-param"), "rd")
	if _, query, hasQuery := strings.Cut(auth.SignIn, "?"); auth.SignIn != "" && !strings.Contains("&"+query, "&"+parameter+"=") {
		separator := "?"
		if hasQuery {
			separator = "&"
		}
		auth.SignIn += separator + url.QueryEscape(parameter) + "={scheme}://{host}{escaped_uri}"
	}
	if strings.HasPrefix(auth.SignIn, "/") {
		auth.SignIn = "{scheme}://{host}" + auth.SignIn
	}
	for name, value := range map[string]string{"auth-url": auth.URL, "auth-signin": auth.SignIn} {
		if strings.Contains(value, "$") {
			r.say(finding.Refused, name, "it has a variable that lbctl does not know")
		}
	}
	if method := r.take("auth-method"); method != "" && method != "GET" {
		r.say(finding.Refused, "auth-method", "lbctl asks with GET")
	}
	if strings.HasPrefix(auth.URL, "https://") {
		r.say(finding.Differs, "auth-url", "its certificate is verified, against the system's authorities")
	}
	r.Rules.ForwardAuth = auth
	r.restrict("auth-url", lb.Rules{ForwardAuth: auth})
}

func (r *reader) readClientCA() {
	const name = "auth-tls-secret"
	verify := cmp.Or(r.take("auth-tls-verify-client"), "on")
	if r.take(name) == "" || verify == "off" {
		return
	}
	if verify != "on" {
		r.say(finding.Refused,
			"auth-tls-verify-client", "lbctl cannot leave the verdict to the backend: only on and off are supported")
	}
	if r.take("auth-tls-verify-depth") != "" {
		r.say(finding.Differs, "auth-tls-verify-depth", "a chain of any length passes")
	}
	if r.flag("auth-tls-pass-certificate-to-upstream", false) {
		r.say(finding.Ignored, "auth-tls-pass-certificate-to-upstream", "the backend is not sent the certificate")
	}
	data := r.secret(name)
	r.say(finding.Differs, name, "it needs a port that passes TLS through, and the backend is not told the certificate's subject")
	if data == nil {
		return
	}
	var err error
	r.ClientSecret = strings.TrimPrefix(r.given[name], r.namespace+"/")
	if r.ClientCA, err = certs.Authorities(string(data["ca.crt"])); err != nil {
		r.say(finding.Refused, name, "its ca.crt: %v", err)
	}
	if len(data["ca.crl"]) > 0 {
		r.say(finding.Refused, name, "it has a list of revoked certificates, which lbctl cannot honour")
	}
}

// ClientHeaders are for a host whose clients have shown a certificate. A backend may trust them, so no client may supply them.
var ClientHeaders = map[string]string{
	"Ssl-Client-Verify": "SUCCESS", "Ssl-Client-Cert": "", "Ssl-Client-Subject-Dn": "", "Ssl-Client-Issuer-Dn": "",
}

// readLimits makes one limit, with the smaller burst and the slower rate of the two.
func (r *reader) readLimits() {
	multiplier := cmp.Or(r.number("limit-burst-multiplier", 0, finding.Refused), 5)
	burst, rate := math.MaxInt, math.Inf(1)
	var last string
	for i, name := range []string{"limit-rps", "limit-rpm"} {
		if n := r.number(name, 0, finding.Refused); n > 0 {
			burst = min(burst, n*multiplier)
			rate = min(rate, float64(n)/[]float64{1, 60}[i])
			last = name
			r.say(finding.Differs, name, "the answer is 429 and not 503, and each path counts by itself")
		}
	}
	if last != "" {
		r.Rules.RateLimit = &lb.RateLimit{Requests: burst, Per: time.Duration(math.Round(float64(burst)/rate)) * time.Second}
		r.restrict(last, lb.Rules{RateLimit: r.Rules.RateLimit})
	}
}
