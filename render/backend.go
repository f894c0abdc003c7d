package render

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strconv"

	"github.com/haproxytech/client-native/v5/config-parser/params"
	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/http"
	httpactions "github.com/haproxytech/client-native/v5/config-parser/parsers/http/actions"
	"github.com/haproxytech/client-native/v5/config-parser/types"
)

// Validate reports why the settings cannot be rendered. Whether HAProxy
// accepts the snippet, only HAProxy can tell.
func (p Pool) Validate() error {
	errs := []error{checkMode(p.Mode)}
	if p.Balance != "" && p.Balance != "roundrobin" && p.Balance != "leastconn" {
		errs = append(errs, fmt.Errorf("balance %q is not roundrobin or leastconn", p.Balance))
	}
	if p.Check != nil && p.Check.Path != "" {
		errs = append(errs, checkPath("health path", p.Check.Path))
	}
	if p.Cookie != nil {
		errs = append(errs, checkWord("cookie name", p.Cookie.Name, "-_."), checkText("cookie key", p.Cookie.Key))
		if p.Mode == TCP {
			errs = append(errs, errors.New("a sticky cookie needs HTTP"))
		}
	}
	return errors.Join(errs...)
}

// validate expects the servers in order.
func (b Backend) validate() error {
	errs := []error{checkWord("backend name", b.Name, "-_."), b.Pool.Validate()}
	for i, s := range b.Servers {
		if err := cmp.Or(checkName("server name", s.Name), checkAddress(s.Address)); err != nil {
			errs = append(errs, err)
		}
		if s.Weight < 0 || s.Weight > 256 {
			errs = append(errs, fmt.Errorf("weight %d of server %q is not from 0 to 256", s.Weight, s.Name))
		}
		if i > 0 && s.Name == b.Servers[i-1].Name {
			errs = append(errs, fmt.Errorf("two servers are named %q", s.Name))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("backend %q: %w", b.Name, err)
	}
	return nil
}

// pool writes all of a backend but its servers.
func (s *section) pool(g Global, name string, p Pool) {
	s.open("backend", name)
	s.mode(p.Mode)
	s.add(&parsers.Balance{}, types.Balance{Algorithm: cmp.Or(p.Balance, "roundrobin")})
	if p.Check != nil && p.Check.Path != "" {
		s.add(&parsers.OptionHttpchk{}, types.OptionHttpchk{})
		s.add(&http.Checks{}, types.Action(&httpactions.CheckSend{
			Method: "GET", URI: quote(p.Check.Path), Version: "HTTP/1.1",
			Header: []httpactions.CheckSendHeader{{Name: "Host", Format: name}},
		}))
	}
	if p.Cookie != nil {
		// Dynamic, because HAProxy 2.6 refuses "cookie" on a server added at run time.
		s.add(&parsers.Cookie{}, types.Cookie{Name: p.Cookie.Name, Type: "insert", Dynamic: true, Indirect: true, Nocache: true, Httponly: true})
		s.set("dynamic-cookie-key", quote(p.Cookie.Key))
	}
	if g.guest().HasStateFile {
		s.set("server-state-file-name", quote(path.Join(g.Dir, stateFile)))
	}
	s.snippet(p.Snippet)
}

func (s *section) server(p Pool, server Server) {
	if server.Admin == Drain {
		server.Weight = 0
	}
	options := serverOptions(p, server)
	if server.Admin == Maint {
		options = append(options, &params.ServerOptionWord{Name: "disabled"})
	}
	s.add(&parsers.Server{}, types.Server{Name: server.Name, Address: server.Address.String(), Params: options})
}

// serverOptions serves the file and "add server" alike. The latter ignores
// default-server, so each server spells out all that it needs.
func serverOptions(p Pool, s Server) []params.ServerOption {
	options := []params.ServerOption{&params.ServerOptionValue{Name: "weight", Value: strconv.Itoa(s.Weight)}}
	number := func(name string, n int) {
		if n > 0 {
			options = append(options, &params.ServerOptionValue{Name: name, Value: strconv.Itoa(n)})
		}
	}
	if c := p.Check; c != nil {
		options = append(options, &params.ServerOptionWord{Name: "check"})
		if c.Interval > 0 {
			options = append(options, &params.ServerOptionValue{Name: "inter", Value: duration(c.Interval)})
		}
		number("rise", c.Rise)
		number("fall", c.Fall)
	}
	return options
}

// downRows returns the backend's rows for the server state file.
//
// The file is ours, and never HAProxy's own dump: a dump would carry a drain's
// weight 0 across the very reload that is meant to end it.
func downRows(b Backend) (rows string, checked int) {
	if b.Pool.Check == nil {
		return "", 0
	}
	var text []byte
	for _, s := range b.Servers {
		if s.Down && s.Admin == Ready {
			// Stopped, with no admin flag, the config's own weight, and checks enabled.
			text = fmt.Appendf(text, "0 %s 0 %s %s 0 0 %d %d 0 1 0 0 6 0 0 0 - %d -\n",
				b.Name, s.Name, s.Address.Addr(), s.Weight, s.Weight, s.Address.Port())
		}
	}
	return string(text), len(b.Servers)
}

// serverTemplate is the part of a pool's settings that is written on its server lines.
func serverTemplate(p Pool) string {
	return params.ServerOptionsString(serverOptions(p, Server{}))
}
