package haproxy

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// OfferParking implements [Host].
func (f *Files) OfferParking() {
	f.WithdrawParking()
	_ = os.WriteFile(filepath.Join(f.Dir, worker.LoadingFile), nil, 0o640) // without it, Park reports false
}

// Park implements [Host].
func (f *Files) Park(out []string) bool {
	// The worker reads the list after it has deleted the other file, so if that is still there, the list was in time.
	if put(filepath.Join(f.Dir, worker.OutFile), render.File{Data: []byte(strings.Join(out, "\n"))}) != nil {
		return false
	}
	if os.Rename(filepath.Join(f.Dir, worker.LoadingFile), filepath.Join(f.Dir, worker.ParkFile)) == nil {
		return true
	}
	_, err := os.Stat(filepath.Join(f.Dir, worker.ParkFile))
	return err == nil
}

// WithdrawParking implements [Host].
func (f *Files) WithdrawParking() {
	for _, name := range []string{worker.LoadingFile, worker.ParkFile, worker.OutFile} {
		_ = os.Remove(filepath.Join(f.Dir, name))
	}
}

// Unpark has the current worker serve the requests that it has parked, and reports whether it answered.
func (c Client) Unpark(ctx context.Context) bool {
	release := MapCommand("del", Entry{Map: c.Path(worker.ParkMap), Key: worker.ParkKey}, "")
	_, err := c.exchange(ctx, Current, []render.Command{release}, Query{})
	return err == nil
}
