// Package config reads lbctl's config file and service documents, in YAML or
// JSON, and reports all of a file's faults at once, each with its line.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/lb"
)

// MaxSize is the most bytes that a file or request may have.
const MaxSize = 64 << 20

// File is the config file.
type File struct {
	lb.Config
	// Platforms describes the sources, which the daemon makes.
	Platforms []Source `json:"sources,omitempty"`
	Admin     Admin    `json:"admin,omitzero"`
	Fleet     *Fleet   `json:"fleet,omitempty"`
	// Rejected holds, with their lines, the faults that reject one service alone.
	Rejected error `json:"-"`
}

// Socket returns the path of the daemon's socket in a state folder.
func Socket(stateDir string) string {
	return filepath.Join(stateDir, "lbctl.sock")
}

// Read returns the content of a file that is within MaxSize.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, Error{err}
	}
	defer func() { _ = f.Close() }()
	tooLarge := Error{fmt.Errorf("%s is larger than the limit of 64 MiB", path)}
	if info, err := f.Stat(); err == nil && info.Size() > MaxSize {
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return nil, Error{err}
	}
	if len(data) > MaxSize {
		return nil, tooLarge
	}
	return data, nil
}

// Load reads and validates the config file. Every fault is an error.
func Load(path string) (File, error) {
	data, err := Read(path)
	if err != nil {
		return File{}, err
	}
	f, err := Parse(path, data)
	return f, cmp.Or(err, f.Rejected)
}

// Parse validates data as the config file at path. Relative paths in it start
// at that file's folder. If all its faults are rejected alone, it is no error.
func Parse(path string, data []byte) (File, error) { return ParseAs(path, path, data) }

// ParseAs is Parse for data that is not at path yet, and has another name in errors.
func ParseAs(path, name string, data []byte) (File, error) {
	var f File
	doc, err := parse(name, data)
	if err != nil {
		return f, err
	}
	doc.decode(&f)
	f.StateDir = beside(path, cmp.Or(f.StateDir, ".lbctl"))
	if strings.Contains(f.HAProxy.Binary, "/") {
		f.HAProxy.Binary = beside(path, f.HAProxy.Binary)
	}
	f.HAProxy.BaseConfig = beside(path, f.HAProxy.BaseConfig)
	f.HAProxy.MasterSocket = beside(path, f.HAProxy.MasterSocket)
	for _, l := range f.Listeners {
		for i := range l.Certificates {
			l.Certificates[i] = beside(path, l.Certificates[i])
		}
	}
	Anchor(path, f.Services)
	for i := range f.Platforms {
		f.Platforms[i].anchor(path)
	}
	f.Admin.anchor(path)
	f.Fleet.anchor(path)
	var faults []error
	c := checker{faults: &faults}
	c.sources(f.Platforms)
	c.at("admin").admin(f.Admin)
	c.at("fleet").fleet(f.Fleet)
	doc.locate(errors.Join(faults...))
	doc.locate(f.Validate())
	if doc.unusable {
		return f, doc.err()
	}
	f.Rejected = doc.err()
	return f, nil
}

// StateDir returns the state folder that a config file names. It ignores the
// file's other faults, so that a bad edit cuts nobody off from the daemon.
func StateDir(path string) (string, error) {
	data, err := Read(path)
	if err != nil {
		return "", err
	}
	// One line is enough, and quick in a file of any size.
	for line := range strings.Lines(string(data)) {
		if strings.HasPrefix(line, "state_dir:") && !strings.ContainsAny(line, "*|>") && len(strings.Fields(line)) > 1 {
			data = []byte(line)
			break
		}
	}
	var f struct {
		StateDir string `json:"state_dir"`
	}
	if doc, err := parse(path, data); err == nil {
		doc.decode(&f)
	}
	return beside(path, cmp.Or(f.StateDir, ".lbctl")), nil
}

// ParseServices validates a document that holds services alone. Its name is
// for the errors. Faults that reject one service alone are left to the Controller.
func ParseServices(name string, data []byte) (lb.Snapshot, error) {
	snapshot, doc, err := decodeServices(name, data)
	if err != nil {
		return snapshot, err
	}
	doc.locate(snapshot.Validate())
	if doc.unusable {
		return snapshot, doc.err()
	}
	return snapshot, nil
}

// LoadServices reads such a document, and validates it against listeners, if there are any. Every fault is an error.
func LoadServices(path string, listeners []lb.Listener) ([]lb.Service, error) {
	data, err := Read(path)
	if err != nil {
		return nil, err
	}
	snapshot, doc, err := decodeServices(path, data)
	if err != nil {
		return nil, err
	}
	Anchor(path, snapshot.Services)
	if c := (lb.Config{StateDir: "/", Listeners: listeners}); c.Validate() == nil {
		c.Services = snapshot.Services
		doc.locate(c.Validate())
	} else {
		doc.locate(snapshot.Validate())
	}
	return snapshot.Services, doc.err()
}

func decodeServices(name string, data []byte) (snapshot lb.Snapshot, doc *document, err error) {
	if doc, err = parse(name, data); err != nil {
		return snapshot, nil, err
	}
	if _, exact := doc.find("services"); !exact {
		// An empty or half-written file must not pass for "remove everything".
		doc.fail(doc.root, errors.New(`there is no "services" key; to have none, write "services: []"`))
	}
	doc.decode(&snapshot)
	return snapshot, doc, nil
}

// ServiceFiles returns a path, or if it is a folder the service documents in it.
func ServiceFiles(path string) (paths []string, err error) {
	if info, _ := os.Stat(path); info == nil || !info.IsDir() {
		return []string{path}, nil // reading it reports any fault
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) && name[0] != '.' && !entry.IsDir() {
			paths = append(paths, filepath.Join(path, entry.Name()))
		}
	}
	return paths, err
}

// Anchor makes the relative paths in services start at the folder of the file that they are from.
func Anchor(file string, services []lb.Service) {
	for _, s := range services {
		if s.TLS != nil {
			s.TLS.CAFile = beside(file, s.TLS.CAFile)
		}
	}
}

func beside(file, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	joined := filepath.Join(filepath.Dir(file), path)
	if abs, err := filepath.Abs(joined); err == nil {
		return abs
	}
	return joined
}

// Error is a file that cannot be read or is not valid. It matches [lb.ErrInvalid].
type Error struct{ error }

// Unwrap returns the faults.
func (e Error) Unwrap() error { return e.error }

// Is reports whether target is [lb.ErrInvalid].
func (e Error) Is(target error) bool { return target == lb.ErrInvalid }
