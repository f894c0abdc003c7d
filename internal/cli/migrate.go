package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/input/stack"
	"github.com/lbctl/lbctl/internal/kube/migrate"
	"github.com/lbctl/lbctl/internal/textfile"
)

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate [-f FILE]...",
		Short: "Say what would carry over, differ or be refused if Ingresses or containers moved to lbctl",
		Long: `Read the Ingresses of some manifests, or of a cluster, and say for each what would
carry over, what would differ and what would be refused if its class were lbctl's.

Given Compose files, read the labels of Traefik and the variables of nginx-proxy,
and print lbctl's labels for them. A restriction that cannot be carried over
closes its route.

It changes nothing, and needs no daemon. The exit code is 1 if anything is refused.`,
		Example: "  lbctl migrate --class nginx\n  helm template shop ./chart | lbctl migrate -f -\n" +
			"  lbctl migrate -f compose.yaml",
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	files := flags.StringArrayP("file", "f", nil, "a `file` of manifests or of Compose, or - for standard input")
	kubeconfig := flags.String("kubeconfig", "", "the cluster's `file` (default: as for kubectl)")
	contextName := flags.String("context", "", "the `name` of a context in it")
	namespace := flags.StringP("namespace", "n", "", "read only this `namespace` of the cluster")
	class := flags.String("class", "", "judge only the Ingresses of this `class`")
	asJSON := flags.Bool("json", false, "print JSON")
	for _, other := range []string{"kubeconfig", "context", "namespace"} {
		cmd.MarkFlagsMutuallyExclusive("file", other)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		in, containers, err := readInputs(cmd, *files)
		if err == nil && containers != nil {
			return printLabels(cmd, containers.Review(), *asJSON)
		}
		if len(*files) == 0 {
			in, err = migrate.Fetch(cmd.Context(), *kubeconfig, *contextName, *namespace)
		}
		if err != nil {
			return err
		}
		if *class != "" {
			in.Keep(*class)
		}
		if len(in.Ingresses) == 0 {
			return usagef("there is no Ingress to judge")
		}
		return printMigration(cmd, migrate.Review(in), *asJSON)
	}
	return cmd
}

// readText reads a file or, for "-", standard input.
func readText(cmd *cobra.Command, file string, limit int) (string, error) {
	if file == "-" {
		return textfile.ReadFrom("standard input", cmd.InOrStdin(), limit)
	}
	return textfile.ReadUpTo(file, limit)
}

// readInputs reads files of manifests, or else of Compose. The stack is nil for manifests.
func readInputs(cmd *cobra.Command, files []string) (in migrate.Input, containers *stack.Stack, err error) {
	for i, file := range files {
		text, err := readText(cmd, file, config.MaxSize)
		if err != nil {
			return in, nil, usagef("%w", err)
		}
		isCompose := stack.IsCompose(text)
		if i == 0 && isCompose {
			containers = new(stack.Stack)
		}
		switch {
		case isCompose != (containers != nil):
			err = errors.New("give either Compose files or manifests, and not both")
		case isCompose:
			err = containers.Read(text)
		default:
			err = in.Read(text)
		}
		if err != nil {
			return in, nil, usagef("%s: %w", file, err)
		}
	}
	return in, containers, nil
}

func printMigration(cmd *cobra.Command, reports []migrate.Report, asJSON bool) error {
	counts := map[finding.Verdict]int{}
	var text strings.Builder
	for _, r := range reports {
		counts[r.Verdict]++
		fmt.Fprintf(&text, "%s: %s\n", escape.Line(r.Namespace+"/"+r.Name+", of the class "+cmp.Or(r.Class, "(none)")), r.Verdict)
		for _, f := range r.Findings {
			fmt.Fprintf(&text, "  %-8s  %s\n", f.Verdict, escape.Line(strings.TrimSuffix(f.String(), ": ")))
		}
	}
	text.WriteString(sharedHosts(reports))
	if !asJSON {
		printf(cmd, "%s\n%d carry over, %d differ, and %d are refused in whole or in part.\n",
			&text, counts[finding.Carried], counts[finding.Differs], counts[finding.Refused])
	} else if err := printJSON(cmd, reports); err != nil {
		return err
	}
	if counts[finding.Refused] > 0 {
		return errors.New("mend what is refused before you change its class")
	}
	return nil
}

// sharedHosts lists the hosts that several namespaces want, if there are any.
func sharedHosts(reports []migrate.Report) string {
	var lines []string
	for _, r := range reports {
		for host, namespaces := range r.SharedHosts {
			line := fmt.Sprintf("%s belongs to %s, and is wanted by %s", host, namespaces[0], strings.Join(namespaces[1:], ", "))
			lines = append(lines, "  "+escape.Line(line)+"\n")
		}
	}
	if len(lines) == 0 {
		return ""
	}
	slices.Sort(lines)
	return "\nHosts that namespaces share. An Ingress of the first lets the others in with the annotation lbctl.share_hosts:\n" +
		strings.Join(slices.Compact(lines), "")
}
