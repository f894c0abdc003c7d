// Package file is an [lb.Source] that follows a file, or a folder of files, of services.
//
// Each file is YAML or JSON with the key "services", as for "lbctl apply". In a
// folder it reads the names that end in .yaml, .yml or .json and do not begin
// with a dot. A file that is broken, or still being written, keeps its last good content.
// The files of users and of error pages that it names are followed too.
package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	clone "github.com/huandu/go-clone/generic"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/input/watch"
	"github.com/lbctl/lbctl/internal/textfile"
	"github.com/lbctl/lbctl/lb"
)

// Options configure the source.
type Options struct {
	// Path is the file or folder.
	Path string
}

// New returns a source with the given name, which owns what it reports.
func New(name string, options Options) lb.Source {
	return &source{name: name, path: filepath.Clean(options.Path)}
}

type source struct {
	name, path string
	// broken is why none of its files can be read, or nil.
	broken atomic.Pointer[error]
}

func (s *source) Name() string { return s.name }

// Static has the last good addresses hold while a file is broken, also at a cold start.
func (*source) Static() bool { return true }

// Trouble has the source count as failing while every file is broken.
func (s *source) Trouble() error {
	if err := s.broken.Load(); err != nil {
		return *err
	}
	return nil
}

// whyAllAreBroken returns the fault of the first document, or nil if any has none.
func whyAllAreBroken(documents map[string]*document) (first error) {
	for _, path := range slices.Sorted(maps.Keys(documents)) {
		if documents[path].err == nil {
			return nil
		}
		first = cmp.Or(first, documents[path].err)
	}
	return first
}

// A document is one file.
type document struct {
	watch.File
	// parsed is its last good content, if it has had one, and err is why that is not its present one.
	parsed *lb.Snapshot
	err    error
	// good is parsed with the files that it names read, as of a version of those. unread is why one could not be.
	good    *lb.Snapshot
	library config.Library
	version string
	unread  error
}

func (s *source) Run(ctx context.Context, sink lb.Sink) error {
	info, err := os.Stat(s.path)
	if err != nil {
		return err
	}
	folder := s.path
	if !info.IsDir() {
		folder = filepath.Dir(s.path)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var documents map[string]*document
	watch.Folder(ctx, folder, func() {
		paths, err := s.list(ctx, documents)
		if err == nil && info.IsDir() && slices.Contains(paths, s.path) {
			err = fmt.Errorf("the folder %s has gone", s.path)
		}
		if err != nil {
			fail(err)
			return
		}
		var changed bool
		documents, changed = readAll(paths, documents)
		if !changed {
			return
		}
		s.broken.Store(new(whyAllAreBroken(documents)))
		if err := gather(documents).Send(ctx, sink, "a change in "+s.path); err != nil {
			fail(err)
		}
	})
	return context.Cause(ctx)
}

// readAll returns the documents at paths, and whether they differ from the last ones. At first, last is nil.
func readAll(paths []string, last map[string]*document) (documents map[string]*document, changed bool) {
	changed = last == nil || len(paths) != len(last)
	documents = map[string]*document{}
	for _, path := range paths {
		d := last[path]
		if d == nil {
			d = &document{File: watch.File{Path: path}, err: errors.New("it is being written")}
			changed = true
		}
		documents[path] = d
		if d.read() {
			changed = true
		}
	}
	return documents, changed
}

// list looks twice before it takes a file for gone: an editor moves the old one away before it writes the new.
func (s *source) list(ctx context.Context, known map[string]*document) ([]string, error) {
	paths, err := config.ServiceFiles(s.path)
	remaining := 0
	for _, path := range paths {
		if known[path] != nil {
			remaining++
		}
	}
	if remaining < len(known) {
		watch.Settle(ctx)
		return config.ServiceFiles(s.path)
	}
	return paths, err
}

// read reports whether the file has changed, or one that it names.
func (d *document) read() bool {
	data, changed, err := d.Poll(config.Read)
	if changed {
		d.parse(data, err)
	}
	if d.parsed == nil {
		return changed
	}
	version := textfile.Version(config.NamedFiles(d.parsed.Services))
	if !changed && version == d.version {
		return false
	}
	d.version = version
	d.good, d.unread = d.parsed, nil
	if version != "" {
		d.good = clone.Clone(d.parsed)
		d.unread = d.library.ReadFiles(d.good.Services)
	}
	return true
}

func (d *document) parse(data []byte, err error) {
	var snapshot lb.Snapshot
	if err == nil {
		snapshot, err = config.ParseServices(d.Path, data)
	}
	d.err = err
	if err == nil {
		config.Anchor(d.Path, snapshot.Services)
		d.parsed = &snapshot
	}
}

func gather(documents map[string]*document) *roster.Roster {
	r := &roster.Roster{}
	for _, path := range slices.Sorted(maps.Keys(documents)) {
		d := documents[path]
		if d.good == nil { // its last good content may be in the store, from before a restart
			r.Incomplete = errors.Join(r.Incomplete, fmt.Errorf("%s has had no good content since the source started", path))
		} else {
			r.Certificates = append(r.Certificates, d.good.Certificates...)
			for _, service := range d.good.Services {
				r.Add(path, service)
			}
		}
		if err := cmp.Or(d.err, d.unread); err != nil {
			r.Fault("", filepath.Base(path), err)
		}
	}
	return r
}
