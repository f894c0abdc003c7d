package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
)

// manCommand is for packagers: it prints the help of every command as one manual page.
func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man",
		Hidden: true,
		Args:   cobra.NoArgs,
		Run:    func(cmd *cobra.Command, _ []string) { printManPage(cmd) },
	}
}

func printManPage(cmd *cobra.Command) {
	root := cmd.Root()
	summary := strings.ToLower(root.Short[:1]) + root.Short[1:]
	printf(cmd, ".TH LBCTL 1 \"\" \"lbctl %s\"\n", currentVersion())
	printf(cmd, ".SH NAME\nlbctl \\- %s\n", summary)
	printf(cmd, ".SH SYNOPSIS\n.B lbctl\n[\\-c \\fIFILE\\fR] \\fICOMMAND\\fR\n")
	printf(cmd, ".SH DESCRIPTION\n%s\n", roff(root.Long))

	printf(cmd, ".SH COMMANDS\n")
	for _, sub := range root.Commands() {
		if sub.GroupID == "" {
			continue
		}
		description := cmp.Or(sub.Long, sub.Short+".")
		usage := sub.LocalFlags().FlagUsagesWrapped(76) + "\n" + sub.Example
		printf(cmd, ".SS \"%s\"\n%s\n.PP\n.nf\n%s\n.fi\n", roff(sub.Use), roff(description), roff(usage))
	}

	printf(cmd, ".SH ENVIRONMENT\n.TP\nLBCTL_SOCKET\nThe daemon's socket.\n.TP\nNO_COLOR\nTurns colour off.\n")
	printf(cmd, ".SH SEE ALSO\n.BR haproxy (1),\nand the pages in /usr/share/doc/lbctl.\n")
}

// roff escapes text for a manual page.
func roff(text string) string {
	escapes := strings.NewReplacer(`\`, `\e`, "-", `\-`, `"`, `\(dq`, "\n.", "\n\\&.", "\n'", "\n\\&'")
	return escapes.Replace(strings.Trim(text, "\n"))
}
