package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/lb"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [CONFIG] [-f SERVICES]...",
		Short: "Validate the config file, and have HAProxy check what it renders to",
		Long: `Validate the config file, the files of its file sources, and any files for
"lbctl apply". Then have HAProxy check what they render to.

It needs no daemon and changes nothing, so it suits a CI job. Every fault is
printed as FILE:LINE, and any makes the exit code 2.`,
		Example: "  lbctl check -c /etc/lbctl/lbctl.yaml\n  lbctl check -f shop.yaml --no-haproxy",
		Args:    cobra.MaximumNArgs(1),
	}
	extra := cmd.Flags().StringArrayP("file", "f", nil, "a `file` or folder of services, to check beside the config")
	alone := cmd.Flags().Bool("no-haproxy", false, "leave out HAProxy's check, which alone can judge a snippet")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			_ = cmd.Flags().Set("config", args[0])
		}
		file, err := config.Load(configPath(cmd))
		paths := slices.Clone(*extra)
		for _, s := range file.Platforms {
			if s.Path != "" {
				paths = append(paths, s.Path)
			}
		}
		judge := func(c lb.Config) error { return lb.Check(cmd.Context(), c) }
		if *alone {
			judge = func(c lb.Config) error {
				_, err := lb.Render(c)
				return err
			}
		}
		if err == nil {
			err = judge(file.Config)
		}
		sound := err == nil
		checked := []string{configPath(cmd)}
		for _, path := range paths {
			documents, unlisted := config.ServiceFiles(path)
			err = errors.Join(err, unlisted)
			for _, document := range documents {
				beside := file.Config
				services, fault := config.LoadServices(document, file.Listeners)
				beside.Services = withNames(services)
				if fault == nil && sound {
					fault = judge(beside)
					if fault != nil {
						fault = fmt.Errorf("%s: %w", document, fault)
					}
				}
				err = errors.Join(err, fault)
				checked = append(checked, document)
			}
		}
		if err == nil {
			printf(cmd, "%s is valid\n", strings.Join(checked, " is valid\n"))
		}
		return err
	}
	return cmd
}

// withNames adds the bare name of every service that a route is split to, since another file may define it.
func withNames(services []lb.Service) []lb.Service {
	for _, s := range services {
		for _, route := range s.Routes {
			for _, share := range route.Split {
				if !slices.ContainsFunc(services, func(s lb.Service) bool { return s.Name == share.Service }) {
					services = append(services, lb.Service{Name: share.Service, Protocol: s.Protocol})
				}
			}
		}
	}
	return services
}
