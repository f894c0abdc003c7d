package render

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/haproxytech/client-native/v5/config-parser/params"
	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	httpactions "github.com/haproxytech/client-native/v5/config-parser/parsers/http/actions"
	"github.com/haproxytech/client-native/v5/config-parser/types"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// Global holds the settings that belong to no one frontend or backend.
type Global struct {
	// Dir is the absolute path of the folder for the files and sockets.
	Dir string
	// Base is set when HAProxy also loads a config of the user's own. It is for lbctl's own loop.
	Base *worker.BaseConfig
	// AccessLog is "stdout", or a syslog server's address or socket. Empty logs nothing.
	// "file:" and a path also logs to stdout, for the caller to copy there.
	AccessLog string
	// JSONLog makes each line of the access log a JSON object.
	JSONLog bool
	// RequestID, if set, names a header that carries an id for each request.
	RequestID string
	// HTTPSPort replaces the port, if a request's host has one other than 80, in a redirect to HTTPS.
	HTTPSPort uint16
	// Snippet goes at the end of the global section, and may open sections of its own.
	Snippet string
	// Defaults is a snippet for the defaults of our frontends and backends.
	Defaults string
	// Confinement is what Snippet does to the workers. It overrides what Base says. It is for lbctl's own loop.
	Confinement worker.Confinement
}

// Our own sections have a colon in their names, to stay clear of services.
const (
	httpDefaults   = "lbctl::http"
	httpFrontends  = "lbctl::frontends"
	defaultsName   = "lbctl::defaults"
	noRouteBackend = "lbctl::no-route"
)

// Validate reports why the settings cannot be rendered.
func (g Global) Validate() error {
	if !path.IsAbs(g.Dir) {
		return fmt.Errorf("folder %.300q is not an absolute path", g.Dir)
	}
	if err := checkText("folder", g.Dir); err != nil {
		return err
	}
	if i := strings.IndexAny(g.Dir, `,()[]'"\$%`); i >= 0 {
		return fmt.Errorf("folder %.300q contains %q, which HAProxy cannot take in the path of a map or socket", g.Dir, g.Dir[i])
	}
	if limit := maxSocketPath - len("/"+handoffSocket("")); len(g.Dir) > limit {
		return fmt.Errorf("folder %.300q is too long for a socket path: it has %d bytes, and the limit is %d",
			g.Dir, len(g.Dir), limit)
	}
	if err := g.validateLog(); err != nil {
		return err
	}
	if err := checkSnippet(g.Defaults); err != nil {
		return err
	}
	if unread := g.base().Unread; unread != "" {
		return errors.New("your own config is not wholly read: " + unread)
	}
	if err := g.validateBindPrefix(); err != nil {
		return err
	}
	c := g.confinement()
	if c.Chroot == "auto" {
		return errors.New(`"chroot auto" leaves an old worker no way to hand its requests on after a reload: ` +
			`name an empty folder in its place, such as "chroot /var/empty"`)
	}
	return checkText("the chroot, user or base config's version", c.Chroot+c.User+c.SocketDir+g.base().Version)
}

func (s *section) global(g Global, needs rules.Requirements) {
	s.open("global", "")
	s.add(&parsers.Socket{}, types.Socket{Path: quote(path.Join(g.Dir, AdminSocket)), Params: []params.BindOption{
		&params.BindOptionValue{Name: "mode", Value: "600"},
		&params.BindOptionValue{Name: "level", Value: "admin"},
	}})
	if !g.base().HasStateFile {
		s.set("server-state-file", quote(path.Join(g.Dir, stateFile)))
	}
	// HAProxy 3.4 would cut a worker's tunnels at the 51st reload.
	s.set("mworker-max-reloads", "2147483647")
	s.buffers(g, needs)
	if g.Base == nil {
		s.set("spread-checks", "5")
		// HAProxy sizes its tables by the descriptor limit, which is a billion in some containers.
		s.set("fd-hard-limit", "1048576")
	} else if g.Base.Version != "" {
		s.line("# beside a config of version " + g.Base.Version)
	}
}

func (g Global) base() worker.BaseConfig {
	if g.Base == nil {
		return worker.BaseConfig{}
	}
	return *g.Base
}

// hasUserFrontends reports whether a request may reach our backends through a frontend of the user's own.
func (g Global) hasUserFrontends() bool {
	return g.Base != nil || len(settingsIn(g.Snippet, "frontend"))+len(settingsIn(g.Snippet, "listen")) > 0
}

// confinement returns the one in force. "chroot /" confines nothing.
func (g Global) confinement() worker.Confinement {
	c := g.Confinement
	c.User = cmp.Or(c.User, g.base().User)
	c.Chroot = cmp.Or(c.Chroot, g.base().Chroot)
	c.BindPrefix = cmp.Or(g.base().BindPrefix, c.BindPrefix)
	if c.Chroot == "/" {
		c.Chroot = ""
	}
	return c
}

// firstChecks sets how soon a new worker, or a server added to it, is first
// checked: at once, but at no more than 10,000 checks a second.
// It returns the [Files.FirstChecks].
func (s *section) firstChecks(backends []*rendered) time.Duration {
	checked := 0
	for _, b := range backends {
		checked += b.checked
	}
	spread := time.Duration(1+checked/1000) * 100 * time.Millisecond
	s.set("max-spread-checks", duration(spread))
	if checked == 0 {
		return 0
	}
	return spread
}

func (s *section) defaults(g Global, name string) {
	s.open("defaults", name)
	s.timeout("connect", "5s")
	s.timeout("client", "60s")
	s.timeout("server", "60s")
	s.timeout("tunnel", "1h")
	s.timeout("http-request", "30s")
	s.timeout("http-keep-alive", "30s")
	// Without this a reload closes idle connections, under the requests that are on their way.
	s.option("idle-close-on-response")
	s.set("retries", "3")
	s.redispatch()
	s.loadState(g)
	s.option("allbackups")
	s.snippet(g.Defaults)
}

func (s *section) redispatch() {
	s.add(&parsers.OptionRedispatch{}, types.OptionRedispatch{Interval: new(int64(1))})
}

// loadState is for our defaults. Beside the user's own state file, each of our backends names and loads one itself.
func (s *section) loadState(g Global) {
	if !g.base().HasStateFile {
		s.add(&parsers.LoadServerStateFromFile{}, types.LoadServerStateFromFile{Argument: "global"})
	}
}

// noRoute writes the backend for the requests that no route takes.
func (s *section) noRoute(l *layout) {
	s.open("backend", noRouteBackend)
	s.mode(HTTP)
	if l.hasSpares() && l.global.AccessLog != "" {
		s.setVar("lbctl_service", "be_name", "")
	}
	s.loadMaps(l)
	s.request(&httpactions.Return{Status: new(int64(404)), ContentFormat: "default-errorfiles"})
}
