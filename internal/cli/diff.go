package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/lb"
)

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [-f FILE [--owner NAME]]",
		Short: "Show what a file would change in HAProxy, and whether that needs a reload",
		Long: `Show what a file would change in HAProxy, and whether that needs a reload.
The keys that change come first, and then HAProxy's files.

The file is one to take the config file's place or, with --owner, one for
"lbctl apply". The default is the config file itself. Nothing is changed.`,
		Example: "  lbctl diff -f lbctl.new.yaml\n  lbctl diff -f shop.yaml --owner team-shop",
		Args:    cobra.NoArgs,
	}
	file := cmd.Flags().StringP("file", "f", "", "the `file`, or - for standard input")
	owner := cmd.Flags().String("owner", "", "whose services the file has")
	return withDaemon(cmd, func(r remote, _ []string) error {
		if *owner != "" && *file == "" {
			return exit.Usagef("--owner needs -f FILE")
		}
		name := cmp.Or(*file, configPath(cmd))
		document, _, err := readDocument(cmd, name)
		if err == nil && *owner != "" {
			document, err = r.withFiles(name, document)
		}
		if err != nil {
			return err
		}
		preview, err := r.Diff(cmd.Context(), *owner, name, document)
		servicesOnly := !bytes.Contains(document, []byte("listeners"))
		if errors.Is(err, lb.ErrInvalid) && *owner == "" && servicesOnly {
			return fmt.Errorf("%w\nFor a file of services alone, give --owner", err)
		}
		if err != nil {
			return err
		}
		if len(preview.Rejected) > 0 {
			err = exit.Usagef("a part of %s would be rejected", name)
		}
		if r.json {
			return errors.Join(printJSON(cmd, preview), err)
		}
		printPreview(cmd, preview)
		return err
	})
}

// longDiff is so many lines that the verdict also goes before them.
const longDiff = 20

func printPreview(cmd *cobra.Command, preview lb.Preview) {
	p := painterFor(cmd.OutOrStdout())
	for _, change := range preview.Changes {
		printf(cmd, "%s\n", escape.Line(change))
	}
	isLong := strings.Count(preview.Diff, "\n") > longDiff
	if isLong {
		printVerdict(cmd, p, preview)
	}
	if isLong || len(preview.Changes) > 0 && preview.Diff != "" {
		printf(cmd, "\n")
	}
	for line := range strings.Lines(preview.Diff) {
		printf(cmd, "%s\n", p.paint(diffColour(line), strings.TrimSuffix(line, "\n")))
	}
	printVerdict(cmd, p, preview)
}

func printVerdict(cmd *cobra.Command, p painter, preview lb.Preview) {
	for _, problem := range preview.Rejected {
		printf(cmd, "%s %s: %s\n", p.paint(red, "Rejected:"), problem.Subject, problem.Message)
	}
	switch {
	case len(preview.Reload) > 0:
		printf(cmd, "%s %s\n", p.paint(yellow, "It needs a reload:"), strings.Join(preview.Reload, "; "))
	case preview.Diff != "":
		printf(cmd, "It needs no reload: the socket can make this change.\n")
	default:
		printf(cmd, "No change to HAProxy.\n")
	}
}

func diffColour(line string) string {
	switch line[0] {
	case '-':
		return red
	case '+':
		return green
	case '@':
		return blue
	default:
		return plain
	}
}
