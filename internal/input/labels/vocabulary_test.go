package labels

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A new field of a type that no label can hold needs a case in parseInto, or the tag label:"-".
func TestEveryFieldInTheVocabularyCanBeSet(t *testing.T) {
	for key, f := range vocabulary {
		if f.isMap {
			key += ".name"
		}
		var s Set
		require.NotPanics(t, func() { _, _ = s.set(key, "1") }, key)
	}
}

func TestATenantCannotNameAFileOrASecret(t *testing.T) {
	for _, key := range []string{"tls.ca_file", "sticky.secret", "error_pages.503", "name", "routes", "endpoints"} {
		known, _ := new(Set).set(key, "x")
		assert.False(t, known, key)
	}
}
