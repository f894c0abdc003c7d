package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/input/stack"
	"github.com/lbctl/lbctl/internal/kube/migrate"
	"github.com/lbctl/lbctl/internal/textfile"
)

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate [-f FILE]...",
		Short: "Say what would carry over, differ or be refused if Ingresses or containers moved to lbctl",
		Long: `Read the Ingresses of some manifests, or of a cluster, and say for each what would
carry over, what would differ, and what would break or be refused if lbctl served it.
Read ingress-nginx's ConfigMap too, and print the values for lbctl's chart.

Given Compose files, read the labels of Traefik and the variables of nginx-proxy,
and print lbctl's labels for them. A restriction that cannot be carried over
closes its route.

It changes nothing, and needs no daemon. The exit code is 1 if anything breaks or is refused.`,
		Example: "  lbctl migrate --class nginx\n  helm template shop ./chart | lbctl migrate -f -\n" +
			"  lbctl migrate -f compose.yaml",
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	files := flags.StringArrayP("file",
		"f", nil, "a `file` of manifests or of Compose, a folder of manifests, or - for standard input")
	kubeconfig := flags.String("kubeconfig", "", "the cluster's `file` (default: as for kubectl)")
	contextName := flags.String("context", "", "the `name` of a context in it")
	namespace := flags.StringP("namespace",
		"n", "", "read only this `namespace` of the cluster; with -f, that of objects with none")
	configMap := flags.String("configmap",
		"", "ingress-nginx's ConfigMap, as `namespace/name` (default: found by its flags or its name)")
	class := flags.String("class", "", "judge only the Ingresses of this `class`")
	asJSON := flags.Bool("json", false, "print JSON")
	for _, other := range []string{"kubeconfig", "context"} {
		cmd.MarkFlagsMutuallyExclusive("file", other)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		in := &migrate.Input{Namespace: *namespace, ConfigMap: *configMap}
		containers, err := readInputs(cmd, *files, in)
		if err == nil && containers != nil {
			return printLabels(cmd, containers.Review(), *asJSON)
		}
		if len(*files) == 0 {
			err = in.Fetch(cmd.Context(), *kubeconfig, *contextName)
		}
		if err != nil {
			return err
		}
		if *class != "" {
			in.Keep(*class)
		}
		if in.IsEmpty() {
			return exit.Usagef("there is no Ingress to judge")
		}
		ingresses, installs, err := in.Review()
		if err != nil {
			return exit.Usagef("%w", err)
		}
		return printMigration(cmd, ingresses, installs, *asJSON)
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

// readInputs adds files and folders of manifests to an input, or else returns the stack of some Compose files.
func readInputs(cmd *cobra.Command, files []string, in *migrate.Input) (containers *stack.Stack, err error) {
	for i, file := range files {
		if info, err := os.Stat(file); err == nil && info.IsDir() && containers == nil {
			if err := readFolder(file, in); err != nil {
				return nil, exit.Usagef("%w", err)
			}
			continue
		}
		text, err := readText(cmd, file, config.MaxSize)
		if err != nil {
			return nil, exit.Usagef("%w", err)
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
			err = readManifests(text, in)
		}
		if err != nil {
			return nil, exit.Usagef("%s: %w", file, err)
		}
	}
	return containers, nil
}

func readManifests(text string, in *migrate.Input) error {
	err := in.Read(text)
	if err != nil && strings.Contains(text, "{{") {
		return fmt.Errorf("%w; if it is a template, use: helm template CHART | lbctl migrate -f -", err)
	}
	return err
}

// readFolder passes over hidden files, and those that cannot be parsed but have no Ingress and nothing of nginx's.
func readFolder(folder string, in *migrate.Input) error {
	return filepath.WalkDir(folder+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		isHidden := err == nil && filepath.Clean(path) != filepath.Clean(folder) && strings.HasPrefix(entry.Name(), ".")
		switch {
		case isHidden && entry.IsDir():
			return filepath.SkipDir
		case err != nil || isHidden || entry.IsDir():
			return err
		case !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			return nil
		}
		text, err := textfile.ReadUpTo(path, config.MaxSize)
		if err != nil {
			return err
		}
		if err := readManifests(text, in); err != nil && (strings.Contains(text, "Ingress") || strings.Contains(text, "nginx")) {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	})
}
