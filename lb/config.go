package lb

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"strings"
	"time"

	clone "github.com/huandu/go-clone/generic"
	"github.com/sirupsen/logrus"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/render"
)

// Config configures a [Controller]. It may have no Listeners, if a [Snapshot] is to bring them.
// The JSON names are the keys of lbctl's config file.
type Config struct {
	// StateDir holds the config, the sockets and the stored state. Default ".lbctl".
	StateDir string `json:"state_dir,omitempty"`
	// Readd says how a re-added endpoint is confirmed. Default [ReaddReload].
	Readd ReaddMode `json:"readd,omitempty"`
	// ReloadInterval is the least time between reloads. Default 1s.
	ReloadInterval time.Duration `json:"reload_interval,omitempty"`
	// AuditInterval is how often all of HAProxy's live state is checked. Default 2s.
	AuditInterval time.Duration `json:"audit_interval,omitempty"`

	// AccessLog is "stdout", "file:" and a path, a syslog server's "IP:port" (UDP), or the path of a syslog socket.
	// Default: none.
	AccessLog string `json:"access_log,omitempty"`
	// AccessLogFormat is the form of its lines. Default [LogText].
	AccessLogFormat LogFormat `json:"access_log_format,omitempty"`
	// RequestID names a header that gives each request and its response an id, which the access log shows. Default: none.
	RequestID string   `json:"request_id,omitempty"`
	Snippets  Snippets `json:"snippets,omitzero"`

	HAProxy   HAProxy    `json:"haproxy,omitzero"`
	ACME      ACME       `json:"acme,omitzero"`
	Listeners []Listener `json:"listeners,omitempty"`
	// RuleSets are rules by name, which any listener, service or route can take with Use, whoever owns it.
	RuleSets map[string]Rules `json:"rule_sets,omitempty"`
	// Services belong to the owner "config".
	Services []Service `json:"services,omitempty"`
	// Sources each own what they report. The rows of one that is no longer listed are removed.
	Sources []Source `json:"-"`
	// SourceOptions is keyed by the name of the source.
	SourceOptions map[string]SourceOptions `json:"-"`

	// Logger gets a line for each change and each problem and, at the debug level, each command sent to HAProxy.
	// It is called in order, from a goroutine of its own, so a hook may call the Controller. Nil logs nothing.
	Logger logrus.FieldLogger `json:"-"`
}

const (
	defaultBinary = "haproxy"
	logFilePrefix = "file:"
)

// Validate reports every fault in the config, each as a [*FieldError].
func (c Config) Validate() error {
	c, err := c.withDefaults()
	if err != nil {
		return err
	}
	var f fault.List
	global := render.Global{Dir: c.StateDir}
	if err := global.Validate(); err != nil {
		f.Add("state_dir", fmt.Errorf("%w: set it to another, such as /var/lib/lbctl", err))
	}
	// Each of these is checked beside a folder that is fine, so that its fault is its own.
	confinement := haproxy.Confinement(render.Global{Dir: c.StateDir, Snippet: c.Snippets.Global})
	f.Add("snippets.global", render.Global{Dir: "/", Confinement: confinement}.Validate())
	f.Add("snippets.defaults", render.Global{Dir: "/", Defaults: c.Snippets.Defaults}.Validate())
	f.Add("access_log", c.validateAccessLog())
	f.Add("access_log_format", c.validateLogFormat())
	f.Add("request_id", render.Global{Dir: "/", RequestID: c.RequestID}.Validate())

	f.Add("readd", valid.OneOf(c.Readd, ReaddReload, ReaddRuntime))
	f.Add("reload_interval", valid.Duration(c.ReloadInterval))
	f.Add("audit_interval", valid.Duration(c.AuditInterval))
	f.Add("haproxy.max_old_workers", valid.Count(c.HAProxy.MaxOldWorkers, 1000))

	for i, l := range c.Listeners {
		f.AddAt("listeners", i, validate.Listener(l, c.Listeners[:i], global))
	}
	f.Add("rule_sets", validate.RuleSets(c.RuleSets))
	f.Add("acme", validate.ACME(c.ACME, c.Listeners))
	if c.HAProxy.Exporter != "" {
		f.Add("haproxy.exporter", validate.Listener(compile.Exporter(c.HAProxy.Exporter), c.Listeners, global))
	}
	f.Add("", validateSources(c.Sources))
	f.Add("", validate.Services(c.Services, compile.Listeners(c.Listeners)))
	return f.Err()
}

func (c Config) validateLogFormat() error {
	switch {
	case c.AccessLogFormat == "":
		return nil
	case c.AccessLogFormat != LogJSON:
		return valid.OneOf(c.AccessLogFormat, LogText, LogJSON)
	case c.AccessLog == "":
		return errors.New("there is no log to format: set access_log too")
	default:
		return render.Global{Dir: "/", JSONLog: true, Defaults: c.Snippets.Defaults}.Validate()
	}
}

func (c Config) validateAccessLog() error {
	to := c.AccessLog
	if path, isFile := strings.CutPrefix(to, logFilePrefix); isFile {
		if c.HAProxy.MasterSocket != "" {
			return errors.New("a file needs an HAProxy that lbctl has started: use stdout or syslog")
		}
		if !filepath.IsAbs(path) {
			return fmt.Errorf("%.300q is not the full path of a file", path)
		}
		return nil
	}
	_, err := netip.ParseAddrPort(to)
	if err != nil && to != "" && to != "stdout" && !filepath.IsAbs(to) {
		return fmt.Errorf("%.300q is not stdout, file:PATH, an IP address and port, or the full path of a socket", to)
	}
	return render.Global{Dir: "/", AccessLog: to}.Validate()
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
	c.SourceOptions = maps.Clone(c.SourceOptions)
	c.Readd = cmp.Or(c.Readd, ReaddReload)
	c.ReloadInterval = cmp.Or(c.ReloadInterval, time.Second)
	c.AuditInterval = cmp.Or(c.AuditInterval, 2*time.Second)
	c.HAProxy.Binary = cmp.Or(c.HAProxy.Binary, defaultBinary)
	c.HAProxy.MaxOldWorkers = cmp.Or(c.HAProxy.MaxOldWorkers, 16)
	if c.ACME.DNS.Client != nil {
		c.ACME.DNS.Provider = cmp.Or(c.ACME.DNS.Provider, fmt.Sprintf("%T", c.ACME.DNS.Client))
	}
	c.RuleSets = clone.Clone(c.RuleSets)
	c.Listeners = clone.Clone(c.Listeners)
	for i := range c.Listeners {
		c.Listeners[i].Protocol = cmp.Or(c.Listeners[i].Protocol, HTTP)
	}
	return c, nil
}
