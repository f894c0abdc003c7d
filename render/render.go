package render

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// File is one file, to be written under [Global.Dir].
type File struct {
	// Name is the path from that folder, with slashes.
	Name string
	Data []byte
	// Secret is a private key, which only its owner may read.
	Secret bool
}

// Files is a rendered [Config].
type Files struct {
	// Config is the content of [ConfigFile].
	Config []byte
	// Support holds the files that the config refers to.
	Support []File
	// Stamp identifies all that only a reload can change. A worker shows its
	// own in the variable proc.lbctl_stamp: a hash, then the ports that it
	// binds, with colons between.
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
// and is for one goroutine at a time.
type Renderer struct {
	global   Global
	backends map[string]*rendered
}

type rendered struct {
	Backend
	text    string
	head    int // the length of the text before the servers
	state   string
	checked int
}

// Render returns the files for c.
func (r *Renderer) Render(c Config) (Files, error) {
	if err := c.Global.Validate(); err != nil {
		return Files{}, err
	}
	var global, proxies section
	global.global(c.Global)
	proxies.defaults(c.Global)
	var support []File
	var ports string
	var binds []string
	frontends := sorted(c.Frontends, frontendName)
	for i, f := range frontends {
		if err := f.Validate(c.Global); err != nil {
			return Files{}, err
		}
		if i > 0 && f.Name == frontends[i-1].Name {
			return Files{}, fmt.Errorf("two frontends are named %.300q", f.Name)
		}
		proxies.frontend(c.Global, f)
		support = append(support, File{Name: mapFile(f.Name), Data: mapText(f.Routes)})
		support = append(support, f.certificateFiles(c.Global)...)
		ports += fmt.Sprint(":", f.Bind.Port())
		binds = append(binds, f.Bind.String())
	}
	proxies.noRoute()
	backends, err := r.renderBackends(c)
	if err != nil {
		return Files{}, err
	}

	const stateFormat = "1\n"
	hash := sha256.New()
	state := []byte(stateFormat)
	_, _ = io.WriteString(hash, global.text.String()+c.Global.Snippet+proxies.text.String())
	size, checked := 0, 0
	for _, b := range backends {
		_, _ = io.WriteString(hash, b.text[:b.head]+serverTemplate(b.Pool))
		if name := c.Global.stateFileOf(b.Name, b.Pool); name == stateFile {
			state = append(state, b.state...)
		} else {
			support = append(support, File{Name: name, Data: []byte(stateFormat + b.state)})
		}
		size += len(b.text)
		checked += b.checked
	}
	stamp := fmt.Sprintf("%x%s", hash.Sum(nil)[:8], ports)
	spread := global.firstChecks(checked)
	global.line("set-var proc.lbctl_stamp str(" + stamp + ")")
	global.line("set-var proc.lbctl_binds str(/" + strings.Join(binds, "/") + ")")
	global.snippet(c.Global.Snippet)

	config := bytes.NewBufferString("# Written by lbctl. Edits are overwritten.\n" + global.text.String() + proxies.text.String())
	config.Grow(size)
	for _, b := range backends {
		config.WriteString(b.text)
	}
	support = append(support, File{Name: stateFile, Data: state})
	files := Files{Config: config.Bytes(), Support: support, Stamp: stamp}
	if checked > 0 {
		files.FirstChecks = spread
	}
	return files, errors.Join(global.err, proxies.err)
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
		b.Servers = sorted(b.Servers, serverName)
		text := r.backends[b.Name]
		if text == nil || !slices.Equal(text.Servers, b.Servers) || !reflect.DeepEqual(text.Pool, b.Pool) {
			var err error
			if text, err = renderBackend(c.Global, b); err != nil {
				return nil, err
			}
		}
		list = append(list, text)
		kept[b.Name] = text
	}
	r.backends = kept
	return list, nil
}

func renderBackend(g Global, b Backend) (*rendered, error) {
	if err := b.validate(); err != nil {
		return nil, err
	}
	var s section
	s.pool(g, b.Name, b.Pool)
	out := &rendered{Backend: b, head: s.text.Len()}
	ids := b.Pool.serverIDs(b.Servers)
	for _, server := range b.Servers {
		s.server(b.Pool, server, ids[server.Name])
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
