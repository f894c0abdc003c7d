package nginx

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/lb"
)

const longestTimeout = 24 * 24 * time.Hour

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
		return min(time.Duration(r.number(name, 0, finding.Ignored))*time.Second, longestTimeout)
	}
	t := &r.Backend.Timeouts
	t.Connect = seconds("proxy-connect-timeout")
	t.Response = max(seconds("proxy-read-timeout"), seconds("proxy-send-timeout"))

	r.Passthrough = r.flag("ssl-passthrough", false)
	r.Fallback = r.take("default-backend")
	r.readBalance()
	r.readBufferSize()
}

func (r *reader) readBalance() {
	switch method := r.take("load-balance"); method {
	case "", "round_robin":
	case "ewma":
		r.Backend.Balance = lb.LeastConn
		r.say(finding.Carried, "load-balance", "it becomes leastconn, which also spares slow pods")
	default:
		r.say(finding.Carried, "load-balance", "ingress-nginx takes %.60q for round_robin too", method)
	}

	const name = "upstream-hash-by"
	key := strings.NewReplacer("{", "", "}", "").Replace(r.take(name))
	header, isHeader := strings.CutPrefix(key, "$http_")
	switch {
	case key == "":
	case key == "$request_uri" || key == "$uri" || key == "$host$request_uri" || key == "$request_uri$host":
		r.Backend.Balance = lb.HashURI
	case key == "$remote_addr" || key == "$binary_remote_addr":
		r.Backend.Balance = lb.HashSource
	case key == "$host":
		r.Backend.Balance, r.Backend.HashHeader = lb.HashHeader, "Host"
	case isHeader && variable.FindString(key) == key:
		r.Backend.Balance, r.Backend.HashHeader = lb.HashHeader, strings.ReplaceAll(header, "_", "-")
	default:
		r.say(finding.Breaks, name, "lbctl can hash only the path, the client's address or one header")
	}
}

// UsualHeaderRoom is how large a response's headers may be with nginx_defaults.
const UsualHeaderRoom = 32 << 10

// HeaderRoom returns how large ingress-nginx lets a response's headers be, by some annotations or a ConfigMap, or 0.
func HeaderRoom(values map[string]string) int {
	size, _ := config.ParseSize(cmp.Or(values[Prefix+"proxy-buffer-size"], values["proxy-buffer-size"]))
	return int(size)
}

func (r *reader) readBufferSize() {
	const name, roomWithoutDefaults = "proxy-buffer-size", 8 << 10
	r.take(name)
	switch size := HeaderRoom(r.given); {
	case size > roomWithoutDefaults && !r.AsNginx:
		r.say(finding.Doubtful, name, "headers that large need nginx_defaults, or a larger tune.bufsize")
	case size > UsualHeaderRoom:
		r.say(finding.Carried, name, "headers above 32 KiB need the tune.bufsize in the values that lbctl migrate prints")
	}
}

func (r *reader) readBackendTLS() {
	const name = "proxy-ssl-secret"
	tls := &lb.EndpointTLS{ServerName: r.take("proxy-ssl-name"), Insecure: r.take("proxy-ssl-verify") != "on"}
	if !tls.Insecure && r.given[name] == "" && tls.ServerName == "" {
		tls.Insecure = true
		r.say(finding.Doubtful, "proxy-ssl-verify", "nothing is verified without %s, as in ingress-nginx", name)
	}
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
	r.take("affinity", "affinity-mode", "affinity-canary-behavior", "session-cookie-change-on-failure", "session-cookie-secure")
	r.say(finding.Carried, "affinity", "each client picks a pod anew, once, at the move")
	sticky := lb.Sticky{Cookie: cmp.Or(r.take("session-cookie-name"), "INGRESSCOOKIE")}
	if !r.accepts("affinity", lb.Service{Sticky: sticky}, finding.Breaks) {
		return
	}
	attribute := func(name string, set func(s *lb.Sticky, value string)) {
		with := sticky
		if value := r.take(name); value != "" {
			if set(&with, value); r.accepts(name, lb.Service{Sticky: with}, finding.Ignored) {
				sticky = with
			}
		}
	}
	attribute("session-cookie-path", func(s *lb.Sticky, value string) { s.Path = value })
	attribute("session-cookie-domain", func(s *lb.Sticky, value string) { s.Domain = value })
	attribute("session-cookie-samesite", func(s *lb.Sticky, value string) { s.SameSite = lb.SameSite(strings.ToLower(value)) })
	for _, name := range []string{"session-cookie-expires", "session-cookie-max-age"} {
		sticky.MaxAge = cmp.Or(time.Duration(r.number(name, 0, finding.Ignored))*time.Second, sticky.MaxAge)
	}
	r.Backend.Sticky = sticky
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
		r.say(finding.Breaks, "canary-by-header-pattern", "a header can be matched only exactly, so none leads to the canary")
		c.Header = ""
	}
	r.Canary = c
}
