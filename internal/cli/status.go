package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "status [SERVICE...]",
		Short:             "Show the problems, and the state of every endpoint",
		Example:           "  lbctl status\n  lbctl status shop --watch\n  lbctl status --json | jq '.problems'",
		ValidArgsFunction: completeServices,
	}
	watch := cmd.Flags().BoolP("watch", "w", false, "show it again each time that it changes")
	return withDaemon(cmd, func(r remote, services []string) error {
		for last := ""; ; {
			text, err := r.statusText(services)
			switch {
			case *watch && interrupted(cmd):
				return nil
			case err != nil && last == "":
				return err
			case err != nil: // a watch outlasts a restart of the daemon
				text = err.Error() + "\n"
			}
			switch {
			case text == last:
			case *watch && !r.json && isTerminal(cmd.OutOrStdout()):
				printf(cmd, "\x1b[H\x1b[2J%s", text)
			case last != "" && !r.json:
				printf(cmd, "\n%s", text)
			default:
				printf(cmd, "%s", text)
			}
			last = text
			if !*watch {
				return nil
			}
			wake.Pause(cmd.Context(), 500*time.Millisecond)
		}
	})
}

func (r remote) statusText(services []string) (string, error) {
	s, err := r.Status(r.cmd.Context(), services...)
	if err != nil {
		return "", err
	}
	for _, name := range services {
		if !slices.ContainsFunc(s.Services, func(s lb.ServiceStatus) bool { return s.Name == name }) {
			return "", exit.Usagef("unknown service %q", name)
		}
	}

	var text strings.Builder
	if r.json {
		err = writeJSON(&text, s)
		return text.String(), err
	}
	t := statusTable{Writer: tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0), painter: painterFor(r.cmd.OutOrStdout())}
	t.problems(s.Problems)
	t.endpoints(s.Services)
	t.traffic(s.Services, len(services) > 0)
	t.sources(s.Sources)
	t.members(s.Fleet)
	t.footer(s)
	err = t.Flush()
	return trimLineEnds(text.String()), err
}

func trimLineEnds(text string) string {
	var trimmed strings.Builder
	for line := range strings.Lines(text) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

type statusTable struct {
	*tabwriter.Writer
	painter
}

func (t statusTable) row(cells ...string) {
	_, _ = fmt.Fprintln(t, prose.LocalTimes(strings.Join(cells, "\t")))
}

func (t statusTable) problems(problems []lb.Problem) {
	if len(problems) == 0 {
		return
	}
	t.row(t.paint(plain, "PROBLEM"), "SUBJECT", "DETAIL")
	for _, p := range problems {
		t.row(t.paint(red, string(p.Kind)), p.Subject, strings.Join(strings.Fields(p.Message), " "))
	}
	t.row()
}

func (t statusTable) endpoints(services []lb.ServiceStatus) {
	t.row("SERVICE", "ENDPOINT", "ADDRESS", "NODE", "OWNER", "WEIGHT", t.paint(plain, "STATE"), "REASON")
	for _, service := range services {
		if len(service.Endpoints) == 0 {
			t.row(service.Name, "-", "-", "-", service.Owner, "-", t.paint(plain, "-"), "it has no endpoints")
		}
		for _, e := range service.Endpoints {
			t.row(service.Name, e.ID, e.Address, cmp.Or(e.Node, "-"), e.Owner, fmt.Sprint(e.Weight), t.state(e.State), e.Reason)
		}
	}
	t.row()
}

// traffic has a row for each service that has had requests lately.
// Unless all are wanted, only its endpoints that fail any follow.
func (t statusTable) traffic(services []lb.ServiceStatus, all bool) {
	services = slices.DeleteFunc(slices.Clone(services), func(s lb.ServiceStatus) bool { return s.Recent == nil })
	if len(services) == 0 {
		return
	}
	t.row("LAST MINUTE", "REQUESTS", "FAILED", "P50", "P95", "P99")
	row := func(name string, r *lb.Recent) {
		cells := []string{name, fmt.Sprint(r.Requests), fmt.Sprint(r.Failures), "-", "-", "-"}
		if r.P50 > 0 {
			copy(cells[3:], []string{prose.Duration(r.P50), prose.Duration(r.P95), prose.Duration(r.P99)})
		}
		t.row(cells...)
	}
	for _, service := range services {
		row(service.Name, service.Recent)
		for _, e := range service.Endpoints {
			if e.Recent != nil && (all || e.Recent.Failures > 0) {
				row(service.Name+"/"+e.ID, e.Recent)
			}
		}
	}
	t.row()
}

func (t statusTable) sources(sources []lb.SourceStatus) {
	if len(sources) == 0 {
		return
	}
	t.row("SOURCE", "LAST SYNC", "STATE")
	for _, s := range sources {
		synced := s.LastSync.Local().Format(time.DateTime)
		state := t.paint(green, "following")
		if s.LastSync.IsZero() {
			synced = "never"
			state = t.paint(blue, "connecting")
		}
		if s.Error != "" {
			state = t.paint(red, "failing")
		} else if !s.GraceUntil.IsZero() {
			until := s.GraceUntil.Local().Format(time.TimeOnly)
			state = t.paint(yellow, "it came back much smaller: its removals wait until "+until)
		}
		t.row(s.Name, synced, state)
	}
	t.row()
}

func (t statusTable) members(f *fleet.Status) {
	if f == nil {
		return
	}
	t.row("MEMBER OF "+f.Name, t.paint(plain, "STATE"), "BEHIND", "DOWN")
	for _, m := range f.Members {
		name := m.Name
		state := "serving"
		behind := fmt.Sprint(m.Behind)
		if name == f.Member {
			name += " (this one)"
		}
		switch {
		case m.Name == f.Member && f.Error != "":
			state = "without etcd"
			behind = "-"
		case !m.Live:
			state = "unheard"
			behind = "-"
		case !m.Ready:
			state = "not serving"
		}
		down := strings.Join(m.Down[:min(len(m.Down), 5)], ", ")
		if len(m.Down) > 5 {
			down += fmt.Sprintf(" and %d more", len(m.Down)-5)
		}
		t.row(name, t.verdict(m.Live && m.Ready, state), behind, cmp.Or(down, "-"))
	}
	t.row()
}

func (t statusTable) footer(s httpapi.Status) {
	for _, h := range s.Holds {
		since := h.Since.Local().Format(time.DateTime)
		t.row(fmt.Sprintf("%s is held by %s since %s", h.Selector, cmp.Or(h.By, "the library"), since))
	}
	for _, o := range s.Overrides {
		if o.Shift != nil {
			t.row(fmt.Sprintf("%s is shifted: %s", o.Service, o.Shift))
		}
		if o.Maintenance != nil {
			t.row(fmt.Sprintf("%s is %s", o.Service, o.Maintenance))
		}
	}
	if h := s.HAProxy; h.Worker == 0 {
		t.row("HAProxy is not running, or cannot be reached")
	} else {
		t.row(fmt.Sprintf("HAProxy %s: worker %d, old workers %d, reloads %d", h.Version, h.Worker, h.OldWorkers, h.Reloads))
	}
	if s.HAProxy.PendingReload != "" {
		t.row("A reload is pending: " + s.HAProxy.PendingReload)
	}
}
