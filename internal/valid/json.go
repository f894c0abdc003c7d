package valid

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// ErrUnknownKey is JSON with a key or a keyword that this lbctl does not have.
var ErrUnknownKey = errors.New("it is from a later lbctl, or is damaged")

// UnmarshalStrict is [json.Unmarshal], but fails with [ErrUnknownKey] on a key that the target has no field for.
func UnmarshalStrict[T any](data []byte, target *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(target)
	if err == nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) == 0 {
		return nil
	}
	if malformed := json.Unmarshal(data, new(T)); malformed != nil {
		return malformed
	}
	return fmt.Errorf("%w: %w", ErrUnknownKey, err)
}
