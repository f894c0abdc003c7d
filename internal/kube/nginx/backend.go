package nginx

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/lb"
)

func (r *reader) readBackend() {
	const name = "backend-protocol"
	switch protocol := strings.ToUpper(r.take(name)); protocol {
	case "":
	case "HTTP":
		r.Backend.Protocol = lb.HTTP
	case "HTTPS":
		r.Backend.Protocol = lb.HTTP
		r.readBackendTLS()
	case "GRPC":
		r.Backend.Protocol = lb.GRPC
	case "GRPCS":
		r.Backend.Protocol = lb.GRPC
		r.readBackendTLS()
	default:
		r.say(finding.Refused, name, "%.60s is not one of HTTP, HTTPS, GRPC, GRPCS", protocol)
	}

	seconds := func(name string) time.Duration {
		const longest = 24 * 24 * time.Hour
		return min(time.Duration(r.number(name, 0, finding.Ignored))*time.Second, longest)
	}
	t := &r.Backend.Timeouts
	t.Connect = seconds("proxy-connect-timeout")
	t.Response = max(seconds("proxy-read-timeout"), seconds("proxy-send-timeout"))
	if t.Response > time.Hour { // they are how WebSockets are kept open there
		t.Tunnel = t.Response
	}

	if r.Passthrough = r.flag("ssl-passthrough", false); r.Passthrough {
		r.say(finding.Differs,
			"ssl-passthrough", "it needs a port that passes TLS through, and the allow and deny ranges do apply")
	}
}

func (r *reader) readBackendTLS() {
	const name = "proxy-ssl-secret"
	tls := &lb.EndpointTLS{ServerName: r.take("proxy-ssl-name"), Insecure: r.take("proxy-ssl-verify") != "on"}
	r.take("proxy-ssl-server-name")
	if r.given[name] != "" {
		data := r.secret(name)
		if len(data[corev1.TLSPrivateKeyKey]) > 0 {
			tls.Certificate = string(data[corev1.TLSCertKey]) + "\n" + string(data[corev1.TLSPrivateKeyKey])
		}
		if !tls.Insecure {
			tls.CA = string(data["ca.crt"])
		}
	}
	r.Backend.TLS = tls
	r.accepts("backend-protocol", lb.Service{TLS: tls}, finding.Refused)
}

func (r *reader) readAffinity() {
	if r.given["affinity"] != "cookie" {
		return
	}
	r.take("affinity", "affinity-mode")
	sticky := lb.Sticky{Cookie: cmp.Or(r.take("session-cookie-name"), "INGRESSCOOKIE")}
	r.say(finding.Differs, "affinity", "each client picks a pod anew at the move, and the cookie lasts until the browser closes")
	if r.accepts("affinity", lb.Service{Sticky: sticky}, finding.Ignored) {
		r.Backend.Sticky = sticky
	}
}

// Canary says which requests of a main Ingress's go to another.
type Canary struct {
	// Header sends the canary the requests with Value or, without one, with "always"; and then "never" keeps them.
	// So does Cookie.
	Header, Value, Cookie string
	// Weight is its part of the rest, out of Total.
	Weight, Total int
}

func (r *reader) readCanary() {
	if !r.flag("canary", false) {
		return
	}
	c := &Canary{Header: r.take("canary-by-header"), Value: r.take("canary-by-header-value"), Cookie: r.take("canary-by-cookie")}
	c.Total = max(r.number("canary-weight-total", 100, finding.Ignored), 100)
	c.Weight = min(r.number("canary-weight", 0, finding.Ignored), c.Total)
	if r.take("canary-by-header-pattern") != "" && c.Value == "" {
		r.say(finding.Ignored, "canary-by-header-pattern", "a header can be matched only exactly, so none leads to the canary")
		c.Header = ""
	}
	r.Canary = c
}
