package haproxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/google/renameio/v2"

	"github.com/lbctl/lbctl/internal/statedir"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// candidateFile is the config under test. It stays when HAProxy refuses it, since the error cites its lines.
const candidateFile = render.ConfigFile + ".next"

// Files is HAProxy's files on disk.
type Files struct {
	// Dir holds ours.
	Dir string
	// Binary checks the files. Without one, only names are checked.
	Binary string
	// Base is the user's own config, or a folder of them, if any.
	Base string
	// Foreign is whether someone else runs the HAProxy that loads them.
	Foreign bool

	base base
	// checks counts the config checks that are under way. It is read and changed atomically.
	checks int32
}

// ConfigError is HAProxy's refusal of a config.
type ConfigError struct {
	// Words is what HAProxy said.
	Words string
	// Backends has the words about each backend whose lines it cited.
	Backends map[string]string
}

func (e *ConfigError) Error() string { return "HAProxy refused the config: " + e.Words }

// Folder implements [Host].
func (f *Files) Folder() string { return f.Dir }

// Check implements [Host].
func (f *Files) Check(ctx context.Context, files render.Files) error {
	if err := f.checkNameClashes(files.Config); err != nil || f.Binary == "" {
		return err
	}

	atomic.AddInt32(&f.checks, 1)
	defer atomic.AddInt32(&f.checks, -1)

	// Write only the support files that are new, since the installed config does not refer to those.
	if err := statedir.Make(f.Dir); err != nil {
		return err
	}
	for _, file := range files.Support {
		path := filepath.Join(f.Dir, file.Name)
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			if err := put(path, file); err != nil {
				return err
			}
		}
	}
	candidate := filepath.Join(f.Dir, candidateFile)
	if err := os.WriteFile(candidate, files.Config, 0o640); err != nil {
		return err
	}

	out, err := f.runCheck(ctx, candidate)
	var exit *exec.ExitError
	switch {
	case err == nil:
		return os.Remove(candidate)
	case errors.As(err, &exit) && exit.Exited():
		return Blame(files.Config, candidate, cmp.Or(strings.TrimSpace(out), err.Error()))
	default:
		return fmt.Errorf("check the config: %w", err)
	}
}

// runCheck returns what HAProxy says of a candidate, beside all of the user's config that it can judge for us.
func (f *Files) runCheck(ctx context.Context, candidate string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, LoadLimit)
	defer cancel()
	copies := ""
	for theirs := f.base.files; ; {
		out, err := exec.CommandContext(ctx, f.Binary, arguments(theirs, candidate, "-c")...).CombinedOutput()
		if err == nil || !f.Foreign {
			return string(out), err
		}
		if copies == "" {
			if copies, _ = os.MkdirTemp(f.Dir, ".check"); copies == "" {
				return string(out), err
			}
			defer func() { _ = os.RemoveAll(copies) }()
		}
		var changed bool
		if theirs, changed = withoutUnjudged(theirs, string(out), copies); !changed {
			return string(out), err
		}
	}
}

// arguments returns HAProxy's command line: the flags, the user's configs, and then ours.
func arguments(theirs []string, ours string, flags ...string) []string {
	for _, path := range theirs {
		flags = append(flags, "-f", path)
	}
	return append(flags, "-f", ours)
}

// backendsByLine returns, for each line of a config, the backend that it is in, or "".
func backendsByLine(config []byte) []string {
	names := []string{""}
	name := ""
	for line := range strings.Lines(string(config)) {
		if words := strings.Fields(line); len(words) > 0 && line[0] != ' ' {
			name = ""
			if len(words) > 1 && words[0] == "backend" {
				name = words[1]
			}
		}
		names = append(names, name)
	}
	return names
}

// Blame reads what HAProxy printed on refusing the config at path.
func Blame(config []byte, path, output string) *ConfigError {
	refusal := &ConfigError{Words: cmp.Or(alerts(output), output), Backends: map[string]string{}}
	backends := backendsByLine(config)
	for line, alert := range alertsAbout(path, output) {
		if line >= len(backends) {
			continue
		}
		if backend := backends[line]; backend != "" && refusal.Backends[backend] == "" {
			refusal.Backends[backend] = alert
		}
	}
	return refusal
}

// checkNameClashes refuses a backend whose name is taken in the user's own config.
func (f *Files) checkNameClashes(config []byte) error {
	if len(f.base.sections) == 0 {
		return nil
	}
	refusal := &ConfigError{Backends: map[string]string{}}
	for _, name := range slices.Compact(backendsByLine(config)) {
		if where := f.base.backend(name); where != nil {
			refusal.Words = fmt.Sprintf("the name %s is taken: %s; rename that section, or the service", name, where)
			refusal.Backends[name] = refusal.Words
		}
	}
	if refusal.Words == "" {
		return nil
	}
	return refusal
}

// Install implements [Host]. It writes all the files before it replaces any, so a full disk leaves
// the last good set whole. The config comes last, so that all it names exists.
func (f *Files) Install(files render.Files) error {
	config := render.File{Name: render.ConfigFile, Data: files.Config}
	all := slices.Concat([]render.File{config}, files.Support)
	slices.Reverse(all)
	if err := f.write(all...); err != nil {
		return err
	}
	if atomic.LoadInt32(&f.checks) > 0 { // it may have read the list that named them, so they stay until the next time
		return nil
	}
	return f.deleteOldFiles(files)
}

// Installed implements [Host].
func (f *Files) Installed() bool {
	_, err := os.Stat(filepath.Join(f.Dir, render.ConfigFile))
	return err == nil
}

func (f *Files) deleteOldFiles(files render.Files) error {
	current := map[string]bool{}
	for _, file := range files.Support {
		current[file.Name] = true
	}
	keys, err := fs.Glob(os.DirFS(f.Dir), worker.CertificateFolder+"/*/*")
	scripts, _ := fs.Glob(os.DirFS(f.Dir), worker.ScriptFolder+"/*.lua")
	for _, name := range slices.Concat(keys, scripts) {
		if !current[name] {
			err = errors.Join(err, os.Remove(filepath.Join(f.Dir, name)))
		}
	}
	return err
}

// write replaces, in order and each atomically, those of some files that are not right already.
func (f *Files) write(files ...render.File) error {
	if err := statedir.Make(f.Dir); err != nil { // it may have been deleted
		return err
	}
	var staged []string
	defer func() {
		for _, path := range staged {
			_ = os.Remove(stagingPath(path))
		}
	}()
	for _, file := range files {
		path := filepath.Join(f.Dir, file.Name)
		if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, file.Data) {
			continue
		}
		staged = append(staged, path)
		if err := put(stagingPath(path), file); err != nil {
			return err
		}
	}
	for len(staged) > 0 {
		if err := os.Rename(stagingPath(staged[0]), staged[0]); err != nil {
			return err
		}
		staged = staged[1:]
	}
	return nil
}

func stagingPath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
}

// put writes a file atomically. Made in its own folder, it takes that folder's group.
func put(path string, file render.File) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	mode := fs.FileMode(0o640)
	if file.Secret {
		mode = 0o600
	}
	return renameio.WriteFile(path, file.Data, mode, renameio.WithStaticPermissions(mode), renameio.WithTempDir(dir))
}
