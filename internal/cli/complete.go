package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/lb"
)

// fromDaemon completes a first argument, or a flag, from the daemon's status. Without a daemon it offers nothing.
func fromDaemon(words func(httpapi.Status) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		client, err := dial(cmd)
		if err != nil || len(args) > 0 && cmd.Name() != "status" {
			return nil, cobra.ShellCompDirectiveDefault
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		status, _ := client.Status(ctx)
		var found []string
		for _, word := range words(status) {
			if word != "" && strings.HasPrefix(word, typed) {
				found = append(found, word)
			}
		}
		slices.Sort(found)
		return slices.Compact(found), cobra.ShellCompDirectiveNoFileComp
	}
}

func serviceNames(s httpapi.Status) (names []string) {
	for _, service := range s.Services {
		names = append(names, service.Name)
	}
	return names
}

func eachEndpoint(word func(lb.EndpointStatus) string) func(httpapi.Status) []string {
	return func(s httpapi.Status) (words []string) {
		for _, service := range s.Services {
			for _, e := range service.Endpoints {
				words = append(words, word(e))
			}
		}
		return words
	}
}

var (
	endpointNames = eachEndpoint(func(e lb.EndpointStatus) string { return e.Service + "/" + e.ID + "\t" + string(e.State) })

	completeServices  = fromDaemon(serviceNames)
	completeEndpoints = fromDaemon(endpointNames)
	completeSubjects  = fromDaemon(func(s httpapi.Status) []string { return append(serviceNames(s), endpointNames(s)...) })
	completeNodes     = fromDaemon(eachEndpoint(func(e lb.EndpointStatus) string { return e.Node }))
	completeOwners    = fromDaemon(eachEndpoint(func(e lb.EndpointStatus) string { return e.Owner }))
	completeMembers   = fromDaemon(func(s httpapi.Status) (names []string) {
		if s.Fleet != nil {
			for _, m := range s.Fleet.Members {
				names = append(names, m.Name)
			}
		}
		return names
	})
)
