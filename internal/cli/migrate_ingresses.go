package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/internal/kube/migrate"
)

func printMigration(cmd *cobra.Command, ingresses, installs []migrate.Report, asJSON bool) error {
	all := slices.Clip(ingresses)
	for _, r := range installs {
		if r.Name == "" {
			cmd.PrintErrf("ingress-nginx's ConfigMap for the class %s was not found, so a restriction there has not been seen: "+
				"give it with -f, or name it with --configmap\n", escape.Line(r.Values.ClassName))
		}
		if r.Name != "" || len(r.Findings) > 0 {
			all = append(all, r)
		}
	}
	if !asJSON {
		printf(cmd, "%s%s%s\n", describeReports(all), sharedHosts(ingresses), describeValues(installs))
		printf(cmd, "%s", countVerdicts(ingresses))
	} else if err := printJSON(cmd, all); err != nil {
		return err
	}
	if slices.ContainsFunc(all, func(r migrate.Report) bool { return r.Verdict.Fails() }) {
		return errors.New("mend what breaks or is refused before lbctl gets the traffic")
	}
	return nil
}

func describeReports(reports []migrate.Report) string {
	var text strings.Builder
	for _, r := range reports {
		name := r.Namespace + "/" + r.Name
		if r.Kind == migrate.ConfigMap {
			name = "the ConfigMap " + name
		}
		fmt.Fprintf(&text, "%s: %s\n", escape.Line(name+", of the class "+cmp.Or(r.Class, "(none)")), r.Verdict)
		for _, f := range r.Findings {
			fmt.Fprintf(&text, "  %-8s  %s\n", f.Verdict, escape.Line(strings.TrimSuffix(f.String(), ": ")))
		}
	}
	return text.String()
}

func describeValues(installs []migrate.Report) string {
	var text strings.Builder
	for _, r := range installs {
		values, _ := yaml.Marshal(r.Values) // strings always encode
		fmt.Fprintf(&text, "\nValues for lbctl's chart, for the class %s:\n", escape.Line(cmp.Or(r.Class, "(none)")))
		for line := range strings.Lines(string(values)) {
			text.WriteString("  " + line)
		}
	}
	return text.String()
}

func countVerdicts(reports []migrate.Report) string {
	counts := map[finding.Verdict]int{}
	for _, r := range reports {
		counts[r.Verdict]++
	}
	return fmt.Sprintf("%d carry over, %d differ, %d would break, and %d are refused in whole or in part.\n",
		counts[finding.Carried], counts[finding.Differs], counts[finding.Breaks], counts[finding.Refused])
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
