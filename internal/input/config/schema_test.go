package config_test

import (
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/test/schema"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestTheSchemasAreTheCodes(t *testing.T) {
	for name, root := range map[string]reflect.Type{"config": reflect.TypeFor[config.File](), "services": reflect.TypeFor[lb.Snapshot]()} {
		g := schema.New(t, "#/$defs/", true)
		s := g.Structure(root)
		s.Schema = "https://json-schema.org/draft/2020-12/schema"
		s.Title = "lbctl's " + name + " file"
		s.Defs = g.Named
		s.PatternProperties = (map[string]*jsonschema.Schema{"^x-": {}})
		if name == "config" {
			s.Required = []string{"listeners"}
		}
		schema.Hold(t, "api/"+name+".schema.json", s)
	}
}

// verdicts returns what lbctl and the schema make of a config file.
func verdicts(t *testing.T, text string) (ours, schemas error) {
	f, err := config.Parse("/etc/lbctl.yaml", []byte(text))
	if err == nil {
		err = f.Rejected
	}
	var value map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return err, schema.Validate(testbed.Read(t, testbed.Root("api/config.schema.json")), schema.JSON(value))
}

const listeners = "listeners: [{name: web, bind: 8080}]\n"

func TestEveryConfigInTheDocsAndExamplesIsValid(t *testing.T) {
	var configs []string
	for _, pattern := range []string{"examples/*/lbctl.yaml", "examples/*/config/lbctl.yaml", "deploy/debian/lbctl.yaml", "README.md", "docs/*.md"} {
		paths, _ := filepath.Glob(testbed.Root(pattern))
		for _, path := range paths {
			if text := testbed.Read(t, path); strings.HasSuffix(path, ".yaml") {
				configs = append(configs, text)
			} else {
				for _, block := range regexp.MustCompile("(?s)```yaml\n((?:state_dir|acme|rule_sets|admin|listeners|sources|fleet):.*?)```").FindAllStringSubmatch(text, -1) {
					configs = append(configs, block[1])
				}
			}
		}
	}
	require.Greater(t, len(configs), 8)
	for _, text := range configs {
		if !strings.Contains(text, "listeners:") {
			text += listeners
		}
		text = strings.NewReplacer("${env:ACME_EMAIL}", "a@a.test", "${env:DASHBOARD_USER}", testbed.SHAUser).Replace(text)
		ours, schemas := verdicts(t, regexp.MustCompile(`\$\{(env|file):.*?\}`).ReplaceAllString(text, "text"))
		assert.NoError(t, ours, text)
		assert.NoError(t, schemas, text)
	}
}

func TestFaultsInSourcesAdminAndFleet(t *testing.T) {
	for _, c := range []struct {
		text, want string
		shape      bool // so the schema sees it too
	}{
		{"sources: [{name: a, type: dokcer}]", `sources[0].type: "dokcer" is not one of`, true},
		{"sources: [{type: docker}]", "sources[0].name: is required", true},
		{"sources: [{name: a, type: docker, empty_grace: 30}]", "30 has no unit", true},
		{"sources: [{name: a, type: consul, addrss: x}]", `did you mean "address"?`, true},
		{"sources: [{name: a, type: docker}, {name: a, type: docker}]", `sources[1].name: "a" is taken`, false},
		{"sources: [{name: api, type: docker}]", `"api" is taken`, false},
		{"sources: [{name: a, type: file}]", "sources[0].path: is required", false},
		{"sources: [{name: a, type: docker, path: x}]", "is for a source of type file, and this is docker", false},
		{"sources: [{name: a, type: docker, host: /run/docker.sock}]", "must begin with unix:// or tcp://", false},
		{"sources: [{name: a, type: dns, records: [{service: s, name: n, type: A}]}]", "records[0].port: 0 is not from 1 to 65535", false},
		{"acme: {dns: {provider: hetzner}}", `acme.dns.provider: "hetzner" is not one of`, true},
		{"acme: {dns: {provider: cloudflare}}", "acme.dns.token: is required", false},
		{"acme: {dns: {provider: command, command: x, token: t}}", "is for the provider cloudflare or duckdns, and this is command", false},
		{"acme: {dns: {provider: rfc2136, server: a, key_name: a, key: '!'}}", "acme.dns.key: is required, in base64", false},
		{"acme: {dns: {provider: duckdns, token: t, resolvers: [a.test]}}", "is not an IP address", false},
		{"rule_sets: {a: {allow: [office]}}", "rule_sets.a.allow", false},
		{"rule_sets: {a: {use: [b]}}", "cannot use another", false},
		{"sources: [{name: a, type: docker, projects: []}]", "projects is empty", false},
		{"admin: {listen: 1, token_file: t, read_token_file: t}", "must be another file", false},
		{"admin: {listen: localhost}", "admin.listen", false},
		{"admin: {token_file: t}", "is required with token_file", false},
		{"fleet: {name: edge, etcd: 'http://127.0.0.1:2379'}", "fleet.member: is required", true},
		{"fleet: {name: a/b, member: m, etcd: 'http://127.0.0.1:2379'}", "fleet.name", false},
		{"fleet: {name: edge, member: m, etcd: [etcd]}", "fleet.etcd[0]", false},
	} {
		ours, schemas := verdicts(t, listeners+c.text)
		require.ErrorContains(t, ours, "/etc/lbctl.yaml:2: ", c.text)
		require.ErrorContains(t, ours, c.want, c.text)
		assert.Equal(t, c.shape, schemas != nil, c.text)
	}
}

func TestASyntaxErrorGetsItsLineAndTheLikelyFix(t *testing.T) {
	for text, want := range map[string]string{
		"haproxy:\n\tbinary: x\n":                    "f:2: .*use spaces",
		"readd:\u00a0runtime\nlisteners: []\n":       "f:1: .*no-break space",
		"```yaml\nlisteners: []\n":                   "f:1: .*Markdown fence",
		"{\n// ports\n\"listeners\": []\n}\n: x":     "f:2: .*begins with #",
		"services:\n- routes:\n  - host: *.a.test\n": "f:3: .*wildcard host in quotes",
		"listeners:\n- name: a\n  bind: [::]:80\n":   "f:3: .*IPv6 address in quotes",
	} {
		_, err := config.Parse("f", []byte(text))
		require.Error(t, err, text)
		assert.Regexp(t, want, err.Error())
	}
}
