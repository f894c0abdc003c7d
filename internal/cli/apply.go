package cli

import (
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/input/config"
)

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f FILE --owner NAME",
		Short: "Replace one owner's services and endpoints with those in a file",
		Long: `Replace one owner's services and endpoints with those in a file.

The file holds "services:" alone, as in the config file. What the owner had and
the file lacks is removed; no other owner's rows are touched. Give each writer a
name of its own. Applying the same file again changes nothing.`,
		Example: "  lbctl apply -f shop.yaml --owner team-shop",
		Args:    cobra.NoArgs,
	}
	file := cmd.Flags().StringP("file", "f", "", "the services `file`, or - for standard input")
	owner := cmd.Flags().String("owner", "", "whose services these are; there is no default")
	return withDaemon(cmd, func(r remote, _ []string) error {
		if *file == "" || *owner == "" {
			return exit.Usagef("apply needs -f FILE and --owner NAME. " +
				"There is no default owner: two writers who shared one would remove each other's services")
		}
		document, path, err := readDocument(cmd, *file)
		if err == nil {
			document, err = r.withFiles(*file, document)
		}
		if err != nil {
			return err
		}
		applied, err := r.Put(cmd.Context(), *owner, *file, "lbctl apply -f "+path, document)
		if err != nil {
			return err
		}
		if r.json {
			return printJSON(cmd, applied)
		}
		printf(cmd, "the services of %s are applied, at revision %d\n", *owner, applied.Revision)
		for _, p := range applied.Problems {
			printf(cmd, "but in %s, not all is in force: %s\n", p.Subject, p.Message)
		}
		return nil
	})
}

// withFiles returns a document of services with what the files that it names have, and prints its warnings.
func (r remote) withFiles(file string, document []byte) ([]byte, error) {
	document, warnings, err := config.WithFiles(file, document)
	for _, warning := range warnings {
		r.Warn("%s", warning)
	}
	return document, err
}

// readDocument returns the content of a file or of standard input, and its full path.
func readDocument(cmd *cobra.Command, file string) (document []byte, path string, err error) {
	if file == "-" {
		document, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), config.MaxSize+1))
		return document, file, err
	}
	if document, err = config.Read(file); err != nil {
		return nil, "", err
	}
	path, err = filepath.Abs(file)
	return document, path, err
}
