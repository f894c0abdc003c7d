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
	// AccessLog is "stdout", or a syslog server's address or socket. Empty logs nothing.
	AccessLog string
	// HTTPSPort replaces the port, if a request's host has one, in a redirect to HTTPS.
	HTTPSPort uint16
	// Snippet goes at the end of the global section, and may open sections of its own.
	Snippet string
	// Defaults is a snippet for the defaults of our frontends and backends.
	Defaults string
	// Confinement is what Snippet does to the workers. It overrides what Guest says.
	Confinement Confinement
}

// Confinement is what keeps workers from reaching the sockets in [Global.Dir], through which they hand off.
type Confinement struct {
	// Chroot and User are as in [Guest].
	Chroot, User string
	// SocketDir is a folder for those sockets, if the workers have no chroot and their user cannot enter Dir.
	SocketDir string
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
	// SNI routes a TCP frontend by the name in the TLS handshake, which it passes through.
	SNI bool
	// AcceptProxy requires the PROXY protocol of every client.
	AcceptProxy bool
	// Trusted lists the clients whose X-Forwarded headers are believed.
	Trusted []netip.Prefix
	// ClientTimeout is how long a client may be silent. Zero means a minute.
	ClientTimeout time.Duration
	// ErrorPages has the HTML for the statuses that HAProxy itself answers with.
	ErrorPages map[int]string
	Snippet    string

	// Routes is the frontend's map, from [Match.Key] to [Target.Value]. It can change at run time.
	Routes map[string]string
	// TLS, if set, ends TLS here. What is in it can change at run time.
	TLS *TLS
}

// TLS is a frontend's certificates.
type TLS struct {
	// Default is for a client whose server name no other has. Its Hosts are ignored.
	Default      Certificate
	Certificates []Certificate
}

// Certificate is a chain with its private key.
type Certificate struct {
	// ID is letters and digits that change whenever PEM or Hosts do.
	ID  string
	PEM string
	// Hosts are the server names that get it. No two certificates with one kind of key may share one.
	Hosts []string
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
	// Balance is "roundrobin", which is the default, "leastconn", or a
	// consistent hash of "source", "uri" or "header".
	Balance string
	// HashHeader is the header that "header" hashes.
	HashHeader string
	// Check is the health check. Nil turns checks off.
	Check *Check
	// Cookie keeps each client on one server. Nil turns that off.
	Cookie *Cookie

	// HTTP2 speaks HTTP/2 to the servers, and ServerTLS speaks TLS.
	HTTP2     bool
	ServerTLS *ServerTLS
	// SendProxy is the version of the PROXY protocol to send: 1, 2, or 0 for none.
	SendProxy int
	// MaxConn bounds each server's requests in flight, and SlowStart is the time for a new one to reach its weight.
	MaxConn   int
	SlowStart time.Duration
	Timeouts  Timeouts
	// Retries bounds the further tries of a failed request. Nil means 3.
	Retries *int
	// Replay says which requests are tried again after a server may have acted
	// on them: "idempotent", which is the default, "all" or "none".
	Replay string

	Rules   []Rules
	Snippet string
}

// ServerTLS is how to reach servers over TLS.
type ServerTLS struct {
	// Name is the server name to ask for, and to verify.
	Name string
	// CAFile has the authorities to trust. Empty means the system's.
	CAFile   string
	Insecure bool
}

// Timeouts are a backend's. Zero values leave the defaults in force.
type Timeouts struct {
	Connect, Response, Queue, Tunnel time.Duration
}

// Rules say what to do to a backend's requests.
type Rules struct {
	// Tag confines them to the routes whose [Target] has it. Empty means every request.
	Tag           string
	Allow         []netip.Prefix
	RedirectHTTPS bool
	// StripPrefix is taken off the path.
	StripPrefix string
	// The headers are set or, if their value is empty, deleted.
	RequestHeaders, ResponseHeaders map[string]string
	ErrorPages                      map[int]string
}

// Check is a health check. Zero values leave HAProxy's defaults in force.
type Check struct {
	// Path makes it an HTTP check. Without one, it only opens a connection.
	Path string
	// Method defaults to GET, and Host to the backend's name.
	Method, Host string
	// Status lists the codes that pass, as in "200,300-399". Body is text that the answer must have.
	Status, Body string
	// Port is the one to check, if it is not the server's.
	Port              int
	Interval, Timeout time.Duration
	Rise, Fall        int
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
