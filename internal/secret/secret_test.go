package secret_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/secret"
)

func TestAValueIsHiddenInEachSpellingAndWhenItIsCutShort(t *testing.T) {
	for _, value := range []string{`ZQ1 "a"\b<c>;é/+=%zq`, strings.Repeat("zq2 long ", 30), "zq3-line-one\nzq3-line-two", strings.Repeat("zq4", 900)} {
		secret.Hide(value)
		asJSON, err := json.Marshal(value)
		require.NoError(t, err)
		spellings := []string{value, fmt.Sprintf("%q", value), fmt.Sprintf("%.60q", value), url.QueryEscape(value), escape.Socket(value), escape.Line(value)}
		for _, spelling := range append(spellings, string(asJSON), strings.ToLower(value), strings.ReplaceAll(value, "%", "%%")) {
			assert.NotContains(t, secret.Redact("it is "+spelling), "zq", spelling)
		}
		assert.JSONEq(t, `"<hidden>"`, string(secret.RedactJSON(asJSON)))
	}
}

func TestAShortValueIsHiddenOnlyAsAWord(t *testing.T) {
	secret.Hide("pin")
	secret.Hide("")
	assert.Equal(t, "mapping: <hidden>", secret.Redact("mapping: pin"))
}
