package watch

import (
	"crypto/sha256"
	"fmt"
	"os"
	"time"
)

// writeLimit is how long after its last write a file that is still open counts as half written.
const writeLimit = 10 * time.Second

// File tells when one file's content has changed.
type File struct {
	Path string
	// digest is the hash of the last read: of its data, or of its error.
	digest [sha256.Size]byte
	// settled, if set, describes the file as it was last read, so that it need not be read to see that it is the same.
	settled os.FileInfo
}

// Saw notes content that was read by other means.
func (f *File) Saw(data []byte) { f.digest = sha256.Sum256(data) }

// Poll returns what read makes of the file, unless that is the same as last time or a writer has it open.
func (f *File) Poll(read func(path string) ([]byte, error)) (data []byte, changed bool, err error) {
	info, _ := os.Stat(f.Path)
	if info != nil && f.settled != nil && os.SameFile(info, f.settled) && sameTimeAndSize(info, f.settled) {
		return nil, false, nil
	}
	data, err = read(f.Path)
	if info != nil && f.busy(info) {
		return nil, false, nil
	}

	f.settled = nil
	if err == nil && info != nil && time.Since(info.ModTime()) > time.Second { // a later write cannot share its time
		f.settled = info
	}
	was := f.digest
	f.digest = sha256.Sum256(data)
	if err != nil {
		f.digest = sha256.Sum256(fmt.Append(nil, err))
	}
	return data, f.digest != was, err
}

// busy reports whether the file has been written since before, or is about to be.
func (f *File) busy(before os.FileInfo) bool {
	now, err := os.Stat(f.Path)
	if err != nil {
		return false
	}
	if !sameTimeAndSize(now, before) {
		return true
	}
	return time.Since(now.ModTime()) < writeLimit && openForWriting(f.Path)
}

func sameTimeAndSize(a, b os.FileInfo) bool {
	return a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size()
}
