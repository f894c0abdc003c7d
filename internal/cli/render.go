package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/render"
)

func renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render",
		Short: "Print the HAProxy config that the config file renders to",
		Long: `Print the HAProxy config that the config file renders to. It needs no daemon, so
it leaves out what the daemon has been told since: that is in haproxy.cfg in the
state folder.`,
		Example: "  lbctl render | less\n  lbctl render --maps",
		Args:    cobra.NoArgs,
	}
	withMaps := cmd.Flags().Bool("maps", false, "add the entries of the maps, as comments at the end")
	withSpares := cmd.Flags().Bool("spares", false, "write out the profiles and spare backends, which otherwise take one line")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := config.Load(configPath(cmd))
		if err != nil {
			return err
		}
		files, err := lb.Render(file.Config)
		if err != nil {
			return err
		}
		for line := range strings.Lines(rules.Redact(string(files.Config))) {
			printf(cmd, "%s", line)
			if strings.HasPrefix(line, worker.ProfilesMark) && !*withSpares {
				break
			}
		}
		if *withMaps {
			printMaps(cmd, files)
		}
		return nil
	}
	return cmd
}

func printMaps(cmd *cobra.Command, files render.Files) {
	for _, f := range files.Support {
		if !strings.HasSuffix(f.Name, ".map") || len(f.Data) == 0 {
			continue
		}
		printf(cmd, "\n# %s\n", f.Name)
		for line := range strings.Lines(string(f.Data)) {
			printf(cmd, "#   %s", rules.Redact(line))
		}
	}
}
