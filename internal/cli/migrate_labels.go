package cli

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/input/stack"
)

// printLabels prints a Compose file that can be merged with the user's own, with the findings as its comments.
func printLabels(cmd *cobra.Command, reports []stack.Report, asJSON bool) (err error) {
	if len(reports) == 0 {
		return exit.Usagef("no service has labels of Traefik, or VIRTUAL_HOST")
	}
	counts := map[finding.Verdict]int{}
	for _, r := range reports {
		counts[r.Verdict]++
	}
	if counts[finding.Refused] > 0 {
		err = errors.New("mend what is refused before you move traffic")
	}
	if asJSON {
		return errors.Join(printJSON(cmd, reports), err)
	}

	printf(cmd, "services:\n")
	for _, r := range reports {
		printf(cmd, "  # %s: %s\n", escape.Line(r.Service), r.Verdict)
		for _, f := range r.Findings {
			printf(cmd, "  #   %-8s  %s\n", f.Verdict, escape.Line(strings.TrimSuffix(f.String(), ": ")))
		}
		if len(r.Labels) > 0 {
			printf(cmd, "  %s:\n    labels:\n", asKey(r.Service))
		}
		for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
			printf(cmd, "      %s: %q\n", asKey(key), r.Labels[key])
		}
		printf(cmd, "\n")
	}
	printf(cmd, "# %d carry over, %d differ, and %d are refused in whole or in part.\n",
		counts[finding.Carried], counts[finding.Differs], counts[finding.Refused])
	return err
}

// asKey quotes a key of YAML's, unless it needs no quotes.
func asKey(key string) string {
	text, _ := yaml.Marshal(key) // a string always encodes
	if strings.TrimSpace(string(text)) == key && escape.Shell(key) == key {
		return key
	}
	return strconv.Quote(key)
}
