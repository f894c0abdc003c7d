package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb"
)

func renderCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "render",
		Short: "Print the HAProxy config that the config file renders to",
		Long: `Print the HAProxy config that the config file renders to, with its maps as
comments at the end. It needs no daemon, so it leaves out what the daemon has
been told since: that is in haproxy.cfg in the state folder.`,
		Example: "  lbctl render | less",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, err := config.Load(configPath(cmd))
			if err != nil {
				return err
			}
			files, err := lb.Render(file.Config)
			if err != nil {
				return err
			}
			printf(cmd, "%s", rules.Redact(string(files.Config)))
			for _, f := range files.Support {
				if strings.HasSuffix(f.Name, ".map") {
					printf(cmd, "\n# %s\n", f.Name)
					for line := range strings.Lines(string(f.Data)) {
						printf(cmd, "#   %s", rules.Redact(line))
					}
				}
			}
			return nil
		},
	}
}
