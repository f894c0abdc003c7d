package cli

import (
	"encoding/json"
	"fmt"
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
	present := slices.Concat(commandPromises(), schemaPromises(t))
	for _, key := range labels.Keys() {
		present = append(present, "label "+labels.Prefix+key)
	}
	collectors := testbed.Read(t, testbed.Root("metrics/metrics.go")) + testbed.Read(t, testbed.Root("internal/daemon/httpapi/metrics.go"))
	for _, metric := range regexp.MustCompile(`(?:gauge|counter|histogram)\("(\w+)"|"lbctl_(\w+)"`).FindAllStringSubmatch(collectors, -1) {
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
