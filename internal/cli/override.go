package cli

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/textfile"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

func shiftCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shift SERVICE {OTHER=PERCENT... | --undo}",
		Short: "Send a share of a service's requests to others",
		Long: `Send a share of the requests on a service's routes to others. It keeps the rest.

Like a hold, a shift lies over what the service's owner says, and lasts until it
is undone. The service's rules still apply to the requests that go elsewhere.
A route that has a split of its own is left alone.`,
		Example:           "  lbctl shift shop shop-next=10\n  lbctl shift shop --undo",
		Args:              arguments(1, math.MaxInt),
		ValidArgsFunction: completeServices,
	}
	undo := cmd.Flags().Bool("undo", false, "give the service all of its requests again")
	force := cmd.Flags().Bool("force", false, "go on even if one of the others has nothing serving")
	return withDaemon(cmd, func(r remote, args []string) error {
		if *undo == (len(args) > 1) {
			return exit.Usagef("give either shares as OTHER=PERCENT, or --undo")
		}
		ev := httpapi.Event{Type: string(lb.SetShift), Service: args[0], Cause: "lbctl shift"}
		if *undo {
			return r.override(ev, "gets all of its requests")
		}
		shift, err := parseShift(args[1:])
		if err == nil && !*force {
			err = r.checkAllServe(shift.To)
		}
		if err != nil {
			return err
		}
		ev.Shift = &shift
		return r.override(ev, "is shifted: "+shift.String())
	})
}

func parseShift(pairs []string) (shift lb.Shift, _ error) {
	for _, pair := range pairs {
		service, text, _ := strings.Cut(pair, "=")
		percent, err := strconv.Atoi(strings.TrimSuffix(text, "%"))
		if err != nil {
			return shift, exit.Usagef("%q must be OTHER=PERCENT, with a whole number, such as shop-next=10", pair)
		}
		shift.To = append(shift.To, lb.Share{Service: service, Weight: percent})
	}
	return shift, nil
}

// reportLag is how long the members of a fleet get to report an endpoint that has just begun to serve.
const reportLag = 3 * time.Second

// checkAllServe fails unless each has an endpoint that serves, in a fleet on every member.
func (r remote) checkAllServe(shares []lb.Share) error {
	began := time.Now()
	for len(shares) > 0 {
		service := shares[0].Service
		status, err := r.Status(r.cmd.Context(), service)
		if err != nil {
			return err
		}
		isKnown := slices.ContainsFunc(status.Services, func(s lb.ServiceStatus) bool { return s.Name == service })
		inMaintenance := func(o lb.Override) bool { return o.Service == service && o.Maintenance != nil }
		switch n, member := fewestServing(status, service); {
		case slices.ContainsFunc(status.Overrides, inMaintenance):
			return fmt.Errorf("%s is in maintenance; --force shifts to it anyway", service)
		case n > 0 || !isKnown: // that is for the daemon to refuse
			shares = shares[1:]
		case member == "" || time.Since(began) > reportLag:
			return fmt.Errorf("%s has nothing serving%s; --force shifts to it anyway", service, labelled(" on ", member))
		default:
			wake.Pause(r.cmd.Context(), 100*time.Millisecond)
		}
	}
	return nil
}

func maintenanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "maintenance SERVICE {on | off}",
		Short: "Answer a service's requests with 503 and a page",
		Long: `Answer a service's requests with 503 and a page, or close its TCP connections.

It lasts until it is turned off, whoever owns the service and whatever endpoints
come. Requests that are in flight finish.`,
		Example: "  lbctl maintenance shop on --page back-soon.html --except 192.0.2.0/24\n" +
			"  lbctl maintenance shop off",
		Args:              arguments(2, 2),
		ValidArgsFunction: completeServices,
	}
	var m lb.Maintenance
	page := cmd.Flags().String("page", "", "an HTML `file` of up to 64 KiB (default the service's page for 503)")
	cmd.Flags().StringSliceVar(&m.Except, "except", nil, "an address or `range` that still reaches it; it can be repeated")
	return withDaemon(cmd, func(r remote, args []string) (err error) {
		ev := httpapi.Event{Type: string(lb.SetMaintenance), Service: args[0], Cause: "lbctl maintenance"}
		switch {
		case args[1] == "off" && *page == "" && m.Except == nil:
			return r.override(ev, "is not in maintenance")
		case args[1] != "on":
			return exit.Usagef(`give "on", or "off" with no --page or --except`)
		}
		if *page != "" {
			if m.Page, err = textfile.Read(*page); err != nil {
				return exit.Usagef("%v", err)
			}
		}
		ev.Maintenance = &m
		return r.override(ev, "is "+m.String())
	})
}

func (r remote) override(ev httpapi.Event, outcome string) error {
	applied, err := r.Send(r.cmd.Context(), ev)
	if err != nil {
		return err
	}
	return report(r, applied, "%s %s", ev.Service, outcome)
}
