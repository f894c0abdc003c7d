// Package compose runs Docker Compose on a project, as that project was started.
package compose

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Service is a service of a project, as its files define it now.
type Service struct {
	Name          string                                `json:"-"`
	Image         string                                `json:"image"`
	DependsOn     map[string]struct{ Condition string } `json:"depends_on"`
	Labels        map[string]string                     `json:"labels"`
	ContainerName string                                `json:"container_name"`
	NetworkMode   string                                `json:"network_mode"`
	Scale         int                                   `json:"scale"`
	Deploy        struct {
		Replicas int `json:"replicas"`
	} `json:"deploy"`
	Volumes []volume `json:"volumes"`
	Tmpfs   []string `json:"tmpfs"`
	// Compose sees to these as it starts a container.
	PostStart []json.RawMessage `json:"post_start"`
	Secrets   []json.RawMessage `json:"secrets"`
	Configs   []json.RawMessage `json:"configs"`

	project Project
}

type volume struct{ Type, Source, Target string }

// Services returns the project's services, in no order. Of a profile that is off, it has the given containers' services.
func (p Project) Services(ctx context.Context, running ...Container) ([]Service, error) {
	services, err := p.read(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range running {
		if c.project() != p.Name || slices.ContainsFunc(services, func(s Service) bool { return s.Has(c) }) {
			continue
		}
		named, _ := p.read(ctx, c.service()) // the files may no longer have it
		services = append(services, slices.DeleteFunc(named, func(s Service) bool { return !s.Has(c) })...)
	}
	return services, nil
}

// read returns the services of some names and those that they need or, with no name, all of the profiles that are on.
func (p Project) read(ctx context.Context, names ...string) ([]Service, error) {
	out, err := p.compose(ctx, io.Discard, append([]string{"config", "--format", "json", "--"}, names...)...)
	if err != nil {
		return nil, err
	}
	var config struct {
		Name     string
		Services map[string]Service
	}
	if err := json.Unmarshal(out, &config); err != nil {
		return nil, fmt.Errorf("read Compose's config: %w", err)
	}
	p.Name = config.Name
	var services []Service
	for name, s := range config.Services {
		s.Name, s.project = name, p
		for key, value := range s.Labels { // Compose prints a file that it can read again
			s.Labels[key] = strings.ReplaceAll(value, "$$", "$")
		}
		services = append(services, s)
	}
	return services, nil
}

// FullLabels returns the labels that its containers are to have, with those by which Compose names it.
func (s Service) FullLabels() map[string]string {
	all := map[string]string{labelPrefix + "project": s.project.Name, labelPrefix + "service": s.Name}
	maps.Copy(all, s.Labels)
	return all
}

// Has reports whether a container is one of the service's.
func (s Service) Has(c Container) bool { return c.project() == s.project.Name && c.service() == s.Name }

// Containers returns all that it has, running or not.
func (s Service) Containers(ctx context.Context) ([]Container, error) {
	return list(ctx, labelPrefix+"project="+s.project.Name, labelPrefix+"service="+s.Name)
}

// CheckBeside returns why new containers cannot take over from the old by running beside them, if they cannot.
func (s Service) CheckBeside(old []Container) error {
	mode, _, _ := strings.Cut(s.NetworkMode, ":")
	switch {
	case s.ContainerName != "":
		return fmt.Errorf("%s has container_name: %s, so no new container can run beside the old: take that out",
			s.Name, s.ContainerName)
	case mode == "host" || mode == "service" || mode == "container":
		return fmt.Errorf("%s has network_mode: %s, so an old container would answer in the new one's place: "+
			"use docker compose up",
			s.Name, s.NetworkMode)
	}
	for _, c := range old {
		if target, found := s.lostVolume(c); found {
			return fmt.Errorf("%s keeps %s in an anonymous volume, which a new container would not have: "+
				"mount a named volume there, or a tmpfs if its data may go", c.Name, target)
		}
		if !c.State.Running && len(s.PostStart)+len(s.Secrets)+len(s.Configs) > 0 {
			return fmt.Errorf("%s is stopped, and Compose would start it with the new ones: remove it first", c.Name)
		}
	}
	return nil
}

// lostVolume returns where a container has an anonymous volume, for which the service now has nothing else.
func (s Service) lostVolume(c Container) (target string, found bool) {
	for _, m := range c.Mounts {
		isReplaced := slices.ContainsFunc(s.Volumes, func(v volume) bool {
			return path.Clean(v.Target) == m.Destination && (v.Source != "" || v.Type != "volume")
		})
		isTemporary := slices.ContainsFunc(s.Tmpfs, func(t string) bool { return strings.HasPrefix(t+":", m.Destination+":") })
		if m.Type == "volume" && anonymous.MatchString(m.Name) && !isReplaced && !isTemporary {
			return m.Destination, true
		}
	}
	return "", false
}

// anonymous matches the names that Docker makes up for volumes.
var anonymous = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Grow starts more containers from its present definition, and leaves the old ones as they are.
func (s Service) Grow(ctx context.Context, old []Container, more int, progress io.Writer) error {
	up := func(mode string) error {
		scale := fmt.Sprintf("%s=%d", s.Name, len(old)+more)
		_, err := s.project.compose(ctx, progress, "up", mode, "--no-deps", "--no-recreate", "--scale", scale, "--", s.Name)
		return err
	}
	if len(Running(old)) == len(old) {
		return up("--detach")
	}

	// Compose would start the stopped ones too.
	if err := up("--no-start"); err != nil {
		return err
	}
	fresh, err := s.Besides(ctx, old)
	if err != nil {
		return err
	}
	_, err = docker(ctx, io.Discard, append([]string{"start", "--"}, fresh...)...)
	return err
}

// Besides returns the names of its containers that are not among the old.
func (s Service) Besides(ctx context.Context, old []Container) ([]string, error) {
	now, err := s.Containers(ctx)
	return slices.DeleteFunc(Names(now), func(name string) bool { return slices.Contains(Names(old), name) }), err
}
