package cli

import (
	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/daemon/demo"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Restart three backends under load, on real HAProxy, and show that no request fails",
		Example: "  lbctl demo\n  lbctl demo --stay   # then open the dashboard",
		Args:    cobra.NoArgs,
	}
	binary := cmd.Flags().String("haproxy", "haproxy", "the HAProxy `program` to run")
	stay := cmd.Flags().Bool("stay", false, "stay up for an hour, with a dashboard, and go on restarting")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return demo.Run(cmd.Context(), cmd.OutOrStdout(), *binary, *stay)
	}
	return cmd
}
