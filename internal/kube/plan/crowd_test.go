package plan_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// A crowd writes objects from so few names that they bear on each other in every way.
type crowd struct{ *rand.Rand }

func (c crowd) pick(words ...string) string { return words[c.IntN(len(words))] }

// rarely returns one of some words, or more often nothing.
func (c crowd) rarely(words ...string) string {
	if c.IntN(4) > 0 {
		return ""
	}
	return c.pick(words...)
}

func (c crowd) host() string {
	return c.pick("a.test", "www.a.test", "b.test", "www.b.test", "c.test", "d.test", "x.d.test", c.pick(`"*.d.test"`, "e.test"))
}

func (c crowd) backend() string {
	return fmt.Sprintf("{service: {name: s%d, port: %s}}", c.IntN(4), c.pick("{number: 80}", "{name: http}"))
}

func (c crowd) metadata(name, annotations string) string {
	return fmt.Sprintf("{name: %s, namespace: %s, annotations: {%s}}", name, c.pick("red", "blue"), annotations)
}

// ownAnnotation may be a bad one, in whose place the last good one stays.
func (c crowd) ownAnnotation() string {
	return c.pick("lbctl.response_headers.X-A: b", "lbctl.response_headers.X-A: c", "lbctl.strip_prefix: perhaps")
}

func (c crowd) ingress() string {
	const nginx = "nginx.ingress.kubernetes.io/"
	annotation := c.pick(c.ownAnnotation(), c.rarely(nginx+`from-to-www-redirect: "true"`), c.rarely(
		nginx+"app-root: /app", nginx+`canary: "true"`, nginx+"affinity: cookie", `lbctl.share_hosts: "*"`,
		nginx+"auth-url: http://s0.red.svc/", nginx+"auth-tls-secret: ca, "+nginx+`auth-tls-verify-client: "on"`,
	))
	tls := c.pick("", fmt.Sprintf("tls: [{secretName: %s, hosts: [%s]}], ", c.pick("one", "two"), c.pick(c.host(), c.host(), "")))
	fallback := c.rarely("", "", "defaultBackend: "+c.backend()+", ")
	const format = "{kind: Ingress, metadata: %s, spec: {ingressClassName: lbctl, %s%s" +
		"rules: [{host: %s, http: {paths: [{path: %s, pathType: Prefix, backend: %s}]}}]}}"
	return fmt.Sprintf(format, c.metadata(fmt.Sprint("i", c.IntN(3)), annotation), tls, fallback, c.host(), c.pick("/", "/api"), c.backend())
}

func (c crowd) route() string {
	const format = "{kind: HTTPRoute, metadata: %s, spec: {parentRefs: [{name: gate, namespace: red}], hostnames: [%s], " +
		"rules: [{matches: [{path: {type: PathPrefix, value: %s}}], backendRefs: [{name: s%d, port: 80}]}]}}"
	return fmt.Sprintf(format, c.metadata(fmt.Sprint("r", c.IntN(2)), ""), c.host(), c.pick("/", "/api"), c.IntN(5))
}

func (c crowd) gateway() string {
	const open = "allowedRoutes: {namespaces: {from: All}}"
	const format = "{kind: Gateway, metadata: {name: gate, namespace: red}, spec: {gatewayClassName: lbctl, listeners: [" +
		"{name: any, port: %s, protocol: HTTP, " + open + "}, {name: one, port: 80, protocol: HTTP, hostname: %s, " + open + "}, " +
		"{name: secure, port: 443, protocol: HTTPS, hostname: %s, tls: {certificateRefs: [{name: one}]}, " + open + "}]}}"
	return fmt.Sprintf(format, c.pick("80", "8080"), c.host(), c.host())
}

func (c crowd) service(name, namespace, annotations string) string {
	const format = "{kind: Service, metadata: {name: %s, namespace: %s, annotations: {%s}}, spec: {ports: [{name: http, port: 80, protocol: TCP}]}}"
	return fmt.Sprintf(format, name, namespace, annotations)
}

// ground returns what the others refer to.
func (c crowd) ground() string {
	documents := []string{"{kind: GatewayClass, metadata: {name: lbctl}, spec: {controllerName: example.com/lbctl}}"}
	for _, namespace := range []string{"red", "blue"} {
		for i := range 4 {
			documents = append(documents, c.service(fmt.Sprint("s", i), namespace, ""))
		}
		for name, host := range map[string]string{"one": "a.test", "two": "b.test", "ca": "ca.test"} {
			const format = "{kind: Secret, metadata: {name: %s, namespace: %s}, stringData: {tls.crt: CERT(%s), tls.key: KEY(%[3]s), ca.crt: CERT(%[3]s)}}"
			documents = append(documents, fmt.Sprintf(format, name, namespace, host))
		}
	}
	return strings.Join(documents, "\n---\n")
}

func (c crowd) objects(n int) string {
	var documents []string
	for range n {
		optsIn := c.pick(c.ownAnnotation(), "lbctl.service: app, lbctl.host: "+c.host())
		service := c.service(fmt.Sprint("s", c.IntN(4)), c.pick("red", "blue"), optsIn)
		documents = append(documents, c.pick(c.ingress(), c.ingress(), c.ingress(), c.ingress(), c.route(), c.pick(c.gateway(), service)))
	}
	return strings.Join(documents, "\n---\n")
}
