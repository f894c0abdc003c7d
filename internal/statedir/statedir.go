// Package statedir gives one process at a time a folder to keep its state in.
package statedir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

// ErrLocked is the error for a folder that someone else has open.
var ErrLocked = errors.New("another lbctl is running on this state folder")

// The files of the folder itself.
const (
	lockFile   = "lbctl.lock"
	secretFile = "secret"
	stateFile  = "state.db"
)

// Dir is an open state folder.
type Dir struct {
	*DB
	// Secret is random, and the same each time the folder is opened.
	Secret []byte

	folder string
	lock   *os.File
}

// Open creates the folder if need be, and locks it until Close or the end of the process.
func Open(path string) (*Dir, error) {
	d := &Dir{folder: path, DB: &DB{path: filepath.Join(path, stateFile)}}
	if err := d.claim(); err != nil {
		return nil, err
	}
	var err error
	d.Secret, err = os.ReadFile(filepath.Join(path, secretFile))
	if errors.Is(err, os.ErrNotExist) {
		d.Secret = []byte(rand.Text())
		err = d.writeSecret()
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// claim makes the folder, and locks it.
func (d *Dir) claim() error {
	if err := Make(d.folder); err != nil {
		return fmt.Errorf("create the state folder: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(d.folder, lockFile), os.O_CREATE|os.O_RDWR, 0o640)
	if err != nil {
		return fmt.Errorf("lock the state folder: %w", err)
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		holder, _ := os.ReadFile(lock.Name())
		_ = lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("%w: %s, as process %s", ErrLocked, d.folder, strings.TrimSpace(string(holder)))
		}
		return fmt.Errorf("lock the state folder %s: %w", d.folder, err)
	}
	_, _ = fmt.Fprintf(lock, "%-10d\n", os.Getpid()) // only for the message above
	if d.lock != nil {
		_ = d.lock.Close()
	}
	d.lock = lock
	return nil
}

// Make creates a state folder if it is missing. Others may pass through
// it, since HAProxy's workers can run as another user, but not list it.
func Make(path string) error {
	return os.MkdirAll(path, 0o751) //nolint:gosec // see above
}

func (d *Dir) writeSecret() error {
	return renameio.WriteFile(filepath.Join(d.folder, secretFile), d.Secret, 0o600, renameio.WithTempDir(d.folder))
}

// Verify puts back the folder, its lock and its secret if they were deleted, and then is [DB.Verify].
func (d *Dir) Verify() error {
	held, _ := d.lock.Stat()
	if present, err := os.Stat(d.lock.Name()); err != nil || !os.SameFile(held, present) {
		if err := d.claim(); err != nil {
			return err
		}
	}
	if _, err := os.Stat(filepath.Join(d.folder, secretFile)); errors.Is(err, os.ErrNotExist) {
		if err := d.writeSecret(); err != nil {
			return err
		}
	}
	return d.DB.Verify()
}

// Rewrite stores rows, and nothing else, in the place of the state, which may have been lost.
// It fails if another lbctl has taken the folder since.
func (d *Dir) Rewrite(chunks iter.Seq2[[]Row, error]) error {
	if err := d.Verify(); err != nil && !errors.Is(err, ErrLost) {
		return err
	}
	if err := d.rewrite(chunks); err != nil {
		return fmt.Errorf("write the state file %s anew: %w", d.path, err)
	}
	return nil
}

// Close closes the state file and unlocks the folder.
func (d *Dir) Close() error {
	// Closing alone would not do while a child that is being started shares the descriptor.
	return errors.Join(d.close(), syscall.Flock(int(d.lock.Fd()), syscall.LOCK_UN), d.lock.Close())
}
