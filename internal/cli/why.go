package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/lb"
)

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why {SERVICE[/ID] | NODE | CONTAINER | URL}",
		Short: "Say where traffic stops, since when and on whose word, and how to cure it",
		Long: `Say where traffic stops, since when and on whose word, and how to cure it.

An endpoint is followed from its source through the store, the config, HAProxy's
live state and its health check. It also answers for a container that a source
saw and passed over. For a URL, it shows the listener, route and service that a
request would take, and which rule would answer it.`,
		Example: `  lbctl why shop
  lbctl why shop/shop-1
  lbctl why https://shop.example.com/api -X POST -H 'X-Beta: yes' --client 192.0.2.7`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completeSubjects,
	}
	var q httpapi.Question
	cmd.Flags().StringVarP(&q.Method, "method", "X", "", "for a URL, the request's `method` (default GET)")
	cmd.Flags().StringArrayVarP(&q.Headers, "header", "H", nil, "for a URL, a `header` of the request; it can be repeated")
	cmd.Flags().StringVar(&q.Client, "client", "", "for a URL, the client's IP `address`")
	return withDaemon(cmd, func(r remote, args []string) error {
		q.Subject = args[0]
		found, err := r.Why(cmd.Context(), q)
		if err != nil {
			return err
		}
		if r.json {
			return printJSON(cmd, found)
		}
		p := painterFor(cmd.OutOrStdout())
		for i, x := range found {
			if i > 0 && x.OK && x.ID != "" && found[0].ID == "" { // its service has counted it
				continue
			}
			if i > 0 {
				printf(cmd, "\n")
			}
			printExplanation(cmd, p, x)
		}
		return nil
	})
}

func printExplanation(cmd *cobra.Command, p painter, x lb.Explanation) {
	colour := green
	if !x.OK {
		colour = red
	} else if x.Caveat != "" {
		colour = yellow
	}
	printf(cmd, "%s %s\n", p.paint(bold, x.Subject), p.paint(colour, x.Verdict))
	width := len("endpoints")
	for _, step := range x.Steps {
		width = max(width, len(step.Stage))
	}
	for _, step := range x.Steps {
		mark := "STOP"
		if step.OK {
			mark = "ok  "
		}
		printf(cmd, "  %s  %-*s  %s\n", p.verdict(step.OK, mark), width, step.Stage, prose.LocalTimes(step.Detail))
	}
	if !x.Since.IsZero() {
		since := x.Since.Local().Format(time.DateTime)
		ago := time.Since(x.Since).Round(time.Second)
		printf(cmd, "  Since %s (%s ago)%s\n", since, ago, labelled(", by ", x.By))
	}
	if x.Cure != "" {
		printf(cmd, "  Cure: %s\n", x.Cure)
	}
}

// labelled returns text with a label in front, or "" if text is empty.
func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + text
}
