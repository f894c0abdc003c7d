package cli

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/lb"
)

func eventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Show what has changed, when, and on whose word",
		Long: `Show what has changed, when, and on whose word: a line for each change, reload
and repair. The last 4,096 are kept. A TIME is how long ago, as in 10m, or a
time, as in 15:04, 2026-01-02 or "2026-01-02 15:04:05".`,
		Example: "  lbctl events --follow\n  lbctl events --service shop --since 10m",
		Args:    cobra.NoArgs,
	}
	var filter httpapi.Filter
	subject := cmd.Flags().String("service", "", "only those about this `SERVICE[/ID]`, and the reloads")
	cmd.Flags().StringVar(&filter.Owner, "owner", "", "only those about this owner's rows")
	since := cmd.Flags().String("since", "", "only those from this `TIME`")
	until := cmd.Flags().String("until", "", "only those up to this `TIME`")
	cmd.Flags().IntVarP(&filter.Last, "last", "n", 0, "only this many from the past")
	cmd.Flags().BoolVarP(&filter.Follow, "follow", "f", false, "go on as they happen")
	_ = cmd.RegisterFlagCompletionFunc("service", completeSubjects)
	return withDaemon(cmd, func(r remote, _ []string) (err error) {
		filter.Service, filter.ID, _ = strings.Cut(*subject, "/")
		if filter.Since, err = parseTime("--since", *since); err != nil {
			return err
		}
		if filter.Until, err = parseTime("--until", *until); err != nil {
			return err
		}
		p := painterFor(cmd.OutOrStdout())
		err = r.Events(cmd.Context(), filter, func(record lb.Record) {
			if r.json {
				_ = json.NewEncoder(cmd.OutOrStdout()).Encode(record)
			} else {
				printf(cmd, "%s\n", eventLine(p, record))
			}
		})
		if interrupted(cmd) {
			return nil
		}
		if filter.Follow && filter.Until.IsZero() && err == nil {
			return errors.New("the daemon has stopped")
		}
		return err
	})
}

func eventLine(p painter, r lb.Record) string {
	kind := string(r.Kind)
	rest := strings.TrimPrefix(r.String(), string(r.Kind))
	switch r.Kind {
	case lb.KindProblem, lb.KindDown, lb.KindRejected, lb.KindRepaired, lb.KindLost:
		kind = p.paint(red, kind)
	case lb.KindReloaded, lb.KindReadded:
		kind = p.paint(blue, kind)
	}
	line := r.Time.Local().Format("2006-01-02 15:04:05.000") + "  " + kind + rest + labelled("  owner=", r.Owner)
	if r.Caller != "" {
		line += "  caller=" + strconv.Quote(r.Caller)
	}
	if r.Cause != "" {
		line += "  cause=" + strconv.Quote(r.Cause)
	}
	return line
}

func parseTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := config.ParseDuration(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	for _, full := range []string{text, time.Now().Format(time.DateOnly) + " " + text} {
		for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", time.DateOnly} {
			if t, err := time.ParseInLocation(layout, full, time.Local); err == nil {
				return t, nil
			}
		}
	}
	const forms = "neither how long ago, as in 10m, nor a time, as in 15:04 or 2026-01-02T15:04:05Z"
	return time.Time{}, exit.Usagef("%s %q is %s", flag, text, forms)
}
