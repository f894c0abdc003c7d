package cli

import "github.com/spf13/cobra"

func retireCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retire MEMBER",
		Short: "Forget a member of the fleet that is gone for good",
		Long: `Forget a member of the fleet that is gone for good, so that commands no longer
wait for it. See to it first that its HAProxy gets no traffic. If its lbctl runs
again, it joins again.`,
		Example:           "  lbctl retire lb-3",
		Args:              arguments(1, 1),
		ValidArgsFunction: completeMembers,
	}
	return withDaemon(cmd, func(r remote, args []string) error {
		status, err := r.Retire(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if r.json {
			return printJSON(cmd, status)
		}
		printf(cmd, "%s is retired\n", args[0])
		return nil
	})
}
