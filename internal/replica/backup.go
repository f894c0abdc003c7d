package replica

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lbctl/lbctl/internal/valid"
)

const backupFormat = 1

// MaxBackup is the most bytes that a backup may have.
const MaxBackup = 1 << 30

// RestoreCause is the cause in the records of a restore.
const RestoreCause = "a backup was restored"

// A backup is a file with the State of an [Entry].
type backup struct {
	Format int `json:"lbctl_backup"`
	// Checksum is the hash of State. The first backups had none.
	Checksum *string         `json:"sha256"`
	State    json.RawMessage `json:"state"`
}

// checksum leaves out the space between the words of valid JSON, which an editor may change.
func checksum(state json.RawMessage) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, state)
	return fmt.Sprintf("%x", sha256.Sum256(compact.Bytes()))
}

// Backup returns the file for a state.
func Backup(state json.RawMessage) ([]byte, error) {
	file, err := json.Marshal(backup{Format: backupFormat, Checksum: new(checksum(state)), State: state})
	if len(file) >= MaxBackup {
		return nil, errors.New("the backup would be larger than the limit of 1 GiB")
	}
	return file, err
}

// ReadBackup returns the state in such a file, and whether a checksum shows it to be as it was written.
func ReadBackup(file []byte) (state json.RawMessage, intact bool, err error) {
	var b backup
	err = valid.UnmarshalStrict(bytes.TrimPrefix(file, []byte("\ufeff")), &b)
	switch {
	case b.Format > backupFormat:
		err = fmt.Errorf("the backup has format %d, and this lbctl reads format %d: upgrade lbctl", b.Format, backupFormat)
	case err != nil:
		err = fmt.Errorf("it is no backup of lbctl's, or is cut short: %w", err)
	case b.Format < 1 || b.State == nil:
		err = errors.New("it is no backup of lbctl's")
	case b.Checksum != nil && *b.Checksum != checksum(b.State):
		err = errors.New("the backup is damaged, or has been edited: it fails its checksum")
	}
	return b.State, b.Checksum != nil, err
}
