package haproxy

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/lbctl/lbctl/internal/hold"
	"github.com/lbctl/lbctl/render"
)

// OfferHold implements [Host].
func (f *Files) OfferHold() {
	f.WithdrawHold()
	_ = os.WriteFile(filepath.Join(f.Dir, hold.OpenFile), nil, 0o640) // without it, Hold reports false
}

// Hold implements [Host].
func (f *Files) Hold(out []string) bool {
	// The worker reads the list after it has deleted the other file, so if that is still there, the list was in time.
	if put(filepath.Join(f.Dir, hold.OutFile), render.File{Data: []byte(strings.Join(out, "\n"))}) != nil {
		return false
	}
	if os.Rename(filepath.Join(f.Dir, hold.OpenFile), filepath.Join(f.Dir, hold.ShutFile)) == nil {
		return true
	}
	_, err := os.Stat(filepath.Join(f.Dir, hold.ShutFile))
	return err == nil
}

// WithdrawHold implements [Host].
func (f *Files) WithdrawHold() {
	for _, name := range []string{hold.OpenFile, hold.ShutFile, hold.OutFile} {
		_ = os.Remove(filepath.Join(f.Dir, name))
	}
}

// Release has the current worker serve the requests that it holds, and reports whether it answered.
func (c Client) Release(ctx context.Context) bool {
	release := MapCommand("del", Entry{Map: c.Path(hold.Map), Key: hold.Key}, "")
	_, err := c.exchange(ctx, Current, []render.Command{release}, Query{})
	return err == nil
}
