package compile

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

func UsesACME(listeners []spec.Listener) bool {
	return slices.ContainsFunc(listeners, func(l spec.Listener) bool { return l.ACME })
}

func EndsTLS(p spec.Protocol) bool { return p == spec.HTTPS || p == spec.TLS }

// Frontend has no routes, and no certificate but a placeholder.
func Frontend(l spec.Listener) render.Frontend {
	bind, _ := address.ParseBind(l.Bind)
	trusted, _ := spec.ParseRanges(l.TrustedProxies)
	mode := Listener(l).Mode()
	f := render.Frontend{
		Name:             l.Name,
		Bind:             bind,
		Mode:             mode,
		SNI:              l.Protocol == spec.SNI,
		AcceptProxy:      l.AcceptProxy,
		Trusted:          trusted,
		StrictForwarding: *cmp.Or(l.StrictForwarding, new(mode == render.HTTP)),
		RedirectHTTPS:    l.RedirectHTTPS,
		HSTS:             l.HSTS,
		ServerHeader:     l.ServerHeader,
		ClientTimeout:    l.ClientTimeout,
		Snippet:          l.Snippet,
	}
	if len(l.ErrorPages) > 0 { // an empty map must compare equal to none
		f.ErrorPages = l.ErrorPages
	}
	if l.ClientCA != "" {
		f.ClientCA, _ = certs.Authorities(l.ClientCA)
	}
	if EndsTLS(l.Protocol) {
		placeholder := certs.Placeholder(nil)
		f.TLS = &render.TLS{Default: render.Certificate{ID: placeholder.ID, PEM: placeholder.PEM}}
	}
	return f
}

// Exporter is a listener that no route can be on, and that HAProxy answers itself.
func Exporter(bind string) spec.Listener {
	return spec.Listener{
		Name:     "lbctl-exporter",
		Bind:     bind,
		Protocol: spec.HTTP,
		Snippet:  "http-request use-service prometheus-exporter if { path /metrics }",
	}
}

func Listener(l spec.Listener) route.Listener {
	return route.Listener{
		Name:     l.Name,
		Protocol: string(l.Protocol),
		Bind:     l.Bind,
		Verifies: l.ClientCA+l.ClientCAFile != "",
		// A trusted proxy's requests pass if they came to it by HTTPS.
		Redirects: l.RedirectHTTPS && len(l.TrustedProxies) == 0,
	}
}

// Listeners never returns nil, which would stand for listeners that are not known.
func Listeners(listeners []spec.Listener) route.Listeners {
	out := route.Listeners{}
	for _, l := range listeners {
		out = append(out, Listener(l))
	}
	return out
}

func Bind(l spec.Listener) netip.AddrPort {
	bind, _ := address.ParseBind(l.Bind)
	return bind
}
