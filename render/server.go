package render

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/netip"
	"path"
	"strconv"
	"strings"

	"github.com/haproxytech/client-native/v5/config-parser/params"
	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	"github.com/haproxytech/client-native/v5/config-parser/types"

	"github.com/lbctl/lbctl/internal/address"
)

// Server is one endpoint of a backend.
type Server struct {
	Name    string
	Address netip.AddrPort
	// Socket is the path of a Unix socket, in place of Address. Only a reload can change it.
	Socket string
	// Weight is from 0 to 256. At 0 the server gets sticky clients only.
	Weight int
	// MaxConn, if it is not zero, stands for the pool's.
	MaxConn int
	Admin   Admin
	// Backup takes traffic only while no other server can.
	Backup bool
	// Down keeps a checked server out of rotation after a start or reload,
	// until its check passes. Any other stays in until as many checks fail as [Check.Fall] says.
	Down bool
	// Unchecked is a server whose health check someone has turned off. It
	// describes live state, for [Diff] to repair, and is not rendered.
	Unchecked bool
	// Generation tells one run of the server from the next, and is not
	// rendered. When it changes, [Diff] makes the server pass its check anew.
	Generation uint64
}

// Admin is a server's administrative state.
type Admin uint8

// The administrative states.
const (
	Ready Admin = iota // takes traffic
	Drain              // takes sticky clients only; the files say this as weight 0
	Maint              // takes no traffic, and is not checked
)

// String returns HAProxy's word for the state.
func (a Admin) String() string {
	switch a {
	case Ready:
		return "ready"
	case Drain:
		return "drain"
	default:
		return "maint"
	}
}

func (s *section) server(g Global, p Pool, server Server, id int) {
	if server.Admin == Drain {
		server.Weight = 0
	}
	options := serverOptions(g, p, server, id)
	if server.Admin == Maint {
		options = append(options, serverWords("disabled")...)
	}
	if p.reuses(g) {
		options = append(options, &params.ServerOptionWord{Name: `"${` + poolNameVariable + `[*]}"`})
	}
	s.add(&parsers.Server{}, types.Server{Name: server.Name, Address: server.target(), Params: options})
}

// serverOptions serves the file and "add server" alike. The latter ignores
// default-server, so each server spells out all that it needs.
func serverOptions(g Global, p Pool, s Server, id int) []params.ServerOption {
	options := []params.ServerOption{&params.ServerOptionValue{Name: "weight", Value: strconv.Itoa(s.Weight)}}
	flag := func(set bool, name string) {
		if set {
			options = append(options, &params.ServerOptionWord{Name: name})
		}
	}
	value := func(set bool, name, value string) {
		if set {
			options = append(options, &params.ServerOptionValue{Name: name, Value: value})
		}
	}
	number := func(name string, n int) { value(n > 0, name, strconv.Itoa(n)) }

	number("id", id)
	flag(s.Backup, "backup")
	number("maxconn", cmp.Or(s.MaxConn, p.MaxConn))
	value(p.SlowStart > 0, "slowstart", duration(p.SlowStart))
	flag(p.SendProxy == 1, "send-proxy")
	flag(p.SendProxy == 2, "send-proxy-v2")
	value(p.HTTP2, "proto", "h2")
	value(p.HTTP2, "ws", "h1") // few servers take a WebSocket over HTTP/2
	t := p.ServerTLS
	if t != nil {
		flag(true, "ssl")
		value(t.Insecure, "verify", "none")
		value(!t.Insecure, "verify", "required")
		value(!t.Insecure, "ca-file", t.caFile(g))
		value(t.Certificate != "", "crt", path.Join(g.Dir, t.certificateFile()))
		value(!t.Insecure, "verifyhost", t.Name)
		value(t.Name != "", "sni", "str("+t.Name+")")
		// From 3.3 on the default is the request's Host. A variable that is never set sends none, on every version.
		value(t.Name == "", "sni", "var(txn.lbctl_unset)")
		value(p.HTTP2, "alpn", "h2")
	}
	if c := p.Check; c != nil {
		flag(true, "check")
		value(c.Interval > 0, "inter", duration(c.Interval))
		value(c.DownInterval > 0, "downinter", duration(c.DownInterval))
		number("rise", c.Rise)
		number("fall", c.Fall)
		// A check on another port is plain HTTP/1.1. On the same one it speaks as traffic does.
		// HAProxy would infer that only for a server in the file.
		number("port", c.Port)
		flag(c.Port == 0 && t != nil, "check-ssl")
		flag(c.Port == 0 && p.SendProxy > 0, "check-send-proxy")
		value(c.Port == 0 && t != nil && t.Name != "", "check-sni", cmp.Or(t, &ServerTLS{}).Name)
		value(c.Port == 0 && t != nil && p.HTTP2, "check-alpn", "h2")
		value(c.Port != 0 && p.HTTP2 && c.Path != "", "check-proto", "h1")
	}
	return options
}

func (s Server) target() string {
	if s.Socket != "" {
		return "unix@" + s.Socket
	}
	return s.Address.String()
}

func (s Server) checkTarget() error {
	if s.Socket != "" && !s.Address.IsValid() {
		return address.CheckSocket(s.Socket)
	}
	return checkAddress(s.Address)
}

func serverWords(text string) []params.ServerOption {
	var options []params.ServerOption
	for word := range strings.FieldsSeq(text) {
		options = append(options, &params.ServerOptionWord{Name: word})
	}
	return options
}

// serverTemplate is the part of a pool's settings that is written on its server lines.
func serverTemplate(p Pool) string {
	return params.ServerOptionsString(serverOptions(Global{}, p, Server{}, 0))
}

// serverIDs gives the servers of a hashing pool, which must be in order, ids
// that come from their names. HAProxy places a server on the ring by its id,
// and would otherwise number them as they arrive, and anew at each reload.
func (p Pool) serverIDs(servers []Server) map[string]int {
	if !p.hashes() {
		return nil
	}
	const limit = 1<<20 - 1 // higher bits do not reach the ring
	ids := map[string]int{}
	taken := map[int]bool{}
	for _, s := range servers {
		id := 1 + int(crc32.ChecksumIEEE([]byte(s.Name))%limit)
		for taken[id] {
			id = 1 + id%limit
		}
		ids[s.Name] = id
		taken[id] = true
	}
	return ids
}

// stateRows returns the backend's rows for the server state file.
//
// The file is ours, and never HAProxy's own dump: a dump would carry a drain's
// weight 0 across the very reload that is meant to end it. A server with no row
// would start as up, and be taken out by its first failed check.
func stateRows(b Backend) (rows string, checked int) {
	const stopped, running = 0, 2
	if b.Pool.Check == nil {
		return "", 0
	}
	var text []byte
	for _, s := range b.Servers {
		if s.Admin != Ready {
			continue
		}
		state := running
		if s.Down {
			state = stopped
		}
		ip := "-"
		if s.Socket == "" {
			ip = s.Address.Addr().String()
		}
		// No admin flag, the config's own weight, and checks that are enabled and have not run.
		text = fmt.Appendf(text, "0 %s 0 %s %s %d 0 %d %d 0 1 0 0 6 0 0 0 - %d -\n",
			b.Name, s.Name, ip, state, s.Weight, s.Weight, s.Address.Port())
	}
	return string(text), len(b.Servers)
}
