package main

import (
	"strings"

	"github.com/spf13/cobra"
)

// manCommand is for packagers: it prints the help of every command as one manual page.
func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man",
		Hidden: true,
		Args:   cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			root := cmd.Root()
			printf(cmd, ".TH LBCTL 1 \"\" \"lbctl %s\"\n.SH NAME\nlbctl \\- %s\n", currentVersion(), strings.ToLower(root.Short[:1])+root.Short[1:])
			printf(cmd, ".SH SYNOPSIS\n.B lbctl\n[\\-c \\fIFILE\\fR] \\fICOMMAND\\fR\n.SH DESCRIPTION\n%s\n.SH COMMANDS\n", roff(root.Long))
			for _, sub := range root.Commands() {
				if sub.GroupID != "" {
					text := sub.Long
					if text == "" {
						text = sub.Short + "."
					}
					printf(cmd, ".SS \"%s\"\n%s\n.PP\n.nf\n%s\n.fi\n", roff(sub.Use), roff(text), roff(sub.LocalFlags().FlagUsagesWrapped(76)+"\n"+sub.Example))
				}
			}
			printf(cmd, ".SH ENVIRONMENT\n.TP\nLBCTL_SOCKET\nThe daemon's socket.\n.TP\nNO_COLOR\nTurns colour off.\n")
			printf(cmd, ".SH SEE ALSO\n.BR haproxy (1),\nand the pages in /usr/share/doc/lbctl.\n")
		},
	}
}

func roff(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, `"`, `\(dq`, "\n.", "\n\\&.", "\n'", "\n\\&'").Replace(strings.Trim(text, "\n"))
}
