package cli

import (
	"fmt"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/daemon/doctor"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Ask the daemon what it can read, bind and reach, and give the cure for each fault",
		Long: `Ask the daemon what it can read, bind and reach, and give the cure for each fault.

The daemon looks as its own user, and within its own sandbox. The exit code is 1
if there is a fault. A warning leaves it 0.`,
		Args: cobra.NoArgs,
	}
	return withDaemon(cmd, func(r remote, _ []string) error {
		findings, err := r.Doctor(cmd.Context())
		if err != nil {
			return err
		}
		if r.json {
			err = printJSON(cmd, findings)
		} else {
			err = printFindings(cmd, findings)
		}
		if i := slices.IndexFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Fault }); i >= 0 {
			return fmt.Errorf("there is a fault: %s", findings[i].Check)
		}
		return err
	})
}

func printFindings(cmd *cobra.Command, findings []doctor.Finding) error {
	t := statusTable{Writer: tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)}
	for _, f := range findings {
		t.row(f.Level, f.Check, f.Detail)
		if f.Cure != "" {
			t.row("", "", "cure: "+f.Cure)
		}
	}
	return t.Flush()
}
