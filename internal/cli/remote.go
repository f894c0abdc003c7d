package cli

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/textfile"
)

// A remote is one command's connection to the daemon, and its way of printing.
type remote struct {
	*httpapi.Client
	cmd  *cobra.Command
	json bool
}

// withDaemon gives cmd the flags for reaching the daemon, and has it call run with a connection.
func withDaemon(cmd *cobra.Command, run func(r remote, args []string) error) *cobra.Command {
	cmd.Flags().String("socket", "", "the daemon's socket (default $LBCTL_SOCKET, or the one in the config's state folder)")
	cmd.Flags().String("url", "", "the daemon's admin URL, in place of its socket (default $LBCTL_URL)")
	cmd.Flags().String("token-file", "", "for --url, a `file` with the admin token (default the token in $LBCTL_TOKEN)")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := dial(cmd)
		if err != nil {
			return err
		}
		defer client.Close()
		return run(remote{Client: client, cmd: cmd, json: *asJSON}, args)
	}
	return cmd
}

func dial(cmd *cobra.Command) (*httpapi.Client, error) {
	socket := cmd.Flag("socket").Value.String()
	address := cmd.Flag("url").Value.String()
	if socket != "" && address != "" {
		return nil, exit.Usagef("give only one of --socket and --url")
	}
	if socket+address == "" && !cmd.Flag("config").Changed { // a flag overrides the environment
		socket, address = os.Getenv("LBCTL_SOCKET"), os.Getenv("LBCTL_URL")
	}
	if socket == "" && address != "" {
		return dialURL(address, cmd.Flag("token-file").Value.String())
	}
	if socket == "" {
		dir, err := config.StateDir(configPath(cmd))
		if errors.Is(err, os.ErrNotExist) && !cmd.Flag("config").Changed {
			dir = ".lbctl"
		} else if err != nil {
			return nil, err
		}
		socket = config.Socket(dir)
	}
	return httpapi.NewClient(socket), nil
}

func dialURL(address, tokenFile string) (*httpapi.Client, error) {
	token := os.Getenv("LBCTL_TOKEN")
	if tokenFile != "" {
		text, err := textfile.Read(tokenFile)
		if err != nil {
			return nil, exit.Usagef("--token-file: %v", err)
		}
		token = text
	}
	client, err := httpapi.NewRemoteClient(address, strings.TrimSpace(token))
	if err != nil {
		return nil, exit.Usagef("%v", err)
	}
	return client, nil
}

// Say prints a line of progress, unless JSON is wanted.
func (r remote) Say(format string, args ...any) {
	if !r.json {
		printf(r.cmd, format+"\n", args...)
	}
}

// Warn prints a line on standard error.
func (r remote) Warn(format string, args ...any) { r.cmd.PrintErrf("warning: "+format+"\n", args...) }

// report prints an outcome: as JSON, or as a line.
func report[T any](r remote, outcome T, format string, args ...any) error {
	if r.json {
		return printJSON(r.cmd, outcome)
	}
	r.Say(format, args...)
	return nil
}

func printJSON[T any](cmd *cobra.Command, value T) error { return writeJSON(cmd.OutOrStdout(), value) }

func writeJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
