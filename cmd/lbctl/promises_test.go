package main

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/test/schema"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

// TestThePromisesAreKept fails if anything in api/promises.txt is gone or has changed,
// and if there is anything public that it lacks. With -update it adds those, and never removes a line.
func TestThePromisesAreKept(t *testing.T) {
	present := slices.Concat(goPromises(t), commandPromises(), schemaPromises(t))
	for _, key := range labels.Keys() {
		present = append(present, "label "+labels.Prefix+key)
	}
	for _, metric := range regexp.MustCompile(`(?:gauge|counter)\("(\w+)"|"lbctl_(\w+)"`).FindAllStringSubmatch(testbed.Read(t, testbed.Root("internal/daemon/metrics/metrics.go")), -1) {
		present = append(present, "metric lbctl_"+metric[1]+metric[2])
	}
	path := testbed.Root("api/promises.txt")
	promised := strings.FieldsFunc(testbed.Read(t, path), func(r rune) bool { return r == '\n' })
	if *schema.Update {
		promised = slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, present))))
		testbed.Write(t, path, strings.Join(promised, "\n")+"\n")
	}
	lacking := func(all, have []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(have, line) })
	}
	assert.Empty(t, lacking(promised, present), "these were released, and programs may depend on them")
	assert.Empty(t, lacking(present, promised), "these are new: if they are meant to last, run this test with -update")
}

func goPromises(t *testing.T) (lines []string) {
	for pkg := range strings.FieldsSeq("lb lb/lbtest drain render fleet source/consul source/dns source/docker source/file source/kubernetes") {
		for _, file := range schema.Sources(t, pkg) {
			ast.FileExports(file)
			for _, declaration := range file.Decls {
				for _, line := range declared(declaration) {
					lines = append(lines, "go "+pkg+" "+line)
				}
			}
		}
	}
	return lines
}

// declared has a line for each field of a struct, to which more may be added, and one for a whole interface, to which none may.
func declared(declaration ast.Decl) (lines []string) {
	if function, ok := declaration.(*ast.FuncDecl); ok {
		name := function.Name.Name
		if function.Recv != nil {
			name = spell(function.Recv.List[0].Type) + "." + name
		}
		if ast.IsExported(strings.TrimPrefix(name, "*")) {
			lines = append(lines, "func "+name+strings.TrimPrefix(spell(function.Type), "func"))
		}
		return lines
	}
	general, _ := declaration.(*ast.GenDecl)
	for _, spec := range general.Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			for i, name := range spec.Names {
				line := strings.TrimSpace(fmt.Sprint(general.Tok, " ", name, " ", spell(spec.Type)))
				if general.Tok.String() == "const" && len(spec.Values) > i {
					line += " = " + spell(spec.Values[i])
				}
				lines = append(lines, line)
			}
		case *ast.TypeSpec:
			structure, ok := spec.Type.(*ast.StructType)
			if !ok {
				lines = append(lines, "type "+spec.Name.Name+" "+spell(spec.Type))
				continue
			}
			lines = append(lines, "type "+spec.Name.Name+" struct")
			for _, field := range structure.Fields.List {
				for _, name := range field.Names {
					lines = append(lines, "field "+spec.Name.Name+"."+name.Name+" "+spell(field.Type))
				}
				if len(field.Names) == 0 {
					lines = append(lines, "field "+spec.Name.Name+" embeds "+spell(field.Type))
				}
			}
		}
	}
	return lines
}

// spell writes an expression without the names of parameters, which are free to change.
func spell(expression ast.Expr) string {
	if expression == nil {
		return ""
	}
	ast.Inspect(expression, func(node ast.Node) bool {
		if function, ok := node.(*ast.FuncType); ok {
			for _, list := range []*ast.FieldList{function.Params, function.Results} {
				for i := list.NumFields() - 1; i >= 0; i-- {
					if i < len(list.List) {
						list.List = slices.Replace(list.List, i, i+1, slices.Repeat([]*ast.Field{{Type: list.List[i].Type}}, max(len(list.List[i].Names), 1))...)
					}
				}
			}
		}
		return true
	})
	return types.ExprString(expression)
}

func commandPromises() (lines []string) {
	for _, cmd := range newRoot().Commands() {
		if !cmd.Hidden {
			lines = append(lines, "command "+cmd.Name())
			for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
				flags.VisitAll(func(f *pflag.Flag) {
					lines = append(lines, fmt.Sprintf("flag %s --%s %s", cmd.Name(), f.Name, f.Value.Type()))
					if f.Shorthand != "" {
						lines = append(lines, fmt.Sprintf("flag %s -%s is --%s", cmd.Name(), f.Shorthand, f.Name))
					}
				})
			}
		}
	}
	return lines
}

// schemaPromises has the config's keys and keywords, and the API's routes, parameters and fields.
func schemaPromises(t *testing.T) (lines []string) {
	type shape struct {
		Properties map[string]struct{ Enum []string }
	}
	for _, name := range []string{"config.schema", "services.schema", "openapi"} {
		var document struct {
			shape
			Defs       map[string]shape `json:"$defs"`
			Components struct{ Schemas map[string]shape }
			Paths      map[string]map[string]struct{ Parameters []struct{ Name string } }
		}
		require.NoError(t, json.Unmarshal([]byte(testbed.Read(t, testbed.Root("api/"+name+".json"))), &document))
		for kind, shapes := range map[string]map[string]shape{"key": document.Defs, "json": document.Components.Schemas, "top": {name: document.shape}} {
			for holder, s := range shapes {
				for key, property := range s.Properties {
					lines = append(lines, kind+" "+holder+" "+key)
					for _, keyword := range property.Enum {
						lines = append(lines, fmt.Sprintf("%s %s %s: %q", kind, holder, key, keyword))
					}
				}
			}
		}
		for path, operations := range document.Paths {
			for method, operation := range operations {
				lines = append(lines, "route "+strings.ToUpper(method)+" "+path)
				for _, p := range operation.Parameters {
					lines = append(lines, "route "+strings.ToUpper(method)+" "+path+" "+p.Name)
				}
			}
		}
	}
	return lines
}
