package compose

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const labelPrefix = "com.docker.compose."

// Container is a container that Compose has made, as "docker inspect" shows it.
type Container struct {
	Name string
	// Image is its id.
	Image  string
	State  struct{ Running bool }
	Config struct {
		Labels               map[string]string
		Env, Cmd, Entrypoint []string
		User, WorkingDir     string
		Healthcheck          *healthcheck
	}
	Mounts []struct{ Type, Name, Destination string }
}

func (c Container) label(name string) string { return c.Config.Labels[labelPrefix+name] }
func (c Container) project() string          { return c.label("project") }
func (c Container) service() string          { return c.label("service") }

// list returns the containers that have all the labels, running or not, but for one-offs. The newest is first.
func list(ctx context.Context, labels ...string) ([]Container, error) {
	args := []string{"ps", "--all", "--quiet", "--filter", "label=" + labelPrefix + "oneoff=False"}
	for _, label := range labels {
		args = append(args, "--filter", "label="+label)
	}
	ids, err := docker(ctx, io.Discard, args...)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	out, err := docker(ctx, io.Discard, append([]string{"container", "inspect", "--"}, strings.Fields(string(ids))...)...)
	if err != nil {
		return nil, err
	}
	var containers []Container
	if err := json.Unmarshal(out, &containers); err != nil {
		return nil, fmt.Errorf("read Docker's containers: %w", err)
	}
	for i, c := range containers {
		containers[i].Name = strings.TrimPrefix(c.Name, "/")
	}
	return containers, nil
}

// Containers returns the containers of every project.
func Containers(ctx context.Context) ([]Container, error) { return list(ctx) }

// Running returns the containers that run.
func Running(containers []Container) []Container {
	return where(containers, func(c Container) bool { return c.State.Running })
}

func where(containers []Container, keep func(Container) bool) []Container {
	return slices.DeleteFunc(slices.Clone(containers), func(c Container) bool { return !keep(c) })
}

// Names returns the containers' names.
func Names(containers []Container) (names []string) {
	for _, c := range containers {
		names = append(names, c.Name)
	}
	return names
}

// Remove stops containers, each with its own signal and timeout, and then removes them. Their volumes stay.
func Remove(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	_, stopErr := docker(ctx, io.Discard, append([]string{"stop", "--"}, names...)...)
	_, err := docker(ctx, io.Discard, append([]string{"rm", "--"}, names...)...)
	return errors.Join(stopErr, err)
}

// LastLines returns the end of what a container has written to its output and its errors.
func LastLines(ctx context.Context, name string, most int) ([]string, error) {
	text, err := command(ctx, "logs", "--tail", strconv.Itoa(most), "--", name).CombinedOutput()
	lines := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if err != nil {
		return nil, fmt.Errorf("docker logs: %w: %s", err, strings.Join(lines, " "))
	}
	return lines, nil
}
