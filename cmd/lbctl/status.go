package main

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/lb"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the problems, and the state of every endpoint",
		Example: "  lbctl status\n  lbctl status --json | jq '.problems'",
		Args:    cobra.NoArgs,
	}
	return talk(cmd, func(r remote, _ []string) error {
		status, err := r.Status(cmd.Context())
		if err != nil {
			return err
		}
		if r.json {
			return printJSON(cmd, status)
		}
		return printStatus(cmd.OutOrStdout(), status)
	})
}

func printStatus(out io.Writer, s lb.Status) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }
	if len(s.Problems) > 0 {
		line("PROBLEM\tSUBJECT\tDETAIL")
		for _, p := range s.Problems {
			line("%s\t%s\t%s", p.Kind, p.Subject, p.Message)
		}
		line("")
	}
	line("SERVICE\tENDPOINT\tADDRESS\tNODE\tOWNER\tWEIGHT\tSTATE\tREASON")
	for _, service := range s.Services {
		if len(service.Endpoints) == 0 {
			line("%s\t-\t-\t-\t%s\t-\t-\tit has no endpoints", service.Name, service.Owner)
		}
		for _, e := range service.Endpoints {
			line("%s\t%s\t%s\t%s\t%s\t%d\t%s\t%s", service.Name, e.ID, e.Address, cmp.Or(e.Node, "-"), e.Owner, e.Weight, e.State, e.Reason)
		}
	}
	line("")
	for _, h := range s.Holds {
		line("%s is held by %s since %s", h.Selector, cmp.Or(h.By, "the library"), h.Since.Local().Format(time.DateTime))
	}
	for _, source := range s.Sources {
		if source.LastSync.IsZero() {
			line("Source %s has not synced yet", source.Name)
		} else {
			line("Source %s last synced at %s", source.Name, source.LastSync.Local().Format(time.DateTime))
		}
		if !source.GraceUntil.IsZero() {
			line("Source %s came back much smaller: its removals wait until %s", source.Name, source.GraceUntil.Local().Format(time.TimeOnly))
		}
	}
	if h := s.HAProxy; h.Worker == 0 {
		line("HAProxy is not running")
	} else {
		line("HAProxy %s: worker %d, old workers %d, reloads %d", h.Version, h.Worker, h.OldWorkers, h.Reloads)
	}
	if s.HAProxy.PendingReload != "" {
		line("A reload is pending: %s", s.HAProxy.PendingReload)
	}
	return table.Flush()
}
