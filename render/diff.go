package render

import (
	"cmp"
	"fmt"
	"iter"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// Plan is how to take a running HAProxy from one [Config] to another: by
// nothing, by commands, or by a reload.
type Plan struct {
	// Commands are for the admin socket, in order. Send them even when a reload
	// follows: the worker takes none once it is old, so this is its last chance
	// to learn of a drain.
	Commands []Command
	// Reload says why a reload is needed, and is empty when none is.
	Reload []string

	from, to Config
}

// Empty reports whether there is nothing to do.
func (p Plan) Empty() bool {
	return len(p.Commands) == 0 && len(p.Reload) == 0
}

// Diff compares what HAProxy runs with what it should run. The two may be
// parts of larger configs, as long as they are the same parts: the cost is in
// proportion to what is passed. It fails if to is not valid.
func Diff(from, to Config) (Plan, error) {
	p := Plan{from: from, to: to}
	if !reflect.DeepEqual(from.Global, to.Global) {
		p.Reload = append(p.Reload, "global settings changed")
	}
	for old, b := range pairs(from.Backends, to.Backends, backendName) {
		if err := p.backend(old, b); err != nil {
			return Plan{}, err
		}
	}
	var routes []Command
	for old, f := range pairs(from.Frontends, to.Frontends, frontendName) {
		if err := p.frontend(old, f); err != nil {
			return Plan{}, err
		}
		if old != nil && f != nil {
			routes = append(routes, mapCommands(to.Global, f.Name, old.Routes, f.Routes)...)
			p.certificates(*old, *f)
		}
	}
	if len(p.Reload) == 0 { // otherwise they may name a backend that only the reload brings
		p.Commands = append(p.Commands, routes...)
	}
	return p, nil
}

func (p *Plan) backend(old, b *Backend) error {
	if b == nil {
		p.Reload = append(p.Reload, "backend "+old.Name+" was removed")
		return nil
	}
	servers := sorted(b.Servers, serverName)
	if err := (Backend{Name: b.Name, Pool: b.Pool, Servers: servers}).validate(); err != nil {
		return err
	}
	if old == nil {
		p.Reload = append(p.Reload, "backend "+b.Name+" is new")
		return nil
	}
	if changed := changedFields(old.Pool, b.Pool); changed != "" {
		p.Reload = append(p.Reload, "backend "+b.Name+" changed: "+changed)
	}
	p.servers(*old, servers)
	return nil
}

func (p *Plan) frontend(old, f *Frontend) error {
	if f == nil {
		p.Reload = append(p.Reload, "frontend "+old.Name+" was removed")
		return nil
	}
	if err := f.Validate(p.to.Global); err != nil {
		return err
	}
	if old == nil {
		p.Reload = append(p.Reload, "frontend "+f.Name+" is new")
		return nil
	}
	same := *f
	same.Routes = old.Routes
	if f.TLS != nil && old.TLS != nil {
		same.TLS = old.TLS
	}
	if changed := changedFields(*old, same); changed != "" {
		p.Reload = append(p.Reload, "frontend "+f.Name+" changed: "+changed)
	}
	return nil
}

// changedFields names the fields in which two structs differ.
func changedFields[T any](a, b T) string {
	if reflect.DeepEqual(&a, &b) {
		return ""
	}
	var names []string
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	for i := range x.NumField() {
		if differ(x.Field(i), y.Field(i)) {
			names = append(names, keyOf(x.Type().Field(i)))
		}
	}
	return strings.Join(slices.Compact(names), ", ")
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// keyOf returns the config file's key for a field of a [Pool] or a [Frontend].
func keyOf(field reflect.StructField) string {
	return cmp.Or(field.Tag.Get("key"), strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}_$2")))
}

// differ can take an unexported field only if that is comparable.
func differ(x, y reflect.Value) bool {
	if !x.CanInterface() {
		return !x.Equal(y)
	}
	return !reflect.DeepEqual(x.Interface(), y.Interface())
}

// pairs yields the items of two lists by name, in order, with nil for the side that lacks one.
func pairs[T any](from, to []T, name func(T) string) iter.Seq2[*T, *T] {
	return func(yield func(*T, *T) bool) {
		a, b := sorted(from, name), sorted(to, name)
		for len(a) > 0 || len(b) > 0 {
			var x, y *T
			switch {
			case len(b) == 0 || len(a) > 0 && name(a[0]) < name(b[0]):
				x = &a[0]
				a = a[1:]
			case len(a) == 0 || name(b[0]) < name(a[0]):
				y = &b[0]
				b = b[1:]
			default:
				x = &a[0]
				y = &b[0]
				a = a[1:]
				b = b[1:]
			}
			if !yield(x, y) {
				return
			}
		}
	}
}

var secretLine = regexp.MustCompile(`(dynamic-cookie-key) .*|(send-binary) .* # ` + secretStep)

// Unified returns the change to the config, its maps and its lists of certificates as a unified diff,
// with secrets left out. It renders both sides, which [Diff] does not.
func (p Plan) Unified() (string, error) {
	var sides [2][]File
	renderer := Renderer{isForDiff: true}
	for i, c := range []Config{p.from, p.to} {
		files, err := renderer.Render(c)
		if err != nil {
			return "", fmt.Errorf("render for diff: %w", err)
		}
		sides[i] = []File{{Name: ConfigFile, Data: files.Config}}
		for _, f := range files.Support {
			if !f.Secret && f.Name != stateFile && f.Name != worker.BackendMap && !strings.HasPrefix(f.Name, stateFolder) {
				sides[i] = append(sides[i], f)
			}
		}
	}
	var text strings.Builder
	for a, b := range pairs(sides[0], sides[1], func(f File) string { return f.Name }) {
		if a == nil {
			a = &File{Name: b.Name}
		} else if b == nil {
			b = &File{Name: a.Name}
		}
		text.WriteString(udiff.Unified("a/"+a.Name, "b/"+b.Name, string(a.Data), string(b.Data)))
	}
	return rules.Redact(secretLine.ReplaceAllString(text.String(), "$1$2 <hidden>")), nil
}
