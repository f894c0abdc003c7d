package nginx

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/input/finding"
)

var (
	// dialect matches the domains under which ingress controllers have their annotations.
	dialect = regexp.MustCompile(`(^|\.)(ingress\.kubernetes\.io|ingress\.k8s\.aws|nginx\.(org|com)|f5\.com|haproxy\.(org|com)|` +
		`haproxy-ingress\.github\.io|traefik\.io|konghq\.com|projectcontour\.io|apisix\.apache\.org|zalando\.org|pomerium\.io|` +
		`higress\.io|ingress\.cilium\.io|appscode\.com|citrix\.com|getambassador\.io|ngrok\.com|cloud\.google\.com|` +
		`networking\.gke\.io|bluemix\.net)$`)

	// restricts matches the names that do in any domain, and mayRestrict those that may in a controller's.
	restricts = regexp.MustCompile(`(allow|white|deny|black|block)[-_.]?list|source[-_.]?range|snippet|` +
		`basic[-_.]?auth|forward[-_.]?auth|^auth[-_.](url|type|secret|tls)`)
	mayRestrict = regexp.MustCompile(`auth|oidc|jwt|secur|owasp|waf|protect|acl|cidr|limit-(conn|r[pe])|rate[-_.]?limit|` +
		`deny|allowed|allow[-_.]http$|client[-_.]?(c[ae]|crl)|body[-_.]?size|middleware|plugin|polic(y|ies)|filter|predicate|` +
		`condition|action|rule|router\.(entrypoints|tls\.options)|(backend|frontend)-config$|frontendconfig|^config-|` +
		`template|methods|scheme|ssl-passthrough`)
	// harmless matches the exceptions.
	harmless = regexp.MustCompile(`^cors-|^limit-(white|allow)list$|^auth-(cache|keepalive|realm|always-set|tls-error)|` +
		`^enable-global-auth$|^session-cookie|health|^modsecurity-transaction-id$|^secure-backends$|^ssl-policy$|^rule-type$`)
)

// Judge gives the verdict on an annotation that nothing reads, if it is meant for an ingress controller.
func Judge(key, value string) (finding.Finding, bool) {
	domain, name, hasDomain := strings.Cut(strings.ToLower(key), "/")
	if !hasDomain || strings.HasPrefix(domain, "lbctl") {
		return finding.Finding{}, false
	}
	isDialect := dialect.MatchString(domain) || domain == "kubernetes.io" && name == "ingress.allow-http"
	isOn := !isOff(value)
	if strings.HasSuffix(name, "allow-http") {
		isOn = !strings.EqualFold(strings.TrimSpace(value), "true")
	}
	switch {
	case isOn && !harmless.MatchString(name) && (restricts.MatchString(name) || isDialect && mayRestrict.MatchString(name)):
		return finding.Finding{Subject: key, Verdict: finding.Refused, Detail: mayRestrictDetail}, true
	case isDialect:
		return finding.Finding{Subject: key, Verdict: finding.Ignored, Detail: "lbctl does not honour it"}, true
	default:
		return finding.Finding{}, false
	}
}

const mayRestrictDetail = "it may restrict access, and lbctl cannot honour it"

var (
	// breaking matches those of ingress-nginx's that lbctl does not honour, and that an app relies on.
	breaking = regexp.MustCompile(`^(proxy-cookie-|proxy-redirect-|custom-headers$)`)
	// effective matches the rest of those that a client or an operator would miss.
	effective = regexp.MustCompile(`^(auth-(cache|always-set|tls)|custom-http-errors$|limit-rate|mirror-|ssl-(ciphers|prefer)|` +
		`proxy-(next-upstream|request-buffering|ssl-(ciphers|protocols|verify-depth))|enable-(open|rewrite-log)|opentelemetry|` +
		`relative-redirects$|use-port-in-redirects$|upstream-hash-by-subset)`)
)

// judgeUnread gives the verdict on one of ingress-nginx's that nothing has read. Most tune nginx's own buffers, go
// with a switch that is off, or are none that it knows.
func judgeUnread(name, value string) finding.Finding {
	f, _ := Judge(Prefix+name, value)
	switch {
	case f.Verdict == finding.Refused:
	case name == "enable-access-log" && isOff(value), name == "proxy-http-version" && value != "1.1":
	case name == "service-upstream" && !isOff(value):
		f = finding.Finding{Verdict: finding.Carried, Detail: "requests go to the pods, which only a service mesh can tell"}
	case breaking.MatchString(name) && !isOff(value):
		f.Verdict = finding.Breaks
	case !effective.MatchString(name) || isOff(value):
		f = finding.Finding{Verdict: finding.Carried, Detail: "it makes no difference here"}
	}
	return f
}

func isOff(value string) bool {
	return slices.Contains([]string{"", "false", "off", "0"}, strings.ToLower(strings.TrimSpace(value)))
}

// JudgeForService returns the refusal of a Service's annotation, if it is one by which a controller restricts requests there.
// Those of clouds and meshes are about other ways to the Service, and ingress-nginx reads none.
func JudgeForService(key, value string) (finding.Finding, bool) {
	domain, _, _ := strings.Cut(strings.ToLower(key), "/")
	readsServices := strings.Contains(domain, "haproxy") || domain == "ingress.kubernetes.io" || domain == "konghq.com"
	f, _ := Judge(key, value)
	return f, readsServices && f.Verdict == finding.Refused
}
