package nginx

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/lb"
)

// This file reads ingress-nginx's ConfigMap. Each key that lbctl honours is read as an annotation that every Ingress has.

// These are the names under which its snippets are read. An Ingress's own add to them.
const (
	configServerSnippet   = "config/server-snippet"
	configLocationSnippet = "config/location-snippet"
)

var (
	// defaults are the keys that an annotation of the same name overrides.
	defaults = []string{
		"whitelist-source-range", "denylist-source-range", "proxy-body-size", "proxy-buffer-size", "load-balance",
		"proxy-connect-timeout", "proxy-read-timeout", "proxy-send-timeout", "ssl-redirect", "force-ssl-redirect",
	}
	// globalAuth has the annotations that a key sets which has "global-" before their name.
	globalAuth = []string{
		"auth-url", "auth-method", "auth-signin", "auth-signin-redirect-param", "auth-response-headers", "auth-snippet",
	}
	// fixed are the keys that no annotation overrides. They are read under "config/KEY".
	fixed = []string{
		"server-snippet", "location-snippet", "block-cidrs", "hide-headers", "use-gzip",
		"hsts", "hsts-max-age", "hsts-include-subdomains", "hsts-preload",
	}
)

// Honours reports whether lbctl reads a key of the ConfigMap.
func Honours(key string) bool {
	name, isGlobal := strings.CutPrefix(key, "global-")
	return isGlobal && slices.Contains(globalAuth, name) || slices.Contains(defaults, key) || slices.Contains(fixed, key)
}

func (r *reader) inherit() {
	inherit := func(name, key string) {
		if value := strings.TrimSpace(r.Config[key]); value != "" {
			r.given[name], r.inherited[name] = value, key
		}
	}
	for _, key := range defaults {
		if _, isGiven := r.given[key]; !isGiven {
			inherit(key, key)
		}
	}
	for _, key := range fixed {
		inherit("config/"+key, key)
	}
	if r.flag("enable-global-auth", true) && r.given["auth-url"] == "" && r.Config["global-auth-url"] != "" {
		for _, name := range globalAuth {
			r.take(name)
			delete(r.given, name)
			inherit(name, "global-"+name)
		}
	}
}

func (r *reader) readConfig() {
	if blocked := split(r.take("config/block-cidrs")); len(blocked) > 0 {
		r.restrict("config/block-cidrs", lb.Rules{Deny: blocked})
		r.Rules.Deny = append(r.Rules.Deny, blocked...)
	}
	if names := split(r.take("config/hide-headers")); len(names) > 0 {
		var hidden lb.Rules
		setLines(&hidden.ResponseHeaders, names)
		r.restrict("config/hide-headers", hidden)
		r.HostRules = r.HostRules.Merge(hidden)
	}
	r.Backend.Compress = r.flag("config/use-gzip", false)

	r.HSTS = "max-age=" + cmp.Or(r.take("config/hsts-max-age"), "31536000")
	if r.flag("config/hsts-include-subdomains", true) {
		r.HSTS += "; includeSubDomains"
	}
	if r.flag("config/hsts-preload", false) {
		r.HSTS += "; preload"
	}
	if !r.flag("config/hsts", true) {
		r.HSTS = ""
	}
}

// JudgeConfig returns a finding for each key of the ConfigMap.
func JudgeConfig(config map[string]string) []finding.Finding {
	return read(nil, Setting{Config: config, AsNginx: true}).configFindings()
}

func (r *reader) configFindings() (findings []finding.Finding) {
	verdicts := map[string]finding.Finding{}
	for name, key := range r.inherited {
		verdicts[key] = r.verdicts[name]
	}
	for _, key := range slices.Sorted(maps.Keys(r.Config)) {
		f := cmp.Or(verdicts[key], judgeKey(key, r.Config[key]))
		f.Subject = key
		findings = append(findings, f)
	}
	return findings
}

var (
	// tuning matches the keys that tune nginx itself, or that ask for what lbctl does anyway.
	tuning = regexp.MustCompile(`buffer|^(worker-|max-worker|keep-alive|upstream-keepalive|annotations?-|server-tokens|` +
		`(map|server-name|variables|proxy-headers)-hash|allow-snippet-annotations|strict-validate-path-type|reuse-port|` +
		`enable-multi-accept|ssl-session|use-http2|lua-shared|error-log|gzip-|compute-full-forwarded-for|generate-request-id|` +
		`global-auth-cache)`)
	restrictingKey = regexp.MustCompile(`^(block-|plugins$|global-(auth|rate))|snippet|modsecurity|owasp`)
	breakingKey    = regexp.MustCompile(`^(proxy-set-headers|no-auth-locations|no-tls-redirect-locations|forwarded-for-header|` +
		`proxy-redirect-|proxy-cookie-)`)
)

func judgeKey(key, value string) finding.Finding {
	switch {
	case Honours(key):
		return finding.Finding{Verdict: finding.Carried}
	case tuning.MatchString(key) || isOff(value) && (restrictingKey.MatchString(key) || strings.HasPrefix(key, "enable-")):
		return finding.Finding{Verdict: finding.Carried, Detail: "it makes no difference here"}
	case restrictingKey.MatchString(key):
		return finding.Finding{Verdict: finding.Refused, Detail: mayRestrictDetail}
	case breakingKey.MatchString(key) && !isOff(value):
		return finding.Finding{Verdict: finding.Breaks, Detail: "lbctl does not honour it"}
	default:
		return finding.Finding{Verdict: finding.Ignored, Detail: "lbctl does not honour it"}
	}
}
