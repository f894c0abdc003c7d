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

// Frontend has no routes, and no certificate but a placeholder.
func Frontend(l spec.Listener) render.Frontend {
	bind, _ := address.ParseBind(l.Bind)
	trusted, _ := spec.ParseRanges(l.TrustedProxies)
	mode := listener(l).Mode()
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
		f.ClientOptional = l.ClientOptional
	}
	if EndsTLS(l.Protocol) {
		placeholder := certs.Placeholder(nil)
		f.TLS = &render.TLS{Default: render.Certificate{ID: placeholder.ID, PEM: placeholder.PEM}}
	}
	return f
}

// Listeners never returns nil, which would stand for listeners that are not known.
func Listeners(listeners []spec.Listener) route.Listeners {
	out := route.Listeners{}
	for _, l := range listeners {
		out = append(out, listener(l))
	}
	return out
}

// listener returns what routing needs to know of a listener.
func listener(l spec.Listener) route.Listener {
	return route.Listener{
		Name:     l.Name,
		Protocol: string(l.Protocol),
		Bind:     l.Bind,
		Use:      l.Use,
		Verifies: l.ClientCA+l.ClientCAFile != "" && !l.ClientOptional,
		// A trusted proxy's requests pass if they came to it by HTTPS.
		Redirects: l.RedirectHTTPS && len(l.TrustedProxies) == 0,
	}
}

// UsesACME reports whether any listener gets certificates by ACME.
func UsesACME(listeners []spec.Listener) bool {
	return slices.ContainsFunc(listeners, func(l spec.Listener) bool { return l.ACME })
}

// AnswersChallenges reports whether any listener could answer those of HTTP-01.
func AnswersChallenges(listeners []spec.Listener) bool {
	return slices.ContainsFunc(listeners, func(l spec.Listener) bool { return l.Protocol == spec.HTTP })
}

// EndsTLS reports whether a listener with the protocol needs certificates.
func EndsTLS(p spec.Protocol) bool { return p == spec.HTTPS || p == spec.TLS }

// Exporter is a listener that no route can be on, and that HAProxy answers itself.
func Exporter(bind string) spec.Listener {
	return spec.Listener{
		Name:     "lbctl-exporter",
		Bind:     bind,
		Protocol: spec.HTTP,
		Snippet:  "http-request use-service prometheus-exporter if { path /metrics }",
	}
}

// Bind returns a listener's address, which is zero if that is not valid.
func Bind(l spec.Listener) netip.AddrPort {
	bind, _ := address.ParseBind(l.Bind)
	return bind
}
