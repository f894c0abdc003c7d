package render

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"strings"

	"github.com/haproxytech/client-native/v5/config-parser/params"
	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	httpactions "github.com/haproxytech/client-native/v5/config-parser/parsers/http/actions"
	"github.com/haproxytech/client-native/v5/config-parser/types"
)

// handingOff holds in an old worker. The variable is set before a final stop,
// when no newer worker will exist to hand anything to.
const handingOff = "{ stopping } !{ var(proc.lbctl_last) -m found }"

func (f Frontend) validate() error {
	errs := []error{checkWord("frontend name", f.Name, "-_."), checkMode(f.Mode), checkAddress(f.Bind)}
	for key, value := range f.Routes {
		if err := checkEntry(key, value); err != nil {
			errs = append(errs, err)
			break
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("frontend %q: %w", f.Name, err)
	}
	return nil
}

func checkMode(m Mode) error {
	if m != HTTP && m != TCP {
		return fmt.Errorf("mode %q is neither http nor tcp", m)
	}
	return nil
}

func checkAddress(a netip.AddrPort) error {
	if !a.IsValid() || a.Port() == 0 || a.Addr().Zone() != "" {
		return fmt.Errorf("%q is not an IP address and a port", a.String())
	}
	return nil
}

// frontend writes a frontend, and the backend through which it hands off.
//
// An old worker takes no commands, so it cannot learn of a drain, yet its
// keep-alive clients can still send it requests. It therefore never picks a
// server. It passes each request, untouched, to the frontend's private socket,
// which after a reload belongs to the current worker.
func (s *section) frontend(g Global, f Frontend) {
	name := defaultsName + ":" + f.Name
	handoff := name + ":handoff"
	// The master binds the socket as root and outside any chroot. Workers connect from within, as their own user.
	outside := path.Join(g.Dir, handoffSocket(f.Name))
	inside := outside
	if root := g.guest().Chroot; root != "" {
		inside = "/lbctl-" + handoffSocket(outside)
		outside = path.Join(root, inside)
	}
	private := []params.BindOption{&params.BindOptionValue{Name: "mode", Value: "600"}, &params.BindOptionWord{Name: "accept-proxy"}}
	if user := g.guest().User; user != "" && strings.Trim(user, "0123456789") == "" {
		private = append(private, &params.BindOptionValue{Name: "uid", Value: user})
	} else if user != "" {
		private = append(private, &params.BindOptionValue{Name: "user", Value: quote(user)})
	}

	s.open("frontend", name)
	s.mode(f.Mode)
	s.add(&parsers.Bind{}, types.Bind{Path: f.Bind.String()})
	s.add(&parsers.Bind{}, types.Bind{Path: quote("unix@" + outside), Params: private})
	if f.Mode == HTTP {
		s.request(&httpactions.Allow{Cond: "if", CondTest: handingOff})
		s.request(&httpactions.SetHeader{Name: "X-Forwarded-For", Fmt: "%[src]"})
		s.routeHTTP(g.MapPath(f.Name))
	}
	s.useBackend(handoff, "if "+handingOff)
	if f.Mode == HTTP {
		s.useBackend("%[var(txn.lbctl_route)]", "")
		s.set("default_backend", noRouteBackend)
	} else {
		s.useBackend("%[str(/),map_beg("+g.MapPath(f.Name)+")]", "")
	}

	s.open("backend", handoff)
	s.mode(f.Mode)
	if f.Mode == HTTP {
		// A kept connection would stay with a worker that may be old by its next use.
		s.option("http-server-close")
		s.add(&parsers.HTTPReuse{}, types.HTTPReuse{ShareType: "never"})
	}
	// The current worker enforces the service's own timeouts.
	s.timeout("server", "24d")
	s.timeout("tunnel", "24d")
	s.add(&parsers.Server{}, types.Server{Name: "current", Address: quote("unix@" + inside), Params: []params.ServerOption{
		&params.ServerOptionWord{Name: "send-proxy-v2"},
	}})
}
