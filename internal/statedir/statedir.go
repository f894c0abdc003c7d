// Package statedir gives one process at a time a folder to keep its state in.
package statedir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

// ErrLocked is the error for a folder that someone else has open.
var ErrLocked = errors.New("another lbctl is running on this state folder")

// Dir is an open state folder.
type Dir struct {
	// Secret is random, and the same each time the folder is opened.
	Secret []byte
	DB     *DB
	lock   *os.File
}

// Open creates the folder if need be, and locks it until Close or the end of the process.
func Open(path string) (*Dir, error) {
	// Others may pass through, since HAProxy's workers can run as another user, but not list it.
	if err := os.MkdirAll(path, 0o751); err != nil { //nolint:gosec // see above
		return nil, fmt.Errorf("create the state folder: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(path, "lbctl.lock"), os.O_CREATE|os.O_RDWR, 0o640)
	if err != nil {
		return nil, fmt.Errorf("lock the state folder: %w", err)
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		holder, _ := os.ReadFile(lock.Name())
		_ = lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("%w: %s, as process %s", ErrLocked, path, strings.TrimSpace(string(holder)))
		}
		return nil, fmt.Errorf("lock the state folder %s: %w", path, err)
	}
	_, _ = fmt.Fprintf(lock, "%-10d\n", os.Getpid()) // only for the message above
	d := &Dir{lock: lock, DB: &DB{path: filepath.Join(path, "state.db")}}
	if d.Secret, err = secret(filepath.Join(path, "secret")); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func secret(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		text = []byte(rand.Text())
		err = renameio.WriteFile(path, text, 0o600, renameio.WithTempDir(filepath.Dir(path)))
	}
	return text, err
}

// Close closes the state file and unlocks the folder.
func (d *Dir) Close() error {
	// Closing alone would not do while a child that is being started shares the descriptor.
	return errors.Join(d.DB.close(), syscall.Flock(int(d.lock.Fd()), syscall.LOCK_UN), d.lock.Close())
}
