package statedir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"github.com/lbctl/lbctl/internal/valid"
)

// format is the version of the state file's layout and of what its rows mean. Each commit writes it.
// Raise it in any release whose rows an earlier one would misread. Files of every earlier format must still open.
const format = 3

// The file is a bbolt database. "meta" has the format. "rows" has each value behind a CRC-32 of its key and itself,
// and its sequence number counts its rows: bbolt checks only its two header pages. Any other bucket is ignored.
const (
	metaBucket = "meta"
	formatKey  = "format"
	rowsBucket = "rows"
)

// ErrLost is a state file that someone has deleted, replaced or damaged while it was open.
var ErrLost = errors.New("the stored state was lost")

// Row is one stored value. In a commit, a nil Value deletes the row.
type Row struct {
	Key   string
	Value []byte
}

// DB is the state file.
type DB struct {
	path string
	bolt *bbolt.DB
	// left is the file as we last left it. It is nil once bbolt has met damage, and cannot be used again.
	left os.FileInfo
}

// Load opens the state file, or creates it, and passes each row to visit in
// order of key. It reads the whole file before it opens it for writing, so one
// that is damaged or too new is left exactly as it was.
func (db *DB) Load(visit func(Row) error) error {
	if _, err := os.Stat(db.path); errors.Is(err, os.ErrNotExist) {
		if err := db.create(func(func([]Row, error) bool) {}); err != nil {
			return fmt.Errorf("create the state file %s: %w", db.path, err)
		}
	}

	err := catchPanic(func() error { return db.read(visit) })
	var newer newerFormat
	switch {
	case errors.As(err, &newer):
		return fmt.Errorf("the state file %s has format %d, and this lbctl reads format %d: upgrade lbctl",
			db.path, int(newer), format)
	case errors.Is(err, valid.ErrUnknownKey):
		return fmt.Errorf("the state file %s has more than this lbctl reads, and was left as it is: upgrade lbctl: %w",
			db.path, err)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("the state file cannot be read: %w", err)
	case err != nil:
		return fmt.Errorf("the state file %s is damaged, and was left as it is: "+
			"restore it, or move it away to start afresh: %w", db.path, err)
	}

	if err := db.open(); err != nil {
		return fmt.Errorf("the state file %s cannot be written: %w", db.path, err)
	}
	return nil
}

func (db *DB) open() error {
	options := &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType}
	err := catchPanic(func() (err error) {
		db.bolt, err = bbolt.Open(db.path, 0o600, options)
		return err
	})
	if err == nil {
		db.left, err = os.Stat(db.path)
	}
	return err
}

// create makes the file whole or not at all, so that an empty one can only be damage.
func (db *DB) create(chunks iter.Seq2[[]Row, error]) error {
	fresh := db.path + ".new"
	_ = os.Remove(fresh)
	defer func() { _ = os.Remove(fresh) }()
	bolt, err := bbolt.Open(fresh, 0o600, &bbolt.Options{NoSync: true, NoGrowSync: true})
	if err != nil {
		return err
	}
	if err = errors.Join(fill(bolt, chunks), bolt.Close()); err != nil {
		return err
	}

	// A file that is not ours may be a backup that someone has put there.
	if info, err := os.Stat(db.path); err == nil && info.Size() > 0 && db.Verify() != nil {
		if err := os.Rename(db.path, db.path+".replaced"); err != nil {
			return err
		}
	}
	if err := os.Rename(fresh, db.path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(db.path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// fill writes a new file's rows, and syncs it.
func fill(bolt *bbolt.DB, chunks iter.Seq2[[]Row, error]) error {
	err := bolt.Update(func(tx *bbolt.Tx) error {
		for _, name := range []string{metaBucket, rowsBucket} {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		return writeRows(tx, nil)
	})
	if err != nil {
		return err
	}
	for rows, err := range chunks {
		if err == nil {
			err = bolt.Update(func(tx *bbolt.Tx) error { return writeRows(tx, rows) })
		}
		if err != nil {
			return err
		}
	}
	return bolt.Sync()
}

type newerFormat int

func (n newerFormat) Error() string { return "format " + strconv.Itoa(int(n)) }

func (db *DB) read(visit func(Row) error) error {
	info, err := os.Stat(db.path)
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return errors.New("it is empty")
	}
	bolt, err := bbolt.Open(db.path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer func() { _ = bolt.Close() }()
	return bolt.View(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() {
			return errors.New("it has been cut short")
		}
		meta := tx.Bucket([]byte(metaBucket))
		rows := tx.Bucket([]byte(rowsBucket))
		if meta == nil {
			return errors.New("it is not lbctl's")
		}
		version, err := strconv.Atoi(string(meta.Get([]byte(formatKey))))
		if version > format {
			return newerFormat(version)
		}
		if err != nil || version < 1 || rows == nil {
			return errors.New("it has no format version, or no rows")
		}
		return readRows(rows, visit)
	})
}

// readRows visits each row, and checks the checksums and the count.
func readRows(rows *bbolt.Bucket, visit func(Row) error) error {
	var count uint64
	err := rows.ForEach(func(key, stored []byte) error {
		count++
		intact := len(stored) >= crc32.Size && bytes.Equal(stored[:crc32.Size], checksum(key, stored[crc32.Size:]))
		if !intact || count > rows.Sequence() {
			return fmt.Errorf("the row %.80q fails its checksum", key)
		}
		return visit(Row{Key: string(key), Value: stored[crc32.Size:]})
	})
	if err != nil {
		return err
	}
	if count != rows.Sequence() {
		return fmt.Errorf("it has %d rows of %d", count, rows.Sequence())
	}
	return nil
}

func checksum(key, value []byte) []byte {
	sum := crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
	return binary.BigEndian.AppendUint32(nil, sum)
}

// Commit writes all of rows or none, and returns when they are on disk. It sorts them.
// If it fails with [ErrLost], only Rewrite can store anything again.
func (db *DB) Commit(rows []Row) error {
	if err := db.Verify(); err != nil { // bbolt would write to a deleted file, and crash on a short one
		return err
	}
	err := catchPanic(func() error {
		return db.bolt.Update(func(tx *bbolt.Tx) error {
			return writeRows(tx, rows)
		})
	})
	if errors.As(err, new(panicked)) { // it may still hold its locks, so it is not even closed
		db.bolt = nil
		db.left = nil
		return db.Verify()
	}
	now, statErr := os.Stat(db.path)
	if statErr != nil || !os.SameFile(now, db.left) || now.Size() < db.left.Size() {
		return db.Verify()
	}
	db.left = now
	if err != nil {
		return fmt.Errorf("write the state file %s: %w", db.path, err)
	}
	return nil
}

// Verify fails with [ErrLost] if the file is not as we left it.
func (db *DB) Verify() error {
	now, err := os.Stat(db.path)
	var fate string
	switch {
	case db.left == nil:
		fate = "is damaged"
	case errors.Is(err, os.ErrNotExist):
		fate = "was deleted"
	case err != nil:
		return err
	case !os.SameFile(now, db.left):
		fate = "was replaced"
	case now.Size() != db.left.Size() || !now.ModTime().Equal(db.left.ModTime()):
		fate = "was changed by someone else"
	default:
		return nil
	}
	return fmt.Errorf("%w: the state file %s %s", ErrLost, db.path, fate)
}

// rewrite puts a new file, with just these rows, in the place of the present one.
func (db *DB) rewrite(chunks iter.Seq2[[]Row, error]) error {
	if err := db.create(chunks); err != nil {
		return err
	}
	_ = db.close()
	db.bolt = nil
	db.left = nil
	return db.open()
}

// panicked is what catchPanic caught.
type panicked struct{ error }

func writeRows(tx *bbolt.Tx, rows []Row) error {
	bucket := tx.Bucket([]byte(rowsBucket))
	slices.SortFunc(rows, func(a, b Row) int { return strings.Compare(a.Key, b.Key) }) // bbolt is quadratic otherwise
	bucket.FillPercent = 0.8
	count := bucket.Sequence()
	for _, row := range rows {
		key := []byte(row.Key)
		if bucket.Get(key) != nil {
			count--
		}
		var err error
		if row.Value == nil {
			err = bucket.Delete(key)
		} else {
			count++
			err = bucket.Put(key, append(checksum(key, row.Value), row.Value...))
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(bucket.SetSequence(count), writeFormat(tx.Bucket([]byte(metaBucket))))
}

// writeFormat leaves the bucket alone if it has the format, which saves a page in each commit.
func writeFormat(meta *bbolt.Bucket) error {
	version := []byte(strconv.Itoa(format))
	if bytes.Equal(meta.Get([]byte(formatKey)), version) {
		return nil
	}
	return meta.Put([]byte(formatKey), version)
}

func (db *DB) close() error {
	if db.bolt == nil {
		return nil
	}
	return db.bolt.Close()
}

// catchPanic turns into an error the panic or memory fault with which bbolt meets a damaged page.
func catchPanic(do func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = panicked{fmt.Errorf("%v", cause)}
		}
	}()
	return do()
}
