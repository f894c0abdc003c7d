package layers_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers lists the packages from the bottom up. One may import only those in earlier layers, and in its own.
// A pattern takes in the packages below it, and the longest that fits counts.
var layers = [][]string{
	{"lb/spec", "drain"},
	{"internal/escape", "internal/fault", "internal/prose", "internal/set", "internal/textfile", "internal/valid", "internal/wake", "internal/secret"},
	{"internal/address", "internal/htpasswd", "internal/logqueue", "internal/statedir", "internal/table", "internal/traffic"},
	{"internal/journal", "internal/rules", "internal/worker"},
	{"render", "internal/describe"},
	{"internal/certs", "internal/haproxy", "internal/route"},
	{"internal/compile", "internal/meter"},
	{"internal/restrict"},
	{"internal/validate", "internal/acme", "internal/reconcile", "internal/replica"},
	{"internal/store"},
	{"internal/inspect"},
	{"lb"},
	{"lb/lbtest", "metrics", "internal/input"},
	{"internal/kube"},
	{"fleet", "source"},
	{"internal/daemon/dashboard", "internal/daemon/dnsapi", "internal/daemon/doctor", "internal/daemon/httpapi"},
	{"admin"},
	{"internal/daemon", "examples"},
	{"internal/cli"},
	{"cmd", "internal/test"},
}

// pure packages do no I/O, and so import nothing that could.
var pure = []string{
	"drain", "render", "internal/worker", "internal/rules", "internal/route", "internal/restrict", "internal/reconcile/carry",
	"internal/traffic",
}

const module = "github.com/lbctl/lbctl/"

// layerOf returns -1 for a package that is in none.
func layerOf(pkg string) int {
	layer, longest := -1, 0
	for i, patterns := range layers {
		for _, pattern := range patterns {
			if strings.HasPrefix(pkg+"/", pattern+"/") && len(pattern) > longest {
				layer, longest = i, len(pattern)
			}
		}
	}
	return layer
}

func TestImportsPointDownwards(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), module+"internal/reconcile ")
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		pkg := strings.TrimPrefix(words[0], module)
		require.NotEqual(t, -1, layerOf(pkg), "%s needs a place in the layers", pkg)
		for _, imported := range words[1:] {
			if ours, ok := strings.CutPrefix(imported, module); ok {
				assert.LessOrEqual(t, layerOf(ours), layerOf(pkg), "%s imports %s, which lies above it", pkg, ours)
			}
			if slices.Contains(pure, pkg) {
				assert.NotContains(t, []string{"context", "net", "net/http", "os", "os/exec", "sync"}, imported, "%s is to be pure", pkg)
			}
		}
	}
}

// It is the proof that an embedder could write it.
func TestTheGatewayControllerUsesThePublicAPIAlone(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{join .Imports " "}}`, module+"internal/kube/gateway").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), module+"lb ")
	assert.NotContains(t, string(out), module+"internal")
}

func TestTheDefinitionsImportNothingOfOurs(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{join .Imports " "}}`, module+"lb/spec").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "time")
	assert.NotContains(t, string(out), module)
}
