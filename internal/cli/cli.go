// Package cli has the commands of the lbctl binary.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/lb"
)

// Main runs the command that the process was given, and exits.
func Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRoot()
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintln(stderr, "lbctl:", secret.Redact(err.Error()))
	var coded exit.Error
	switch {
	case !started:
		_, _ = fmt.Fprintf(stderr, "Usage: %s\nSee \"%s --help\".\n", cmd.UseLine(), cmd.CommandPath())
		return exit.Usage
	case errors.As(err, &coded):
		return coded.Code
	case errors.Is(err, lb.ErrInvalid):
		return exit.Usage
	default:
		return exit.Failed
	}
}

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "lbctl",
		Short: "Keep HAProxy in step with a changing set of endpoints",
		Long: `lbctl keeps HAProxy in step with a changing set of endpoints, and sees to it
that an endpoint which restarts always gets traffic again.

Exit codes: 0 done, 1 failed, 2 bad usage or input, 3 a drain's deadline passed
with work still open, 4 a drain was superseded by a re-add.

LBCTL_SOCKET names the daemon's socket, and NO_COLOR turns colour off.`,
		Example:       "  lbctl demo\n  lbctl run -c lbctl.yaml\n  lbctl why shop",
		Version:       currentVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringP("config", "c", "lbctl.yaml", "the config `file`; without the default, "+config.SystemFile)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
			// These fail, harmlessly, for a command without the flag.
			_ = cmd.RegisterFlagCompletionFunc("node", completeNodes)
			_ = cmd.RegisterFlagCompletionFunc("owner", completeOwners)
		}
	}
	group("Run:", runCommand(), demoCommand())
	group("Change:",
		addCommand(), startCommand(), drainCommand(), stopCommand(), removeCommand(),
		holdCommand(), releaseCommand(), applyCommand(), retireCommand(),
	)
	group("Deploy:", deployCommand(), rollbackCommand(), restartCommand(), shiftCommand(), maintenanceCommand(), waitCommand())
	group("Look:",
		statusCommand(), routesCommand(), whyCommand(), eventsCommand(), diffCommand(), checkCommand(), renderCommand(),
		migrateCommand(),
	)
	group("Upkeep:", doctorCommand(), reloadCommand(), backupCommand(), restoreCommand())
	root.SetVersionTemplate(versionLine())
	root.AddCommand(versionCommand(), manCommand())
	return root
}

// arguments refuses a command line that has too few or too many.
func arguments(least, most int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return errors.New("that is the wrong number of arguments")
		}
		return nil
	}
}

func configPath(cmd *cobra.Command) string {
	flag := cmd.Flag("config")
	if flag.Changed {
		return flag.Value.String()
	}
	for _, path := range []string{flag.DefValue, config.SystemFile} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return flag.DefValue
}

func interrupted(cmd *cobra.Command) bool { return cmd.Context().Err() != nil }

func printf(cmd *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintf(cmd.OutOrStdout(), format, args...)
}
