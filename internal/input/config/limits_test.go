package config

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lbctl/lbctl/lb"
)

func nodesBelow(n *yaml.Node) int {
	count := len(n.Content)
	for _, child := range n.Content {
		count += nodesBelow(child)
	}
	return count
}

// parsedNodes counts what the parser builds below the roots of the documents, if they are all valid.
func parsedNodes(text string) (count int, valid bool) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var node yaml.Node
		if err := decoder.Decode(&node); err != nil {
			return count, errors.Is(err, io.EOF)
		}
		count += nodesBelow(node.Content[0])
	}
}

func TestTheParserBuildsNoMoreNodesThanAreCounted(t *testing.T) {
	t.Parallel()
	pieces := []string{
		"a", "a", "1", " ", "\n", "\n ", "\r", "\t", "\u0085", "\u2028", ":", ": ", ": ", ",", ",", "[", "]", "{", "}", "-", "- ", "?", "? ",
		`"`, `'`, `"a"`, "&a", "*a", "!a ", "#", "|", "\n---\n", "[::1]:8", "[a]", "{a}",
	}
	random := rand.New(rand.NewPCG(1, 2))
	parsed := 0
	for range 20_000 {
		var text string
		for range 1 + random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		text = strings.Repeat(text, 1+random.IntN(4))
		text = fmt.Sprintf([]string{"%s", "[%s]", "{%s}"}[random.IntN(3)], text)
		if nodes, valid := parsedNodes(text); valid {
			parsed++
			require.GreaterOrEqual(t, countNodes([]byte(text)), nodes, "%q", text)
		}
	}
	assert.Greater(t, parsed, 2000)
}

// The count is a sum over the text, so one service stands for 20,000. Each of these is as full as maxValues allows.
func TestAConfigAtTheLimitsIsWithinTheCount(t *testing.T) {
	const settings = `name: s, routes: [{host: "*.example.com", path: /a}], health: {path: /up}`
	const endpoint = `id: a, address: "[fd00::1]:80", node: n, weight: 5, run: r, backup: true`
	const endpointInJSON = `{"id":"a","address":"[fd00::1]:80","node":"n","weight":5,"run":"r","backup":true},`
	for style, service := range map[string]string{
		"block": "- name: s\n  routes:\n  - host: '*.example.com'\n    path: /a\n  health:\n    path: /up\n  endpoints:\n" +
			strings.Repeat("  - "+strings.ReplaceAll(endpoint, ", ", "\n    ")+" # why\n", 10),
		"flow": "- {" + settings + ", endpoints: [\n" + strings.Repeat("{"+endpoint+"}, # why\n", 10) + "]}\n",
		"JSON": `{"name":"s","routes":[{"host":"*.example.com","path":"/a"}],"health":{"path":"/up"},"endpoints":[` +
			strings.Repeat(endpointInJSON, 10) + "]},",
	} {
		assert.LessOrEqual(t, 20_000*countNodes([]byte(service)), maxNodes, style)
	}
}

func TestInputPastALimitIsRefusedByItsName(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	repeat := strings.Repeat
	const tooManyNodes = "more than the limit of 5000000 keys and values"
	nulls := "x-: &a [" + repeat("~,", 2000) + "]\n"
	keys := []byte("{")
	for i := range 250_001 {
		keys = fmt.Appendf(keys, "x-%d,", i)
	}
	for _, c := range []struct{ text, want string }{
		{"services: [" + repeat("a: b,", 2_900_000) + "]", tooManyNodes},
		{repeat("?\r", 2_900_000), tooManyNodes},
		{"\xff\xfe%\x00T\x00A\x00G\x00 \x00", "has a %TAG directive"},
		{string(keys) + "}", "more than the limit of 250000 keys"},
		{`{"state_dir": "` + repeat("a", 16<<20+1) + `"}`, "16777217 bytes, past the limit of 16 MiB"},
		{"%TAG ! long\n---\nservices: [!a b]", "has a %TAG directive"},
		{"services: [" + repeat("~,", 20_001) + "]", "20001 services are past the limit of 20000"},
		{"listeners: [" + repeat("~,", 10_001) + "]", "10001 listeners are past the limit of 10000"},
		{nulls + "services: [" + repeat("{routes: *a},", 2000) + "]", "routes are past the limit of 500000"},
		{nulls + "services: [" + repeat("{allow: *a},", 2000) + "]", "more than the limit of 3000000 values"},
		{nulls + repeat("---\nservices: *a\n", 2000), "more than the limit of 3000000 values"},
	} {
		_, err := Parse("f", []byte(c.text))
		require.ErrorIs(t, err, lb.ErrInvalid, "%.40q", c.text)
		require.ErrorContains(t, err, c.want, "%.40q", c.text)
	}
}

func TestFaultsAreBoundedAndAFatalOneIsNeverLost(t *testing.T) {
	t.Parallel()
	rejected := "services:\n- name: a\n  routes:\n" + strings.Repeat("  - {path: x}\n", 5000)
	snapshot, err := ParseServices("f", []byte(rejected))
	require.NoError(t, err, "the Controller rejects that service alone")
	assert.Equal(t, 1000, strings.Count(lb.ValidateSnapshot(snapshot).Error(), "must begin with /"))

	_, err = ParseServices("f", []byte(rejected+"- name: a\n"))
	require.ErrorIs(t, err, lb.ErrInvalid)
	assert.Len(t, strings.Split(err.Error(), "\n"), 101)
	assert.Contains(t, err.Error(), `two services are named "a"`)
	assert.True(t, strings.HasSuffix(err.Error(), "\nf: there are more faults than these"))
}

func TestJoiningListsLeavesTheirAliasesAlone(t *testing.T) {
	text := "certificates: &none []\nservices: [{name: a, routes: *none}]\n---\ncertificates: [{name: c}]\n"
	snapshot, err := ParseServices("f", []byte(text))
	require.NoError(t, err)
	assert.Equal(t, lb.Snapshot{Services: []lb.Service{{Name: "a"}}, Certificates: []lb.Certificate{{Name: "c"}}}, snapshot)
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("its huge inputs take a minute with the race detector: set FULL")
	}
}
