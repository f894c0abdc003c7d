package validate

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// Listener checks a listener, and that it does not clash with the earlier ones.
func Listener(l spec.Listener, earlier []spec.Listener, global render.Global) error {
	var f fault.List
	f.Add("name", valid.Name(l.Name))
	f.Add("protocol", valid.OneOf(l.Protocol, spec.HTTP, spec.HTTPS, spec.TCP, spec.TLS, spec.SNI))
	f.Add("client_timeout", valid.Duration(l.ClientTimeout))
	f.Add("trusted_proxies", checkRanges(l.TrustedProxies))
	f.Add("use", checkUse(l.Use))
	f.Add("", checkListenerTLS(l))
	if l.RedirectHTTPS && cmp.Or(l.Protocol, spec.HTTP) != spec.HTTP {
		f.Add("redirect_https", errors.New("only an http listener can redirect"))
	}
	f.Add("hsts", checkHSTS(l))
	bind, err := address.ParseBind(l.Bind)
	f.Add("bind", err)
	for _, other := range earlier {
		if other.Name == l.Name {
			f.Add("name", fmt.Errorf("two listeners are named %.300q", l.Name))
		}
		// HAProxy would bind both, and share the connections between them.
		if taken, _ := address.ParseBind(other.Bind); err == nil && taken == bind {
			f.Add("bind", fmt.Errorf("listener %.300q is on %s already", other.Name, bind))
		}
	}
	if len(f) == 0 {
		f.Add("", compile.Frontend(l).Validate(global))
	}
	return f.Err()
}

func checkListenerTLS(l spec.Listener) error {
	var f fault.List
	if len(l.Certificates) > 0 && !compile.EndsTLS(l.Protocol) {
		f.Add("certificates", errors.New("only an https or tls listener has them"))
	}
	if (l.ACME || l.ClientCAFile+l.ClientCA != "") && !compile.EndsTLS(l.Protocol) {
		f.Add("protocol", errors.New("must be https or tls, for acme or a client CA"))
	}
	if l.ClientCA != "" {
		_, err := certs.Authorities(l.ClientCA)
		f.Add("client_ca", err)
	}
	if l.ClientOptional && l.ClientCA+l.ClientCAFile == "" {
		f.Add("client_optional", errors.New("needs client_ca or client_ca_file"))
	}
	if l.ClientCA != "" && l.ClientCAFile != "" {
		f.Add("client_ca", errors.New("cannot go with client_ca_file"))
	}
	return f.Err()
}

func checkHSTS(l spec.Listener) error {
	switch {
	case l.HSTS == 0:
		return nil
	case l.Protocol != spec.HTTPS:
		return errors.New("browsers heed it only from an https listener")
	case l.HSTS < time.Second:
		return errors.New("it must be at least 1s")
	default:
		return nil
	}
}

// OwnedListener checks a listener that comes from a snapshot.
func OwnedListener(l spec.Listener, stateDir string) error {
	if len(l.Certificates)+len(l.ErrorPageFiles) > 0 || l.ClientCAFile != "" || l.ACME {
		return errors.New("files and acme are only for a listener of the config")
	}
	return Listener(l, nil, render.Global{Dir: stateDir})
}
