package main

import (
	"fmt"
	"strings"
)

// A workload is what a contender starts with.
type workload struct {
	endpoints int
	// checked gives each service lbctl's default health check, and otherwise it has none.
	checked bool
	// secure adds an HTTPS listener, with the certificates of [bench.certificates].
	secure bool
	// ruled adds so many services with an allow-list and two headers, and one with every kind of rule and route.
	ruled int
	// more continues lbctl's list of services.
	more string
}

func (w workload) services() int { return w.endpoints / perService }

func (w workload) String() string {
	text := fmt.Sprint(w.endpoints)
	if w.checked {
		text += " with checks"
	}
	if w.secure {
		text += " with 1,000 certificates"
	}
	return text
}

// yaml returns the services from one on, as lbctl reads them.
func (f fleet) yaml(from int, checked bool) string {
	var text strings.Builder
	text.WriteString("services:\n")
	for i := from; i < len(f); i++ {
		fmt.Fprintf(&text, "  - name: s%d\n    routes: [{host: %s}]\n", i, host(i))
		if !checked {
			text.WriteString("    health: {type: none}\n")
		}
		if f[i].version != "" {
			fmt.Fprintf(&text, "    response_headers: {%s: %s}\n", versionHeader, f[i].version)
		}
		text.WriteString("    endpoints:\n")
		for _, e := range f[i].endpoints {
			fmt.Fprintf(&text, "      - {id: %s, address: %q}\n", e.id, e.address())
		}
	}
	return text.String()
}

func ruledHost(service int) string { return fmt.Sprintf("r%d.test", service) }

// ruledYAML continues a list of services.
func (w workload) ruledYAML() string {
	var text strings.Builder
	for i := range w.ruled {
		fmt.Fprintf(&text, `  - name: r%d
    health: {type: none}
    allow: [127.0.0.0/8]
    request_headers: {X-Team: t%[1]d}
    routes: [{host: %[2]s, response_headers: {%[3]s: v%[1]d}}]
    endpoints: [{id: e0, address: %[4]q}]
`, i, ruledHost(i), versionHeader, firstEndpoint)
	}
	if w.ruled > 0 {
		fmt.Fprintf(&text, everyRule, firstEndpoint)
	}
	return text.String()
}

const everyRule = `  - name: every
    health: {type: none}
    compress: true
    endpoints: [{id: e0, address: %q}]
    routes:
      - {host: every.test, cors: {origins: ["*"]}, add_response_headers: {X-A: b}, add_request_headers: {X-A: b}}
      - {host: every.test, path: /staff, allow: [10.0.0.0/8], deny: [10.0.0.1]}
      - {host: every.test, path: /own, basic_auth: {users: ["a:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="]}}
      - {host: every.test, path: /sso, forward_auth: {service: s0}}
      - {host: every.test, path: /api, strip_prefix: true, rate_limit: {requests: 10}, max_connections: 10, max_body: 1000}
      - {host: every.test, path: /login, redirect_https: true}
      - {host: every.test, path: /old, redirect: {path: /new}}
      - {host: every.test, path: /gone, respond: {status: 410}}
      - {host: every.test, path: "/u/([0-9]+)", match: regex, rewrite: {path: /users/$1}}
      - {host: every.test, headers: {X-Beta: "yes"}, split: [{service: every, weight: 9}, {service: s0, weight: 1}]}
      - {host: "**.every.test"}
`
