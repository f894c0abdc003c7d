package nginx

import (
	"regexp"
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
	value = strings.ToLower(strings.TrimSpace(value))
	isOff := value == "" || value == "false" || value == "off" || value == "0"
	if strings.HasSuffix(name, "allow-http") {
		isOff = value == "true"
	}
	switch {
	case !isOff && !harmless.MatchString(name) && (restricts.MatchString(name) || isDialect && mayRestrict.MatchString(name)):
		return finding.Finding{Subject: key, Verdict: finding.Refused, Detail: "it may restrict access, and lbctl cannot honour it"}, true
	case isDialect:
		return finding.Finding{Subject: key, Verdict: finding.Ignored, Detail: "lbctl does not honour it"}, true
	default:
		return finding.Finding{}, false
	}
}

// JudgeForService returns the refusal of a Service's annotation, if it is one by which a controller restricts requests there.
// Those of clouds and meshes are about other ways to the Service, and ingress-nginx reads none.
func JudgeForService(key, value string) (finding.Finding, bool) {
	domain, _, _ := strings.Cut(strings.ToLower(key), "/")
	readsServices := strings.Contains(domain, "haproxy") || domain == "ingress.kubernetes.io" || domain == "konghq.com"
	f, _ := Judge(key, value)
	return f, readsServices && f.Verdict == finding.Refused
}
