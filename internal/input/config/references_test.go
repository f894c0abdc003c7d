package config_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

func withHeader(value string) []byte {
	return []byte(listeners + "services: [{name: a, request_headers: {X-A: '" + value + "'}}]")
}

func TestAReferenceBecomesJustTheTextThatItStandsFor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lbctl.yaml")
	t.Setenv("ODD", `"}, allow: [x] # ${env:HOME}`)
	files := map[string]string{"unix": "s3cret\n", "windows": "\ufeffs3cret\r\n", "utf16": "\xff\xfes\x003\x00c\x00r\x00e\x00t\x00"}
	wants := map[string]string{"a ${env:ODD}": `a "}, allow: [x] # ${env:HOME}`, "$${env:ODD}": "${env:ODD}", "${ODD} $1": "${ODD} $1"}
	for name, text := range files {
		testbed.Write(t, filepath.Join(filepath.Dir(path), name), text)
		wants["Bearer ${file:"+name+"}"] = "Bearer s3cret"
	}
	for written, want := range wants {
		f, err := config.Parse(path, withHeader(written))
		require.NoError(t, err, written)
		assert.Equal(t, want, f.Services[0].RequestHeaders["X-A"])
	}

	t.Setenv("WAIT", "3s")
	f, err := config.Parse(path, []byte(listeners+"reload_interval: ${env:WAIT}"))
	require.NoError(t, err)
	assert.Equal(t, "3s", f.ReloadInterval.String())
}

func TestABadReferenceIsNamed(t *testing.T) {
	t.Setenv("EMPTY", "")
	t.Setenv("WORD", "hunter2")
	for text, want := range map[string]string{
		"acme: {email: '${env:NOT_SET}'}":                 "^f:2: email: ..env:NOT_SET.: that variable is not set in lbctl's environment$",
		"acme: {email: '${env:EMPTY}'}":                   "env:EMPTY.: it is empty",
		"acme: {email: '${file:gone}'}":                   "file:gone.: open .*gone: no such file",
		"acme: {email: '${env:WORD'}":                     "is not whole",
		"acme: {email: ${env:WORD}}":                      "put a reference in quotes",
		"acme: {email: '${EMAIL}'}":                       `is not an e-mail address; .*did you mean \$\{env:EMAIL\}`,
		"reload_interval: ${env:WORD}":                    "^f:2: reload_interval: ..env:WORD. has no value of the right form$",
		"snippets: {global: 'description ${env:WORD}'}":   "cannot be in a snippet",
		"services: [{name: a, snippet: '# ${env:WORD}'}]": "cannot be in a snippet",
	} {
		_, err := config.Parse("f", []byte(listeners+text))
		require.Error(t, err, text)
		assert.Regexp(t, want, err.Error())
	}

	for written, meant := range map[string]string{"a ${TOKEN}": "env:TOKEN", "$TOKEN": "env:TOKEN", "${ENV:a}": "env:a", "{file.a}": "file:a"} {
		f, err := config.Parse("f", withHeader(written))
		require.NoError(t, err)
		require.Len(t, f.Hints, 1)
		assert.Contains(t, f.Hints[0], "did you mean ${"+meant+"}?")
	}
}

func TestOnlyTheConfigFileHasItsReferencesRead(t *testing.T) {
	t.Setenv("TEAM", "hunter3")
	snapshot, err := config.ParseServices("f", []byte("services: [{name: a, request_headers: {X-A: '${env:TEAM}'}}]"))
	require.NoError(t, err)
	assert.Equal(t, "${env:TEAM}", snapshot.Services[0].RequestHeaders["X-A"])

	path := filepath.Join(t.TempDir(), "lbctl.yaml")
	testbed.Write(t, path, string(withHeader("${env:TEAM}")))
	for written, want := range map[string]string{"${env:TEAM}": "hunter3", "${env:HOME}": "${env:HOME}", "a${env:TEAM}": "a${env:TEAM}"} {
		f, err := config.ParseProposal(path, "body", withHeader(written))
		require.NoError(t, err)
		assert.Equal(t, want, f.Services[0].RequestHeaders["X-A"])
	}
	f, _ := config.ParseProposal(path, "body", []byte(listeners+"services: [{name: '${env:TEAM}'}]"))
	assert.Equal(t, "${env:TEAM}", f.Services[0].Name, "under a key that is shown")
}
