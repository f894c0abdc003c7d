package lb

import (
	"context"
	"errors"
	"os"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// Render returns the files that a Controller would start HAProxy with, given
// config and nothing stored. It touches no state folder and needs no HAProxy.
// Sticky cookies get a stand-in for their secret.
func Render(config Config) (render.Files, error) {
	config, err := prepare(config)
	if err != nil {
		return render.Files{}, err
	}
	c := newController(config, nil, nil)
	c.history.logger = nil
	if _, err := c.configure(config, ""); err != nil {
		return render.Files{}, err
	}
	v := c.store.view()
	for e := range endpoints.all(v, byName) {
		if e.Unresolved != "" {
			return render.Files{}, errorf(ErrInvalid, "%s: %s", e.name(), e.Unresolved)
		}
	}
	return render.Render(v.compile(nil).config())
}

// Check validates config, and has HAProxy check what it renders to. It leaves
// the state folder alone, so it is safe beside a running Controller.
func Check(ctx context.Context, config Config) (err error) {
	if config, err = prepare(config); err != nil {
		return err
	}
	binary, err := haproxy.Find(ctx, config.HAProxy.Binary)
	if err != nil {
		return err
	}
	if config.StateDir, err = os.MkdirTemp("", "lbctl"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(config.StateDir)) }()
	files, err := Render(config)
	if err != nil {
		return err
	}
	err = haproxy.NewProcess(binary, config.StateDir).Check(ctx, files)
	if refusal := new(haproxy.ConfigError); errors.As(err, &refusal) {
		return errorf(ErrInvalid, "%w", err)
	}
	return err
}
