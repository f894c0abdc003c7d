package nginx

import (
	"cmp"
	"maps"
	"math"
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
	if r.Passthrough && len(r.Rules.Allow)+len(r.Rules.Deny) > 0 {
		r.say(finding.Differs, "ssl-passthrough", "the allow and deny ranges do apply")
	}
	hasLogin := r.Rules.BasicAuth != nil || r.Rules.ForwardAuth != nil
	hasTwo := hasLogin && r.Rules.Allow != nil || r.Rules.BasicAuth != nil && r.Rules.ForwardAuth != nil
	if r.take("satisfy") == "any" && hasTwo {
		r.say(finding.Breaks, "satisfy", "a request must pass all the restrictions, and not just one")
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
			r.say(finding.Carried, name, "it is empty, and restricts nothing")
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
		r.say(finding.Breaks, "auth-tls-pass-certificate-to-upstream", "the backend is not sent the certificate")
	}
	data := r.secret(name)
	r.say(finding.Differs, name, "the backend is not told the certificate's subject")
	if data == nil {
		return
	}
	var err error
	r.ClientSecret = strings.TrimPrefix(r.given[name], r.Namespace+"/")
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

const otherLimit = "the answer is 429 and not 503, and each path counts by itself"

func (r *reader) readLimits() {
	r.readRate()
	if r.Rules.MaxConnections = r.number("limit-connections", 0, finding.Refused); r.Rules.MaxConnections > 0 {
		r.say(finding.Differs, "limit-connections", otherLimit)
		r.restrict("limit-connections", lb.Rules{MaxConnections: r.Rules.MaxConnections})
	}
	for _, name := range []string{"limit-whitelist", "limit-allowlist"} {
		rules := lb.Rules{MaxConnections: 1, Unlimited: split(r.take(name))}
		hasLimit := r.Rules.RateLimit != nil || r.Rules.MaxConnections > 0
		if hasLimit && len(rules.Unlimited) > 0 && r.accepts(name, lb.Service{Rules: rules}, finding.Breaks) {
			r.Rules.Unlimited = rules.Unlimited
		}
	}
}

// readRate makes one limit, with the smaller burst and the slower rate of the two.
func (r *reader) readRate() {
	multiplier := cmp.Or(r.number("limit-burst-multiplier", 0, finding.Refused), 5)
	burst, rate := math.MaxInt, math.Inf(1)
	var last string
	for i, name := range []string{"limit-rps", "limit-rpm"} {
		if n := r.number(name, 0, finding.Refused); n > 0 {
			burst = min(burst, n*multiplier)
			rate = min(rate, float64(n)/[]float64{1, 60}[i])
			last = name
			r.say(finding.Differs, name, otherLimit)
		}
	}
	if last != "" {
		r.Rules.RateLimit = &lb.RateLimit{Requests: burst, Per: time.Duration(math.Round(float64(burst)/rate)) * time.Second}
		r.restrict(last, lb.Rules{RateLimit: r.Rules.RateLimit})
	}
}
