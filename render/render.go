package render

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// File is one file, to be written under [Global.Dir].
type File struct {
	// Name is the path from that folder, with slashes.
	Name string
	Data []byte
	// Secret has private keys or hashes of passwords, which only its owner may read.
	Secret bool
}

// Files is a rendered [Config].
type Files struct {
	// Config is the content of [ConfigFile].
	Config []byte
	// Support holds the files that the config refers to. One may refer to those after it, so install them last first.
	Support []File
	// Stamp is a hash of the global settings and the frontends. A worker shows its own in the variable proc.lbctl_stamp.
	Stamp string
	// FirstChecks is the longest that a worker takes to begin the health check of
	// a server, after its start or the server's adding. It is zero with no checks.
	FirstChecks time.Duration
}

// Render returns the files for c.
func Render(c Config) (Files, error) {
	return new(Renderer).Render(c)
}

// A Renderer is [Render] with a memory: it does not write again the backends
// that are as they were in its last call. It keeps references into that
// Config, which the caller must not modify afterwards. The zero value is ready,
// and is for one goroutine at a time. It is for lbctl's own loop.
type Renderer struct {
	global   Global
	backends map[string]*rendered
	// isForDiff leaves out the profiles, and what rules require of the whole config. Those follow from all
	// the backends, of which a diff may have only some, and they would bury the change.
	isForDiff bool
}

type rendered struct {
	Backend
	fingerprint, settingsID string
	// settings and servers are the text before the rules, and the text after them.
	settings, servers string
	state             string
	checked           int
}

// Render returns the files for c.
func (r *Renderer) Render(c Config) (Files, error) {
	if err := c.Global.Validate(); err != nil {
		return Files{}, err
	}
	frontends := sorted(c.Frontends, frontendName)
	if err := validateFrontends(c.Global, frontends); err != nil {
		return Files{}, err
	}
	backends, err := r.renderBackends(c)
	if err != nil {
		return Files{}, err
	}
	l := newLayout(c)
	if r.isForDiff {
		l.Profiles, l.required = false, rules.Requirements{}
	}
	profiles := l.profiles(backends)

	var config section
	config.text.WriteString("# Written by lbctl. Edits are overwritten.\n")
	config.global(c.Global, l.required)
	files := Files{Stamp: stamp(l.bare(), frontends), FirstChecks: config.firstChecks(backends)}
	config.identity(files.Stamp, frontends)
	config.frame(l, frontends)
	config.requirements(l)
	config.backends(backends, l)
	config.profiles(l, profiles) // last, so that HAProxy's first complaint is about a service, and not its profile
	files.Config = config.text.Bytes()

	for _, f := range frontends {
		routes := f.routeFiles(l.Shapes[rules.ListenerSection(f.Name)])
		files.Support = slices.Concat(files.Support, routes, f.certificateFiles(c.Global))
	}
	files.Support = slices.Concat(files.Support, l.files(backends, profiles))
	files.Support = slices.Concat(files.Support, serverTLSFiles(backends), stateFiles(c.Global, backends))
	return files, config.err
}

// validateFrontends expects them in order.
func validateFrontends(g Global, frontends []Frontend) error {
	for i, f := range frontends {
		if err := f.Validate(g); err != nil {
			return err
		}
		if i > 0 && f.Name == frontends[i-1].Name {
			return fmt.Errorf("two frontends are named %.300q", f.Name)
		}
	}
	return nil
}

// frame writes the end of the global settings, the defaults and the frontends.
func (s *section) frame(l *layout, frontends []Frontend) {
	s.snippet(l.global.Snippet)
	s.capabilities(l)
	s.separateSessions(frontends)
	s.timingTable()
	s.defaults(l.global, defaultsName)
	s.frontendDefaults(l.global)
	for _, f := range frontends {
		s.frontend(l.global, f, l)
	}
	s.noRoute(l)
	if (Pool{Mode: HTTP}).sharesHTTPLines(l.global) {
		s.usualDefaults(l, httpDefaults)
	}
}

// stamp returns the [Files.Stamp], given a layout with no rules. A worker's own maps tell of its rules and its backends.
func stamp(bare *layout, frontends []Frontend) string {
	var s section
	s.global(bare.global, bare.required)
	s.frame(bare, frontends)
	s.line(fmt.Sprint(bare.Profiles, bare.script()))
	return worker.Digest(s.text.String())
}

// identity writes the variables by which a worker tells which config it has.
func (s *section) identity(stamp string, frontends []Frontend) {
	var binds []string
	for _, f := range frontends {
		binds = append(binds, f.Bind.String())
	}
	s.line("set-var proc.lbctl_stamp str(" + stamp + ")")
	s.line("set-var proc.lbctl_binds str(/" + strings.Join(binds, "/") + ")")
}

func stateFiles(g Global, backends []*rendered) (files []File) {
	const stateFormat = "1\n"
	shared := []byte(stateFormat)
	for _, b := range backends {
		if name := g.stateFileOf(b.Name, b.Pool); name == stateFile {
			shared = append(shared, b.state...)
		} else {
			files = append(files, File{Name: name, Data: []byte(stateFormat + b.state)})
		}
	}
	return append(files, File{Name: stateFile, Data: shared})
}

func (r *Renderer) renderBackends(c Config) ([]*rendered, error) {
	if !reflect.DeepEqual(r.global, c.Global) {
		r.global = c.Global
		r.backends = nil
	}
	list := make([]*rendered, 0, len(c.Backends))
	kept := make(map[string]*rendered, len(c.Backends))
	for _, b := range sorted(c.Backends, backendName) {
		if kept[b.Name] != nil {
			return nil, fmt.Errorf("two backends are named %.300q", b.Name)
		}
		text, err := r.recallOrRender(b)
		if err != nil {
			return nil, err
		}
		list = append(list, text)
		kept[b.Name] = text
	}
	r.backends = kept
	return list, nil
}

func (r *Renderer) recallOrRender(b Backend) (*rendered, error) {
	b.Servers = sorted(b.Servers, serverName)
	if last := r.backends[b.Name]; last != nil && slices.Equal(last.Servers, b.Servers) && reflect.DeepEqual(last.Pool, b.Pool) {
		return last, nil
	}
	return r.renderBackend(b)
}

func (r *Renderer) renderBackend(b Backend) (*rendered, error) {
	if err := b.validate(); err != nil {
		return nil, err
	}
	var settings, servers section
	settings.pool(r.global, b.Name, b.Pool)
	servers.snippet(b.Pool.Snippet)
	ids := b.Pool.serverIDs(b.Servers)
	for _, server := range b.Servers {
		servers.server(r.global, b.Pool, server, ids[server.Name])
	}
	out := &rendered{Backend: b, settings: settings.text.String(), servers: servers.text.String()}
	out.fingerprint = fingerprint(r.global, b.Pool, out.settings)
	out.settingsID = settingsID(r.global, b.Pool)
	out.state, out.checked = stateRows(b)
	return out, errors.Join(settings.err, servers.err)
}

func mapText(routes map[string]string) []byte {
	size := 0
	keys := make([]string, 0, len(routes))
	for key, value := range routes {
		keys = append(keys, key)
		size += len(key) + len(value) + len(" \n")
	}
	slices.Sort(keys)
	var text bytes.Buffer
	text.Grow(size)
	for _, key := range keys {
		text.WriteString(key)
		text.WriteByte(' ')
		text.WriteString(routes[key])
		text.WriteByte('\n')
	}
	return text.Bytes()
}

func frontendName(f Frontend) string { return f.Name }
func backendName(b Backend) string   { return b.Name }
func serverName(s Server) string     { return s.Name }

// sorted returns items in order of name, as a copy unless they are in order already.
func sorted[T any](items []T, name func(T) string) []T {
	byName := func(a, b T) int { return strings.Compare(name(a), name(b)) }
	if slices.IsSortedFunc(items, byName) {
		return items
	}
	return slices.SortedFunc(slices.Values(items), byName)
}
