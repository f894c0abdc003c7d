package cli

import (
	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/deploy"
)

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback SERVICE",
		Short: "Deploy the release before the present one",
		Long: `Deploy the release that the last "lbctl deploy" replaced. Run it again to go further back.

Endpoints that were given by their addresses must still be running. For
containers, run it in the folder of the Compose project: it starts new ones with
the image, command, environment and labels that the old ones had. If the earlier
release does not serve in time, nothing changes.`,
		Example:           "  lbctl rollback shop",
		Args:              arguments(1, 1),
		ValidArgsFunction: completeServices,
	}
	var o deploy.Options
	addDeployFlags(cmd, &o)
	return withDaemon(cmd, func(r remote, args []string) error {
		if err := completeOptions(&o, r); err != nil {
			return err
		}
		return deploy.Rollback(cmd.Context(), r.Client, o, args[0])
	})
}
