package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/daemon/doctor"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/internal/set"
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
		Args:    arguments(0, 1),
	}
	extra := cmd.Flags().StringArrayP("file", "f", nil, "a `file` or folder of services, to check beside the config")
	noHAProxy := cmd.Flags().Bool("no-haproxy", false, "leave out HAProxy's check, which alone can judge a snippet")
	account := cmd.Flags().String("user", "", "also check as this `user` (default for the system's config: the unit's)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			_ = cmd.Flags().Set("config", args[0])
		}
		validate := func(c lb.Config) error { return lb.Check(cmd.Context(), c) }
		if *noHAProxy {
			validate = renderOnly
		}
		var given set.Set[string]
		warn := func(warnings []string) {
			for _, warning := range warnings {
				if given.Add(warning) {
					cmd.PrintErrln("warning:", secret.Redact(warning))
				}
			}
		}
		checked, err := checkFiles(configPath(cmd), *extra, func(f config.File) error {
			warn(f.Hints)
			warn(doctor.Advice(cmd.Context(), f.Config))
			return validate(f.Config)
		})
		if name := cmp.Or(*account, unitUser(cmd)); err == nil && name != "" {
			err = checkAs(cmd, name, *noHAProxy)
		}
		if err != nil {
			return err
		}
		for _, path := range checked {
			printf(cmd, "%s is valid\n", path)
		}
		return nil
	}
	return cmd
}

func renderOnly(c lb.Config) error {
	_, err := lb.Render(c)
	return err
}

// checkFiles checks a config file, the extra files or folders of services, and those of its file sources.
// It goes on after an error, so as to return them all.
func checkFiles(configFile string, extra []string, validate func(config.File) error) (checked []string, err error) {
	file, err := config.Load(configFile)
	if err == nil {
		err = validate(file)
	}
	configValid := err == nil

	paths := slices.Clone(extra)
	for _, s := range file.Platforms {
		if s.Path != "" {
			paths = append(paths, s.Path)
		}
	}

	checked = []string{configFile}
	for _, path := range paths {
		documents, listErr := config.ServiceFiles(path)
		err = errors.Join(err, listErr)
		for _, document := range documents {
			checked = append(checked, document)
			services, loadErr := config.LoadServices(document, file.Listeners)
			if loadErr != nil || !configValid {
				err = errors.Join(err, loadErr)
				continue
			}
			combined := file
			combined.Services = withSplitTargets(services)
			if invalid := validate(combined); invalid != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", document, invalid))
			}
		}
	}
	return checked, err
}

// withSplitTargets adds the bare name of every service that a route is split to, since another file may define it.
func withSplitTargets(services []lb.Service) []lb.Service {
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
