package store

import (
	"iter"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// compile returns the settings for the loop itself.
func (s *Setup) compile() reconcile.Settings {
	out := reconcile.Settings{
		ReloadInterval:  s.ReloadInterval,
		AuditInterval:   s.AuditInterval,
		MaxOldWorkers:   s.HAProxy.MaxOldWorkers,
		MasterSocket:    s.HAProxy.MasterSocket,
		KeepRunning:     s.HAProxy.KeepRunning,
		FrameAcceptance: s.stage(),
	}
	if s.Refused != nil {
		out.RefusedFrame = &reconcile.RefusedFrame{
			Reason:  s.Reason,
			Compile: func() reconcile.Frame { return s.Refused.compile(s.StateDir) },
		}
	}
	return out
}

func (f frame) compile(stateDir string) reconcile.Frame {
	out := reconcile.Frame{Global: render.Global{
		Dir:       stateDir,
		AccessLog: f.AccessLog,
		JSONLog:   f.LogFormat == spec.LogJSON,
		RequestID: f.RequestID,
		HTTPSPort: f.httpsPort(),
		Snippet:   f.Snippets.Global,
		Defaults:  f.Snippets.Defaults,
	}}
	for _, l := range f.listeners() {
		frontend := compile.Frontend(l)
		frontend.Challenges = frontend.Mode == render.HTTP && compile.UsesACME(f.Listeners)
		out.Frontends = append(out.Frontends, frontend)
	}
	out.Kinds = commonPools(out.Frontends)
	if f.Exporter != "" {
		out.Frontends = append(out.Frontends, compile.Frontend(compile.Exporter(f.Exporter)))
	}
	return out
}

// HTTPSPort returns the port of a redirect to HTTPS, with its colon, or "" for the usual one.
func (s *Setup) HTTPSPort() string { return rules.PortSuffix(s.frame().httpsPort()) }

// httpsPort returns that of the config's first https listener, or 0.
func (f frame) httpsPort() uint16 {
	if i := slices.IndexFunc(f.Listeners, func(l spec.Listener) bool { return l.Protocol == spec.HTTPS }); i >= 0 {
		return compile.Bind(f.Listeners[i]).Port()
	}
	return 0
}

// commonPools returns the settings of a plain service, with each kind of check, in each mode that some frontend has.
func commonPools(frontends []render.Frontend) (pools []render.Pool) {
	for _, mode := range []render.Mode{render.HTTP, render.TCP} {
		if !slices.ContainsFunc(frontends, func(f render.Frontend) bool { return f.Mode == mode }) {
			continue
		}
		for _, check := range []spec.HealthType{spec.HealthNone, spec.HealthTCP, spec.HealthHTTP} {
			pool := compile.Pool(spec.Service{Health: spec.Health{Type: check}}, nil, nil)
			pool.Mode = mode
			pools = append(pools, pool)
		}
	}
	return pools
}

func (v View) compileCertificates(secret []byte) *certs.Pool {
	return v.poolOf(certificates.All(v, primary), secret)
}

func (v View) poolOf(rows iter.Seq[*certificate], secret []byte) *certs.Pool {
	pool := &certs.Pool{At: time.Now(), Secret: secret}
	for _, l := range v.Setup().LoadedListeners() {
		if l.ByName {
			pool.ByName.Add(l.Name)
		}
	}
	for c := range rows {
		pool.Offers = append(pool.Offers, certs.Offer{
			Bundle:   c.Bundle,
			Owner:    c.Owner,
			Name:     c.Name,
			Listener: c.Listener,
			Serves:   c.hosts(),
			Fallback: c.fallbackRank(),
		})
	}
	return pool
}

// fallbackRank is a certificate's claim to the clients that no other fits.
func (c *certificate) fallbackRank() int {
	switch {
	case c.Default && c.Owner == ConfigOwner:
		return 3
	case c.Default:
		return 2
	case c.Owner == ConfigOwner:
		return 1
	default:
		return 0
	}
}
