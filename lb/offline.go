package lb

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/inspect"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// Render returns the files that a Controller would start HAProxy with, given
// config and nothing stored. It touches no state folder and needs no HAProxy.
// Sticky cookies get a fixed secret in place of the state folder's.
func Render(config Config) (render.Files, error) { return renderFor(nil, config) }

// renderFor takes the HAProxy that is to load the files, or nil.
func renderFor(host haproxy.Host, config Config) (render.Files, error) {
	if err := config.Validate(); err != nil {
		return render.Files{}, err
	}
	config, err := config.withDefaults()
	if err != nil {
		return render.Files{}, err
	}
	c := newController(store.Options{Host: host})
	if _, err := c.configure(context.Background(), config, true); err != nil {
		return render.Files{}, fault.Errorf(ErrInvalid, "%w", err)
	}
	v := c.store.View()
	for _, p := range inspect.New(c.store).DerivedProblems() {
		if p.Kind == ProblemRejected {
			err = errors.Join(err, fault.Errorf(ErrInvalid, "%s: %s", p.Subject, p.Message))
		}
	}
	if err != nil {
		return render.Files{}, err
	}
	var base *worker.BaseConfig
	if host != nil { // it can ask HAProxy which of that config's conditions hold
		base = host.BaseConfig(context.Background())
	} else {
		base = v.Setup().BaseConfig(context.Background())
	}
	files, err := render.Render(v.CompileAll(nil).Config(base))
	if err != nil { // all else has been validated
		return files, &FieldError{Field: "haproxy.base_config", Err: err}
	}
	return files, nil
}

// Check validates config, and has HAProxy check what it renders to. It leaves
// the state folder alone, so it is safe beside a running Controller.
func Check(ctx context.Context, config Config) (err error) {
	if err := config.Validate(); err != nil {
		return err
	}
	if config, err = config.withDefaults(); err != nil {
		return err
	}
	if path, isFile := strings.CutPrefix(config.AccessLog, logFilePrefix); isFile {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return &FieldError{Field: "access_log", Err: err}
		}
	}
	if config.StateDir, err = os.MkdirTemp("", "lbctl"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(config.StateDir)) }()
	host, err := newProcess(ctx, config, nil)
	if err != nil {
		return err
	}
	host.Foreign = config.HAProxy.MasterSocket != ""
	files, err := renderFor(host, config)
	if err != nil {
		return err
	}
	for _, s := range config.Services {
		if !s.IsExisting() || config.HAProxy.BaseConfig == "" {
			continue
		}
		if err := host.Existing(s.Name).Fault; err != nil {
			return fault.Errorf(ErrInvalid, "service %s: %w", s.Name, err)
		}
	}
	err = host.Check(ctx, files)
	if refusal := new(haproxy.ConfigError); errors.As(err, &refusal) {
		for _, name := range slices.Sorted(maps.Keys(refusal.Backends)) {
			err = fmt.Errorf("service %s: %w", name, err)
		}
		return fault.Errorf(ErrInvalid, "%w", err)
	}
	return err
}

// ValidateSnapshot reports every fault that a snapshot has in itself, each as a
// [*FieldError]. Whether its routes fit the listeners is checked when it is applied.
func ValidateSnapshot(s Snapshot) error { return validate.Services(s.Services, nil) }
