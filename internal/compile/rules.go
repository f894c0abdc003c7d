package compile

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/lb/spec"
)

// Keys returns, in order, the config file's key for each rule that any of some sets has.
func Keys(all ...spec.Rules) []string {
	keys := map[string]json.RawMessage{}
	for _, r := range all {
		text, _ := json.Marshal(r)
		_ = json.Unmarshal(text, &keys)
	}
	return slices.Sorted(maps.Keys(keys))
}
