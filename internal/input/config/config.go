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

	"go.yaml.in/yaml/v3"

	"github.com/lbctl/lbctl/lb"
)

// MaxSize is the most bytes that a file or request may have.
const MaxSize = 64 << 20

// File is the config file.
type File struct {
	lb.Config
	// ACME takes the place of the Config's in the file, since it names a DNS provider where that has one.
	ACME ACME `json:"acme,omitzero"`
	// Platforms describes the sources, which the daemon makes.
	Platforms []Source `json:"sources,omitempty"`
	Admin     Admin    `json:"admin,omitzero"`
	Metrics   Metrics  `json:"metrics,omitzero"`
	Fleet     *Fleet   `json:"fleet,omitempty"`
	// Rejected holds, with their lines, the faults that reject one service alone.
	Rejected error `json:"-"`
	// References are set even if the file is not valid. Hints says, with their lines,
	// which values look as if they should be such.
	References References `json:"-"`
	Hints      []string   `json:"-"`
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
	if err != nil {
		return f, err
	}
	return f, f.Rejected
}

// Parse validates data as the config file at path. Relative paths in it start
// at that file's folder. If all its faults are rejected alone, it is no error.
func Parse(path string, data []byte) (File, error) { return parseFile(path, path, data, nil) }

// ParseProposal is Parse for data that a caller of the API has sent, and that has another name in errors.
// A caller must not learn what it could not read itself. So only the values that are also in the
// file at path, under the same key, have their references read.
func ParseProposal(path, name string, data []byte) (File, error) {
	var present File
	if reference.Match(narrow(data)) {
		present, _ = Load(path)
	}
	return parseFile(path, name, data, &present.References)
}

func parseFile(path, name string, data []byte, only *References) (File, error) {
	var f File
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	err := withDocument(name, data, func(doc *document) error {
		doc.expander = &expander{file: path, only: only, hints: map[int]string{}}
		doc.decode(&f)
		f.References, f.Hints = doc.expander.References, doc.hints()
		f.resolvePaths(path)
		f.takeNginxDefaults()
		f.Config.ACME = f.ACME.forLibrary()

		doc.validate(f.checkDaemonSettings)
		doc.validate(f.Validate)
		if doc.unusable {
			return doc.err()
		}
		f.Rejected = doc.err()
		return nil
	})
	return f, err
}

// SystemFile is where the packages put the config file.
const SystemFile = "/etc/lbctl/lbctl.yaml"

// defaultStateDir is beside the config file. The system's unit cannot write there, so it has its own, unless that is in use.
func defaultStateDir(file string) string {
	const beside = ".lbctl"
	file, _ = filepath.Abs(file)
	if _, err := os.Stat(resolvePath(file, beside)); file == SystemFile && errors.Is(err, os.ErrNotExist) {
		return "/var/lib/lbctl"
	}
	return beside
}

// resolvePaths makes the relative paths in f start at the folder of the config file.
func (f *File) resolvePaths(file string) {
	f.StateDir = resolvePath(file, cmp.Or(f.StateDir, defaultStateDir(file)))
	if strings.Contains(f.HAProxy.Binary, "/") {
		f.HAProxy.Binary = resolvePath(file, f.HAProxy.Binary)
	}
	f.HAProxy.BaseConfig = resolvePath(file, f.HAProxy.BaseConfig)
	f.HAProxy.MasterSocket = resolvePath(file, f.HAProxy.MasterSocket)
	if path, isFile := strings.CutPrefix(f.AccessLog, "file:"); isFile {
		f.AccessLog = "file:" + resolvePath(file, path)
	}
	f.ACME.resolvePaths(file)
	for n, l := range f.Listeners {
		for i := range l.Certificates {
			l.Certificates[i] = resolvePath(file, l.Certificates[i])
		}
		f.Listeners[n].ClientCAFile = resolvePath(file, l.ClientCAFile)
		anchorPages(file, l.ErrorPageFiles)
	}
	for _, r := range f.RuleSets {
		anchorFiles(file, &r)
	}
	Anchor(file, f.Services)
	for i := range f.Platforms {
		f.Platforms[i].resolvePaths(file)
	}
	f.Admin.resolvePaths(file, f.StateDir)
	f.Metrics.Listen = onLoopbackUnlessSaid(f.Metrics.Listen)
	f.Fleet.resolvePaths(file)
}

// checkDaemonSettings validates the parts of the file that are not in [lb.Config].
func (f *File) checkDaemonSettings() error {
	var faults []error
	c := checker{faults: &faults}
	hasGateways := slices.ContainsFunc(f.Platforms, func(s Source) bool { return s.Type == SourceKubernetes })
	c.require(len(f.Listeners) > 0 || f.hasOwnConfig() || hasGateways, "listeners", "at least one is required")
	c.sources(f.Platforms)
	c.at("acme.dns").dns(f.ACME.DNS)
	c.at("admin").admin(f.Admin)
	c.at("metrics").listen(f.Metrics.Listen)
	c.at("fleet").fleet(f.Fleet)
	return errors.Join(faults...)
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
	var dir string
	_ = withDocument(path, data, func(doc *document) error {
		if value, exact := doc.find("state_dir"); exact && value.Kind == yaml.ScalarNode && !isNull(value) {
			dir, err = (&expander{file: path, hints: map[int]string{}}).expand(value, "state_dir", true)
		}
		return nil
	})
	if err != nil {
		return "", Error{fmt.Errorf("%s: state_dir: %w", path, err)}
	}
	return resolvePath(path, cmp.Or(dir, defaultStateDir(path))), nil
}

// resolvePath makes a relative path start at the folder of the file that names it.
func resolvePath(file, path string) string {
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
