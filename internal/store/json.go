package store

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// must is for encoding our own types, which cannot fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(fmt.Errorf("lb: %w", err))
	}
	return v
}

func sameJSON[T any](a, b T) bool {
	return bytes.Equal(must(json.Marshal(a)), must(json.Marshal(b)))
}
