package lb

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lbctl/lbctl/render"
)

// Config configures a [Controller]. Only Listeners is required. The JSON names
// are the keys of lbctl's config file.
type Config struct {
	// StateDir holds the config, the sockets and the stored state. Default ".lbctl".
	StateDir string `json:"state_dir,omitempty"`
	// Readd says how a re-added endpoint is confirmed. Default [ReaddReload].
	Readd ReaddMode `json:"readd,omitempty"`
	// ReloadInterval is the least time between reloads. Default 1s.
	ReloadInterval time.Duration `json:"reload_interval,omitempty"`
	// AuditInterval is how often all of HAProxy's live state is checked. Default 2s.
	AuditInterval time.Duration `json:"audit_interval,omitempty"`

	HAProxy   HAProxy    `json:"haproxy,omitzero"`
	Listeners []Listener `json:"listeners,omitempty"`
	// Services belong to the owner "config".
	Services []Service `json:"services,omitempty"`
	// Sources each own what they report. The rows of one that is no longer listed are removed.
	Sources []Source `json:"-"`
	// EmptyGrace is, by source name, how long removals wait when a source comes
	// back from an outage with half its rows or fewer. Default 30s.
	EmptyGrace map[string]time.Duration `json:"-"`

	// Logger gets a line for each change and each problem. Nil logs nothing.
	Logger logrus.FieldLogger `json:"-"`
}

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
	// MaxOldWorkers bounds the workers that reloads leave finishing their
	// connections. At the bound a forced reload waits, and any other ends the
	// oldest worker. Default 16.
	MaxOldWorkers int `json:"max_old_workers,omitempty"`
}

const defaultBinary = "haproxy"

// Listener is a port on which HAProxy takes traffic.
type Listener struct {
	Name string `json:"name"`
	// Bind is an IP address and port, such as "127.0.0.1:8080" or "[::]:80".
	// A port alone means every IPv4 address.
	Bind string `json:"bind"`
	// Protocol is [HTTP] or [TCP]. Default HTTP.
	Protocol Protocol `json:"protocol,omitempty"`
}

// Protocol is what a listener or a service speaks.
type Protocol string

// The protocols.
const (
	HTTP Protocol = "http"
	TCP  Protocol = "tcp"
)

func (p Protocol) mode() render.Mode {
	if p == TCP {
		return render.TCP
	}
	return render.HTTP
}

// Validate reports every fault in the config, each as a [*FieldError].
func (c Config) Validate() error {
	c, err := c.withDefaults()
	if err != nil {
		return err
	}
	var f faults
	f.add("state_dir", c.global().Validate())
	f.add("readd", oneOf(c.Readd, ReaddReload, ReaddRuntime))
	f.add("reload_interval", checkDuration(c.ReloadInterval))
	f.add("audit_interval", checkDuration(c.AuditInterval))
	f.add("haproxy.max_old_workers", checkCount(c.HAProxy.MaxOldWorkers, 1000))
	if len(c.Listeners) == 0 {
		f.add("listeners", errors.New("at least one is required"))
	}
	for i, l := range c.Listeners {
		f.addAt("listeners", i, l.validate(c.Listeners[:i]))
	}
	f.add("", validateSources(c.Sources))
	f.add("", validateServices(c.Services, c.Listeners))
	return f.err()
}

func (l Listener) validate(earlier []Listener) error {
	var f faults
	f.add("name", checkName(l.Name))
	f.add("protocol", oneOf(l.Protocol, HTTP, TCP))
	bind, err := parseBind(l.Bind)
	f.add("bind", err)
	for _, other := range earlier {
		if other.Name == l.Name {
			f.add("name", fmt.Errorf("two listeners are named %q", l.Name))
		}
		// HAProxy would bind both, and share the connections between them.
		if taken, _ := parseBind(other.Bind); err == nil && taken == bind {
			f.add("bind", fmt.Errorf("listener %q is on %s already", other.Name, bind))
		}
	}
	return f.err()
}

// withDefaults returns a copy with every default filled in.
func (c Config) withDefaults() (Config, error) {
	c.StateDir = cmp.Or(c.StateDir, ".lbctl")
	for _, path := range []*string{&c.StateDir, &c.HAProxy.BaseConfig, &c.HAProxy.MasterSocket} {
		if *path == "" {
			continue
		}
		var err error
		if *path, err = filepath.Abs(*path); err != nil {
			return c, err
		}
	}
	c.EmptyGrace = maps.Clone(c.EmptyGrace)
	c.Readd = cmp.Or(c.Readd, ReaddReload)
	c.ReloadInterval = cmp.Or(c.ReloadInterval, time.Second)
	c.AuditInterval = cmp.Or(c.AuditInterval, 2*time.Second)
	c.HAProxy.Binary = cmp.Or(c.HAProxy.Binary, defaultBinary)
	c.HAProxy.MaxOldWorkers = cmp.Or(c.HAProxy.MaxOldWorkers, 16)
	c.Listeners = slices.Clone(c.Listeners)
	for i := range c.Listeners {
		c.Listeners[i].Protocol = cmp.Or(c.Listeners[i].Protocol, HTTP)
	}
	return c, nil
}
