package haproxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/lbctl/lbctl/render"
)

// candidateFile is the config under test. It stays when HAProxy refuses it, since the error cites its lines.
const candidateFile = render.ConfigFile + ".next"

// ConfigError is HAProxy's refusal of a config.
type ConfigError struct {
	// Words is what HAProxy said.
	Words string
}

func (e *ConfigError) Error() string { return "HAProxy refused the config: " + e.Words }

// Check implements [Host].
func (p *Process) Check(ctx context.Context, files render.Files) error {
	for _, f := range files.Support { // those that are new: the installed config does not refer to them
		if _, err := os.Stat(filepath.Join(p.dir, f.Name)); errors.Is(err, os.ErrNotExist) {
			if err := p.write(f); err != nil {
				return err
			}
		}
	}
	candidate := filepath.Join(p.dir, candidateFile)
	if err := os.WriteFile(candidate, files.Config, 0o640); err != nil {
		return err
	}
	out, err := exec.CommandContext(ctx, p.binary, "-c", "-f", candidate).CombinedOutput()
	var exit *exec.ExitError
	switch {
	case err == nil:
		return os.Remove(candidate)
	case errors.As(err, &exit) && exit.Exited():
		return &ConfigError{Words: cmp.Or(alerts(string(out)), strings.TrimSpace(string(out)), err.Error())}
	default:
		return fmt.Errorf("check the config: %w", err)
	}
}

// Install implements [Host]. The config comes last, so that all it names exists.
func (p *Process) Install(files render.Files) error {
	for _, f := range files.Support {
		if err := p.write(f); err != nil {
			return err
		}
	}
	return p.write(render.File{Name: render.ConfigFile, Data: files.Config})
}

// write replaces a file atomically, unless it is right already.
func (p *Process) write(f render.File) error {
	path := filepath.Join(p.dir, f.Name)
	if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, f.Data) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	// Made in the same folder, a file takes that folder's group.
	return renameio.WriteFile(path, f.Data, 0o640, renameio.WithTempDir(filepath.Dir(path)))
}
