package compose

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// HasChanged reports whether "docker compose up" would do anything to a service, given the engine's containers.
func (s Service) HasChanged(ctx context.Context, containers []Container) (bool, error) {
	running := Running(where(containers, s.Has))
	if replicas := cmp.Or(s.Deploy.Replicas, s.Scale); len(running) == 0 || replicas > 0 && replicas != len(running) {
		return true, nil
	}
	out, err := s.project.compose(ctx, io.Discard, "config", "--hash", s.Name)
	if err != nil {
		return false, err
	}
	hash := strings.TrimSpace(strings.TrimPrefix(string(out), s.Name))
	// Compose names an image that it builds after its service. One that is missing counts as new.
	name := cmp.Or(s.Image, s.project.Name+"-"+s.Name)
	image, _ := docker(ctx, io.Discard, "image", "inspect", "--format", "{{.Id}}", "--", name)
	return slices.ContainsFunc(running, func(c Container) bool {
		return c.label("config-hash") != hash || c.Image != strings.TrimSpace(string(image))
	}), nil
}

// InOrder returns some services by name, but each after those that it depends on.
func InOrder(services []Service) (ordered []Service) {
	left := map[string]Service{}
	for _, s := range services {
		left[s.Name] = s
	}
	var take func(name string)
	take = func(name string) {
		s, isLeft := left[name]
		if !isLeft {
			return
		}
		delete(left, name)
		for _, needed := range slices.Sorted(maps.Keys(s.DependsOn)) {
			take(needed)
		}
		ordered = append(ordered, s)
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		take(name)
	}
	return ordered
}

// Needs returns all that some services depend on, also through others: the jobs that must have run to their end, and the rest.
// A job counts only if one of those services waits for it, or a job of theirs does.
func Needs(services, all []Service) (jobs, others []string) {
	var visit func(s Service, runsAnew bool)
	visit = func(s Service, runsAnew bool) {
		for _, needed := range all {
			dependency, isNeeded := s.DependsOn[needed.Name]
			switch isJob := dependency.Condition == "service_completed_successfully"; {
			case !isNeeded:
			case isJob && runsAnew && !slices.Contains(jobs, needed.Name):
				jobs = append(jobs, needed.Name)
				visit(needed, true)
			case !isJob && !slices.Contains(others, needed.Name):
				others = append(others, needed.Name)
				visit(needed, false)
			}
		}
	}
	for _, s := range services {
		visit(s, true)
	}
	return jobs, others
}

// Start starts a service, and waits until it is healthy. It replaces no container.
func (s Service) Start(ctx context.Context, progress io.Writer) error {
	_, err := s.project.compose(ctx, progress, "up", "--wait", "--no-deps", "--no-recreate", "--", s.Name)
	return err
}

// A JobError is a job that has ended with a code other than 0.
type JobError struct{ Container, Code string }

func (e JobError) Error() string { return fmt.Sprintf("%s exited with code %s", e.Container, e.Code) }

// RunJob runs a service to its end, in a new container. If one runs already, it waits for that first.
func (s Service) RunJob(ctx context.Context, progress io.Writer) error {
	_ = s.awaitEnd(ctx) // how the last run ended does not matter
	if _, err := s.project.compose(ctx, progress, "up", "--detach", "--no-deps", "--force-recreate", "--", s.Name); err != nil {
		return err
	}
	return s.awaitEnd(ctx)
}

func (s Service) awaitEnd(ctx context.Context) error {
	containers, err := s.Containers(ctx)
	if err != nil {
		return err
	}
	for _, c := range containers {
		out, err := docker(ctx, io.Discard, "wait", "--", c.Name)
		if err != nil {
			return err
		}
		if code := strings.TrimSpace(string(out)); code != "0" {
			return JobError{Container: c.Name, Code: code}
		}
	}
	return nil
}
