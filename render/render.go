package render

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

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
	// Support holds the files that the config refers to.
	Support []File
	// Stamp is a hash of all that only a reload can change. A worker shows its own in the variable proc.lbctl_stamp.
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
// and is for one goroutine at a time. It is for package lb.
type Renderer struct {
	global   Global
	runtime  bool
	backends map[string]*rendered
}

type rendered struct {
	Backend
	worker.Identity
	text    string
	rulesAt int // where the lines of [ownCopy] go
	head    int // the length of the text before the servers
	state   string
	checked int
}

// Render returns the files for c.
func (r *Renderer) Render(c Config) (Files, error) {
	if err := c.Global.Validate(); err != nil {
		return Files{}, err
	}
	l := newLayout(c)
	frontends := sorted(c.Frontends, frontendName)
	proxies, support, err := renderFrontends(c.Global, frontends, l)
	if err != nil {
		return Files{}, err
	}
	backends, err := r.renderBackends(c)
	if err != nil {
		return Files{}, err
	}

	var config section
	config.text.WriteString("# Written by lbctl. Edits are overwritten.\n")
	config.global(c.Global, l.ruleNeeds())
	files := Files{Stamp: stamp(config.text.String()+c.Global.Snippet+proxies, backends, l)}
	files.FirstChecks = config.firstChecks(backends)
	config.identity(files.Stamp, frontends)
	config.snippet(c.Global.Snippet)
	if l != nil {
		config.capabilities(l)
		config.ruleDefaults(l)
	}
	config.text.WriteString(proxies)
	if l != nil {
		config.needs(l)
	}
	config.backends(backends, l)
	if l != nil { // last, so that HAProxy's first complaint is about a service, and not its profile
		profiles := l.profiles(backends)
		for _, p := range profiles {
			config.profile(l, p)
		}
		support = append(l.files(backends, profiles), support...) // so that rules are installed before their routes
	}

	files.Config = []byte(config.text.String())
	files.Support = slices.Concat(support, serverTLSFiles(backends), stateFiles(c.Global, backends))
	return files, config.err
}

// renderFrontends returns the text of the defaults and the frontends, which must be in order, and their files.
func renderFrontends(g Global, frontends []Frontend, l *layout) (text string, support []File, err error) {
	var s section
	s.separateSessions(frontends)
	s.defaults(g, defaultsName)
	for i, f := range frontends {
		if err := f.Validate(g); err != nil {
			return "", nil, err
		}
		if i > 0 && f.Name == frontends[i-1].Name {
			return "", nil, fmt.Errorf("two frontends are named %.300q", f.Name)
		}
		s.frontend(g, f, l)
		support = append(support, File{Name: worker.MapFile(f.Name), Data: mapText(f.Routes)})
		support = append(support, f.certificateFiles(g)...)
	}
	s.noRoute(l)
	return s.text.String(), support, s.err
}

// stamp returns the [Files.Stamp] for a config with the given text around its backends.
func stamp(frame string, backends []*rendered, l *layout) string {
	var text section
	text.line(frame)
	if l == nil {
		for _, b := range backends {
			text.line(b.text[:b.head] + serverTemplate(b.Pool))
		}
	} else {
		needless := &layout{runtime: l.runtime, global: l.global}
		text.capabilities(needless)
		text.ruleDefaults(needless)
		text.line(fmt.Sprint(l.Profiles, l.script()))
	}
	return worker.Digest(text.text.String())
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

func (s *section) backends(backends []*rendered, l *layout) {
	size := 0
	for _, b := range backends {
		size += len(b.text)
	}
	s.text.Grow(size)
	for _, b := range backends {
		s.text.WriteString(b.text[:b.rulesAt])
		if b.Pool.ruleStyle(l != nil) == ownCopy {
			s.ruleLines(l, b.Pool.Mode, ownCopy)
		}
		s.text.WriteString(b.text[b.rulesAt:])
	}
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
	if !reflect.DeepEqual(r.global, c.Global) || r.runtime != (c.Runtime != nil) {
		r.global = c.Global
		r.runtime = c.Runtime != nil
		r.backends = nil
	}
	list := make([]*rendered, 0, len(c.Backends))
	kept := make(map[string]*rendered, len(c.Backends))
	for _, b := range sorted(c.Backends, backendName) {
		if kept[b.Name] != nil {
			return nil, fmt.Errorf("two backends are named %.300q", b.Name)
		}
		b.Servers = sorted(b.Servers, serverName)
		text := r.backends[b.Name]
		if text == nil || !slices.Equal(text.Servers, b.Servers) || !reflect.DeepEqual(text.Pool, b.Pool) {
			var err error
			if text, err = r.renderBackend(b); err != nil {
				return nil, err
			}
		}
		list = append(list, text)
		kept[b.Name] = text
	}
	r.backends = kept
	return list, nil
}

func (r *Renderer) renderBackend(b Backend) (*rendered, error) {
	if err := b.validate(); err != nil {
		return nil, err
	}
	var s section
	out := &rendered{Backend: b}
	out.rulesAt = s.pool(r.global, b.Name, b.Pool, b.Pool.ruleStyle(r.runtime))
	out.head = s.text.Len()
	if r.runtime {
		out.Identity = identify(r.global, b.Pool, s.text.String())
	}
	ids := b.Pool.serverIDs(b.Servers)
	for _, server := range b.Servers {
		s.server(r.global, b.Pool, server, ids[server.Name])
	}
	out.text = strings.Clone(s.text.String())
	out.state, out.checked = stateRows(b)
	return out, s.err
}

func mapText(routes map[string]string) []byte {
	var text []byte
	for _, key := range slices.Sorted(maps.Keys(routes)) {
		text = append(text, key+" "+routes[key]+"\n"...)
	}
	return text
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
