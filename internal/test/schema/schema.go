// Package schema derives the files in api/ from the code, for the tests that hold them to it.
// Run those with -update to write the files.
package schema

import (
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
)

// Update is whether to write the files, and not compare them.
var Update = flag.Bool("update", false, "write the files in api/")

// Hold requires that a file in the checkout has a value's JSON.
func Hold[T any](t *testing.T, name string, value T) {
	t.Helper()
	if *Update {
		testbed.Write(t, testbed.Root(name), JSON(value)+"\n")
	}
	require.JSONEq(t, testbed.Read(t, testbed.Root(name)), JSON(value), "run this test with -update")
}

// JSON returns a value as indented JSON.
func JSON[T any](value T) string {
	data, _ := json.MarshalIndent(value, "", "  ")
	return string(data)
}

// Sources parses the files of a package in the checkout, but its tests.
func Sources(t *testing.T, dir string) (files []*ast.File) {
	paths, _ := filepath.Glob(testbed.Root(dir) + "/*.go")
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		require.NoError(t, err)
		files = append(files, file)
	}
	return files
}

// A Generator makes the schemas of Go types, from their JSON tags, their comments and their constants.
type Generator struct {
	// Named has the schema of each struct that has been met.
	Named map[string]*jsonschema.Schema

	prefix string
	config bool
	// comments is keyed as in "spec.Service.Name", and constants as in "spec.Balance".
	comments  map[string]string
	constants map[string][]any
}

// New returns a Generator whose references begin with prefix. With config set, it describes a
// file as people write it: no key is unknown, and a duration or a list may be a string.
func New(t *testing.T, prefix string, config bool) *Generator {
	g := &Generator{
		Named:     map[string]*jsonschema.Schema{},
		prefix:    prefix,
		config:    config,
		comments:  map[string]string{},
		constants: map[string][]any{},
	}
	dirs := []string{"lb", "lb/spec", "drain", "fleet", "internal/inspect", "internal/daemon/httpapi", "internal/input/config"}
	for _, dir := range dirs {
		for _, file := range Sources(t, dir) {
			ast.Inspect(file, func(node ast.Node) bool {
				g.learn(file.Name.Name, node)
				return true
			})
		}
	}
	return g
}

// publicNames gives each type the name that the files have promised, whichever package it is in.
var publicNames = strings.NewReplacer("config.ACME", "ACME", "lb.", "", "spec.", "", "inspect.", "", "httpapi.", "admin.")

var link = regexp.MustCompile(`\[([A-Za-z.]+)\]`)

func (g *Generator) learn(pkg string, node ast.Node) {
	switch node := node.(type) {
	case *ast.ValueSpec:
		if kind, ok := node.Type.(*ast.Ident); ok && len(node.Values) == 1 {
			if literal, ok := node.Values[0].(*ast.BasicLit); ok && literal.Kind == token.STRING {
				value, _ := strconv.Unquote(literal.Value)
				g.constants[pkg+"."+kind.Name] = append(g.constants[pkg+"."+kind.Name], value)
			}
		}
	case *ast.TypeSpec:
		if structure, ok := node.Type.(*ast.StructType); ok {
			for _, field := range structure.Fields.List {
				comment := strings.Join(strings.Fields(field.Doc.Text()), " ")
				for _, name := range field.Names {
					g.comments[pkg+"."+node.Name.Name+"."+name.Name] = link.ReplaceAllString(comment, "$1")
				}
			}
		}
	}
}

// Of returns the schema of a type.
func (g *Generator) Of(t reflect.Type) *jsonschema.Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return g.Of(t.Elem())
	case reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case reflect.String:
		if g.config { // a port, a run or a status is often written as a number
			return &jsonschema.Schema{Types: []string{"string", "integer"}, Enum: g.constants[t.String()]}
		}
		return &jsonschema.Schema{Type: "string", Examples: g.constants[t.String()]} // later releases may add values
	case reflect.Slice:
		s := &jsonschema.Schema{Types: []string{"array", "null"}, Items: g.Of(t.Elem())}
		if g.config && t.Elem().Kind() == reflect.String {
			s.Types = append(s.Types, "string")
		}
		return s
	case reflect.Map:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: g.Of(t.Elem())}
	case reflect.Struct:
		if t == reflect.TypeFor[time.Time]() {
			return &jsonschema.Schema{Type: "string", Format: "date-time"}
		}
		name := publicNames.Replace(path.Base(t.PkgPath()) + "." + t.Name())
		if g.Named[name] == nil {
			g.Named[name] = g.Structure(t)
		}
		return &jsonschema.Schema{Ref: g.prefix + name}
	}
	if t == reflect.TypeFor[time.Duration]() && g.config {
		return &jsonschema.Schema{Type: "string", Pattern: `^([0-9.]+ ?(ns|us|ms|s|m|h) ?)+$`}
	}
	if t.String() == "spec.Size" {
		return &jsonschema.Schema{Types: []string{"integer", "string"}, Pattern: `^[0-9.]+ ?([kKmMgGtT][iI]?)?[bB]?$`}
	}
	return &jsonschema.Schema{Type: "integer"}
}

// Structure returns the schema of a struct itself, and not a reference.
func (g *Generator) Structure(t reflect.Type) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
	if g.config {
		s.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
	}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		holder := t
		for _, i := range field.Index[:len(field.Index)-1] {
			holder = holder.Field(i).Type
		}
		s.Properties[name] = g.Of(field.Type)
		s.Properties[name].Description = g.comments[holder.String()+"."+field.Name]
		if types := field.Tag.Get("for"); types != "" {
			s.Properties[name].Description = "Only for " + strings.ReplaceAll(types, " ", " or ") + "."
		}
		if options == "" {
			s.Required = append(s.Required, name)
		}
	}
	return s
}

// Check validates JSON against a type's schema. The Generator's prefix must be "#/$defs/".
func (g *Generator) Check(t reflect.Type, text string) error {
	s := g.Of(t)
	s.Defs = g.Named
	return Validate(JSON(s), text)
}

// Validate validates JSON against a schema.
func Validate(schema, text string) error {
	var s jsonschema.Schema
	var value any
	if err := json.Unmarshal([]byte(schema), &s); err != nil {
		return err
	}
	resolved, err := s.Resolve(nil)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return err
	}
	return resolved.Validate(value)
}
