// Package render turns a model of HAProxy's configuration into its files, and
// works out how to take a running HAProxy from one model to another.
//
// The package is pure: it does no I/O, and equal models give equal bytes
// whatever the order of their frontends, backends and servers. Its functions
// do not change their arguments, and may be called concurrently.
//
// Every value is validated or quoted, so text from users stays text. Snippets
// are the exception: they are configuration, and are written as given.
package render

import (
	"net/netip"
	"time"
)

// Config is everything that HAProxy is to run.
type Config struct {
	Global    Global
	Frontends []Frontend
	Backends  []Backend
}

// Global holds the settings that belong to no one frontend or backend.
type Global struct {
	// Dir is the absolute path of the folder for the files and sockets.
	Dir string
	// Guest is set when HAProxy also loads a config of the user's own.
	Guest *Guest
}

// Guest is what our file must know of the user's config, which it is loaded beside.
type Guest struct {
	// Chroot and User are the folder that workers are confined to, and the name or id that they run as.
	Chroot, User string
	// HasStateFile is whether that config names a server-state-file, of which HAProxy takes only one.
	HasStateFile bool
	// Version is any text that changes when that config does, if that is to cause a reload.
	Version string
}

// Mode is the layer at which a frontend or backend works.
type Mode string

// The modes.
const (
	HTTP Mode = "http"
	TCP  Mode = "tcp"
)

// Frontend accepts connections and routes them to backends.
type Frontend struct {
	Name string
	// Bind is the address to listen on.
	Bind netip.AddrPort
	Mode Mode
	// Routes is the frontend's map: [Match.Key] to the name of a backend.
	Routes map[string]string
}

// Backend is a pool of servers.
type Backend struct {
	Name string
	// Pool holds the settings, which only a reload can change.
	Pool Pool
	// Servers can change at run time.
	Servers []Server
}

// Pool holds the settings of a backend.
type Pool struct {
	Mode Mode
	// Balance is "roundrobin" or "leastconn". Empty means "roundrobin".
	Balance string
	// Check is the health check. Nil turns checks off.
	Check *Check
	// Cookie keeps each client on one server. Nil turns that off.
	Cookie  *Cookie
	Snippet string
}

// Check is a health check. Zero values leave HAProxy's defaults in force.
type Check struct {
	// Path makes it an HTTP check. Without one, it only opens a connection.
	Path       string
	Interval   time.Duration
	Rise, Fall int
}

// Cookie is a sticky cookie. Its value is a hash of Key and the server's address.
type Cookie struct {
	Name string
	Key  string
}

// Server is one endpoint of a backend.
type Server struct {
	Name    string
	Address netip.AddrPort
	// Weight is from 0 to 256. At 0 the server gets sticky clients only.
	Weight int
	Admin  Admin
	// Down keeps a checked server out of rotation after a start or reload,
	// until its check passes. HAProxy would otherwise assume that it is up.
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
