package spec

import (
	"time"
)

// Snippets are HAProxy config, written as given.
type Snippets struct {
	// Global ends the global section, and may open sections of its own, such as a userlist.
	Global string `json:"global,omitempty"`
	// Defaults applies to every listener and service.
	Defaults string `json:"defaults,omitempty"`
}

// LogFormat is the form of the access log.
type LogFormat string

// The forms of the access log.
const (
	LogText LogFormat = "text" // HAProxy's usual line
	LogJSON LogFormat = "json" // an object for each line, with the host and the cause of a failure
)

// ReaddMode says how a re-added endpoint is confirmed. Either way it returns to rotation through the socket.
type ReaddMode string

// The ways to confirm a re-add.
const (
	ReaddReload  ReaddMode = "reload"  // also force a reload, whatever the diff says
	ReaddRuntime ReaddMode = "runtime" // trust the read-back
)

// HAProxy says which HAProxy to control.
type HAProxy struct {
	// Binary is the program's path, or its name on PATH. Default "haproxy".
	Binary string `json:"binary,omitempty"`
	// BaseConfig is a config of your own, which HAProxy loads before ours and
	// which is never written. With MasterSocket it defaults to the files that
	// HAProxy says it has loaded.
	BaseConfig string `json:"base_config,omitempty"`
	// MasterSocket attaches to an HAProxy that someone else runs, which must
	// load haproxy.cfg from StateDir with a second -f. That HAProxy is reloaded,
	// but never started or stopped. Default: start and supervise one.
	MasterSocket string `json:"master_socket,omitempty"`
	// KeepRunning leaves HAProxy serving when Run returns.
	KeepRunning bool `json:"keep_running,omitempty"`
	// Exporter is an address, as for a [Listener], on which HAProxy serves its own Prometheus metrics. Default: none.
	Exporter string `json:"exporter,omitempty"`
	// MaxOldWorkers bounds the workers that reloads leave finishing their
	// connections. At the bound a reload ends one that has nothing in flight. If
	// there is none, a forced reload waits, and any other ends the oldest. Default 16.
	MaxOldWorkers int `json:"max_old_workers,omitempty"`
}

// SourceOptions say how far a lb.Source is believed.
type SourceOptions struct {
	// EmptyGrace is how long its removals wait when it comes back from an outage with half its rows or fewer. Default 30s.
	EmptyGrace time.Duration
	// AllowSnippets lets it define services that have a Snippet. Whoever can
	// write one can do all that HAProxy can, so by default such a service is rejected.
	AllowSnippets bool
}
