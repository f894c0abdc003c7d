package cli

import (
	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/replica"
)

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Reload HAProxy now",
		Long: `Reload HAProxy now, and wait until its new worker serves. No request fails.

That takes up a new HAProxy binary, and any change to a haproxy.cfg of your own.
It also has ACME try its failed hosts again, within the authority's limits.
In a fleet, it reloads this member's alone.`,
		Args: cobra.NoArgs,
	}
	return withDaemon(cmd, func(r remote, _ []string) error {
		h, err := r.Reload(cmd.Context())
		if err != nil {
			return err
		}
		return report(r, h, "HAProxy %s is reloaded, to worker %d", h.Version, h.Worker)
	})
}

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a consistent copy of the running daemon's state",
		Long: `Save a consistent copy of the running daemon's state.

It has all that the config file and the sources would not bring back: applied
services, added endpoints, holds, shifts, maintenance, and ACME's account and
certificates. It has private keys, so only you can read the file.`,
		Example: "  lbctl backup lbctl.backup",
		Args:    arguments(1, 1),
	}
	return withDaemon(cmd, func(r remote, args []string) error {
		backup, err := r.Backup(cmd.Context())
		if err != nil {
			return err
		}
		if err := renameio.WriteFile(args[0], backup, 0o600, renameio.WithStaticPermissions(0o600)); err != nil {
			return err
		}
		return report(r, map[string]string{"file": args[0]}, "the state is saved in %s", args[0])
	})
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Return the running daemon's state to a backup",
		Long: `Return the running daemon's state to a backup: in a fleet, that of every member.

What was applied, added, held or shifted since is undone. What is the same stays
untouched, as does all that comes from the config file and the sources. No
endpoint is stopped or brought back by what the backup knew of its process.`,
		Example: "  lbctl restore lbctl.backup",
		Args:    arguments(1, 1),
	}
	return withDaemon(cmd, func(r remote, args []string) error {
		backup, err := readText(cmd, args[0], replica.MaxBackup)
		if err != nil {
			return exit.Usagef("%w", err)
		}
		applied, err := r.Restore(cmd.Context(), []byte(backup))
		if err != nil {
			return err
		}
		return report(r, applied, "the state is as in %s, at revision %d", args[0], applied.Revision)
	})
}
