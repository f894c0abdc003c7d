package cli

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/lb"
)

func routesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "routes",
		Short: "Show each route in the order of matching, with its owner, weights, rules and certificate",
		Long: `Show each route in the order of matching, with its owner, weights, rules and
certificate. Below the table come the values of each route's rules, with those of
its service and listener, and those that it inherits. "lbctl why URL" says which
route a request takes.`,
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
			split := describeSplit(route.Split)
			if route.Sent != nil {
				split += " (now " + describeSplit(route.Sent) + ")"
			}
			t.row(route.Listener, route.Match, route.Service, route.Owner, split, rules, certificate)
		}
		err = t.Flush()
		printRules(cmd, routes)
		return err
	})
}

// printRules lists the values of each route's rules, below the table.
func printRules(cmd *cobra.Command, routes []lb.RouteStatus) {
	for _, route := range routes {
		if len(route.InForce) > 0 {
			printf(cmd, "\n%s on %s\n", escape.Line(route.Match), route.Listener)
		}
		for _, rule := range route.InForce {
			line := rule.Key + ": " + rule.Value
			if rule.From != "route" {
				line += "  (from " + rule.From + ")"
			}
			printf(cmd, "  %s\n", escape.Line(line))
		}
	}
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
