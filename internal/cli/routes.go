package cli

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/lb"
)

func routesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "routes",
		Short: "Show each route in the order of matching, with its owner, weights, rules and certificate",
		Long: `Show each route in the order of matching, with its owner, weights, rules and
certificate. "lbctl why URL" says which of them a request takes.`,
		Args: cobra.NoArgs,
	}
	return withDaemon(cmd, func(r remote, _ []string) error {
		routes, err := r.Routes(cmd.Context())
		if err != nil {
			return err
		}
		if r.json {
			return printJSON(cmd, routes)
		}
		t := statusTable{Writer: tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)}
		t.row("LISTENER", "MATCH", "SERVICE", "OWNER", "SPLIT", "RULES", "CERTIFICATE")
		for _, route := range routes {
			rules := cmp.Or(strings.Join(route.Rules, ", "), "-")
			certificate := cmp.Or(route.Certificate, "-")
			t.row(route.Listener, route.Match, route.Service, route.Owner, describeSplit(route.Split), rules, certificate)
		}
		return t.Flush()
	})
}

func describeSplit(split []lb.Share) string {
	total := 0
	for _, share := range split {
		total += share.Weight
	}
	var words []string
	for _, share := range split {
		words = append(words, fmt.Sprintf("%s %.3g%%", share.Service, 100*float64(share.Weight)/float64(total)))
	}
	return cmp.Or(strings.Join(words, ", "), "-")
}
