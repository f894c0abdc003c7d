package cli

import (
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon, and HAProxy with it",
		Long: `Run the daemon, and HAProxy with it.

It reads the config file again when it changes, and on SIGHUP. A bad edit is
reported and changes nothing. SIGTERM stops it gracefully.`,
		Example: "  lbctl run -c /etc/lbctl/lbctl.yaml",
		Args:    cobra.NoArgs,
	}
	format := cmd.Flags().String("log-format", "text", "text or json")
	level := cmd.Flags().String("log-level", "info", "debug, info, warn or error; debug shows each command sent to HAProxy")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		log, err := newLogger(cmd.ErrOrStderr(), *format, *level)
		if err != nil {
			return err
		}
		// Otherwise a write to a closed pipe would kill us. Unlike Ignore, this is not passed on to HAProxy.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
		return daemon.Run(cmd.Context(), configPath(cmd), log, hangups)
	}
	return cmd
}

func newLogger(out io.Writer, format, level string) (*logrus.Logger, error) {
	log := logrus.New()
	log.SetOutput(out)
	switch format {
	case "text":
		colored := isTerminal(out) && os.Getenv("NO_COLOR") == ""
		log.SetFormatter(&logrus.TextFormatter{FullTimestamp: true, ForceColors: colored, DisableColors: !colored})
	case "json":
		log.SetFormatter(&logrus.JSONFormatter{})
	default:
		return nil, exit.Usagef("--log-format %q is not text or json", format)
	}
	parsed, err := logrus.ParseLevel(level)
	if err != nil {
		return nil, exit.Usagef("--log-level %q is not debug, info, warn or error", level)
	}
	log.SetLevel(parsed)
	return log, nil
}
