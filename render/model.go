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

// Config is everything that HAProxy is to run.
type Config struct {
	Global    Global
	Frontends []Frontend
	Backends  []Backend

	// Runtime holds the rules, and what lets services come with no reload. It is for lbctl's own loop: leave it zero.
	Runtime runtime
}

// Mode is the layer at which a frontend or backend works.
type Mode string

// The modes.
const (
	HTTP Mode = "http"
	TCP  Mode = "tcp"
)

// keyword begins a rule for each request or, in TCP mode, each connection.
func (m Mode) keyword() string {
	if m == TCP {
		return "tcp-request content"
	}
	return "http-request"
}
