package main

import (
	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/config"
	"github.com/lbctl/lbctl/lb"
)

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "check",
		Short:   "Validate the config file, and have HAProxy check what it renders to",
		Long:    "Validate the config file, and have HAProxy check what it renders to.\nIt needs no daemon, and changes nothing.",
		Example: "  lbctl check -c /etc/lbctl/lbctl.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, err := config.Load(configPath(cmd))
			if err != nil {
				return err
			}
			if err := lb.Check(cmd.Context(), file.Config); err != nil {
				return err
			}
			printf(cmd, "%s is valid\n", configPath(cmd))
			return nil
		},
	}
}
