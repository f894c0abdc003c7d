// Package compile turns each definition of package spec into the form that the packages render, route and rules take.
// It does no I/O. A definition that is not valid compiles too, so that validation can ask those packages what is wrong.
package compile

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// Service returns what routing needs to know of a service.
func Service(s spec.Service, listeners route.Listeners) route.Service {
	return route.Service{Name: s.Name, Mode: Mode(s, listeners), Rules: s.Rules}
}

// Mode returns the layer at which a service is balanced. Without a Protocol, that is its first listener's.
func Mode(s spec.Service, listeners route.Listeners) render.Mode {
	if s.Protocol == spec.TCP {
		return render.TCP
	}
	if s.Protocol == "" {
		for _, r := range s.Routes {
			if on := listeners.For(r.Listener); len(on) > 0 {
				return on[0].Mode()
			}
		}
	}
	return render.HTTP
}

// Pool gives the settings the form in which they are rendered. The secret keys its sticky cookie, unless it has its own.
func Pool(s spec.Service, listeners route.Listeners, secret []byte) render.Pool {
	return render.Pool{
		Mode:          Mode(s, listeners),
		Balance:       string(cmp.Or(s.Balance, spec.RoundRobin)),
		HashHeader:    s.HashHeader,
		Check:         Check(s.Health),
		Cookie:        cookie(s.Sticky, s.Name, secret),
		HTTP2:         s.Protocol == spec.HTTP2 || s.Protocol == spec.GRPC,
		SendProxy:     s.SendProxy,
		Compress:      s.Compress,
		MaxConn:       s.MaxConn,
		SlowStart:     s.SlowStart,
		Timeouts:      timeouts(s.Timeouts),
		Retries:       s.Retries,
		RetryOn:       slices.Compact(slices.Sorted(slices.Values(s.RetryOn))),
		RetryTimeouts: s.RetryTimeouts,
		ServerTLS:     serverTLS(s.TLS),
		Replay:        string(cmp.Or(s.Replay, spec.ReplayIdempotent)),
		Defaults:      s.Defaults,
		Snippet:       s.Snippet,
	}
}

func timeouts(t spec.Timeouts) render.Timeouts {
	return render.Timeouts{Connect: t.Connect, Response: t.Response, Queue: t.Queue, Tunnel: t.Tunnel}
}

func serverTLS(t *spec.EndpointTLS) *render.ServerTLS {
	if t == nil {
		return nil
	}
	out := &render.ServerTLS{Name: t.ServerName, CAFile: t.CAFile, Insecure: t.Insecure}
	if t.CA != "" {
		out.CA, _ = certs.Authorities(t.CA)
	}
	if t.Certificate != "" {
		bundle, _ := certs.Parse(t.Certificate)
		out.Certificate = bundle.PEM
	}
	return out
}

func cookie(s spec.Sticky, service string, secret []byte) *render.Cookie {
	if s.Cookie == "" {
		return nil
	}
	if s.Secret != "" {
		secret = []byte(s.Secret)
	}
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(service))
	return &render.Cookie{
		Name:     s.Cookie,
		Key:      hex.EncodeToString(mac.Sum(nil)[:16]),
		Path:     s.Path,
		Domain:   s.Domain,
		MaxAge:   s.MaxAge,
		SameSite: string(s.SameSite),
	}
}
