package fleet

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/lbctl/lbctl/internal/valid"
)

// A fleet's keys, under its prefix.
const (
	headKey       = "head"       // the Position of the last entry; every write to the log is conditional on it
	checkpointKey = "checkpoint" // an entry with the whole state, in place of all before it
	logPrefix     = "log/"       // the entries since, by sequence number
	livePrefix    = "live/"      // each member's report, on its lease
	healthPrefix  = "health/"    // what each member's checks say, on its lease
	lockPrefix    = "lock/"      // who is ordering which certificate, on its lease
)

func prefixOf(fleet string) string { return "/lbctl/" + fleet + "/" }

func logKey(sequence uint64) string { return fmt.Sprintf("%s%020d", logPrefix, sequence) }

const (
	// format is the version of the log's entries and of its checkpoint. Raise it in any release
	// whose entries an earlier one would misread. Every earlier format must still be read.
	format = 3
	// statusFormat is the version of the head, the locks and the members' reports. Members compare the head byte for byte.
	statusFormat = 1
	// maxValue leaves room in etcd's default limit on a request, 1.5 MiB.
	maxValue = 1400 << 10
	maxPlain = 256 << 20
)

// An envelope is how every value is stored: as JSON, and gzipped if that is large.
type envelope[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

func encode[T any](value T) string { return encodeAs(statusFormat, value) }

func encodeAs[T any](format int, value T) string {
	data, err := json.Marshal(envelope[T]{Format: format, Value: value})
	if err != nil {
		panic(err) // none of our types can fail
	}
	if len(data) < 16<<10 {
		return string(data)
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return packed.String()
}

// encodeEntry encodes an entry, and fails if that is too large for etcd. The error calls the entry what.
func encodeEntry(what string, e entry) (string, error) {
	value := encodeAs(format, e)
	if len(value) > maxValue {
		return "", fmt.Errorf("%s is %d KiB compressed, past a fleet's limit of %d", what, len(value)>>10, maxValue>>10)
	}
	return value, nil
}

// decode is for the values that only tell how the members are. A later lbctl may add to those.
func decode[T any](key, data []byte) (T, error) {
	return decodeWith(key, data, func(text []byte, value *T) error { return json.Unmarshal(text, value) })
}

// decodeEntry refuses one that it does not wholly understand.
func decodeEntry(key, data []byte) (entry, error) {
	return decodeWith(key, data, valid.UnmarshalStrict[entry])
}

func decodeWith[T any](key, data []byte, unmarshal func([]byte, *T) error) (value T, err error) {
	if reader, gzipErr := gzip.NewReader(bytes.NewReader(data)); gzipErr == nil {
		data, err = io.ReadAll(io.LimitReader(reader, maxPlain))
	}
	var stored envelope[json.RawMessage]
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if stored.Format > format {
		return value, fmt.Errorf("the key %s has format %d, and this lbctl reads format %d: upgrade lbctl",
			key, stored.Format, format)
	}
	if err == nil {
		err = unmarshal(stored.Value, &value)
	}
	if errors.Is(err, valid.ErrUnknownKey) {
		return value, fmt.Errorf("the key %s has more than this lbctl reads: upgrade lbctl: %w", key, err)
	}
	if err != nil {
		return value, fmt.Errorf("the key %s is damaged: %w", key, err)
	}
	return value, nil
}
