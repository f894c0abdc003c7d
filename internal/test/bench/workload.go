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
	// ruled adds so many services that have every kind of rule. Only lbctl gets them.
	ruled int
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

// ruledYAML continues a list of services. A request for "/" meets an allow-list and two headers.
func (w workload) ruledYAML() string {
	var text strings.Builder
	for i := range w.ruled {
		fmt.Fprintf(&text, `  - name: r%d
    health: {type: none}
    allow: [127.0.0.0/8]
    request_headers: {X-Team: t%[1]d}
    routes:
      - {host: %[2]s, response_headers: {%[3]s: v%[1]d}}
      - {host: %[2]s, path: /api, strip_prefix: true, allow: [127.0.0.0/24]}
      - {host: %[2]s, path: /login, redirect_https: true}
    endpoints: [{id: e0, address: %[4]q}]
`, i, ruledHost(i), versionHeader, endpoint{port: firstPort}.address())
	}
	return text.String()
}
