package compose

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"
)

// This file starts containers as they were in an earlier release, though the project's files have moved on.

const (
	standardInput = "-"
	// filesLabel has the project's files, on a container for which Compose was given a document in their place.
	filesLabel = "compose-files.lbctl"
)

// Keys are some keys of a Compose service, with their values. One that is null is left out.
type Keys = map[string]json.RawMessage

type healthcheck struct {
	Test                           []string
	Interval, Timeout, StartPeriod time.Duration
	Retries                        int
}

// MarshalJSON gives it Compose's form.
func (h healthcheck) MarshalJSON() ([]byte, error) {
	return json.Marshal(Keys{
		"test":         encode(h.Test),
		"interval":     encode(h.Interval.String()),
		"timeout":      encode(h.Timeout.String()),
		"start_period": encode(h.StartPeriod.String()),
		"retries":      encode(h.Retries),
	})
}

func encode[T any](value T) json.RawMessage {
	text, _ := json.Marshal(value) // it is plain data
	return text
}

// files returns those that its project was started with, between commas.
func (c Container) files() string {
	if recorded := c.label("project.config_files"); recorded != standardInput {
		return recorded
	}
	return c.Config.Labels[filesLabel]
}

// Keys returns what makes a container one release and not another.
func (c Container) Keys() Keys {
	labels := maps.Clone(c.Config.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, labelPrefix) || key == filesLabel })
	return Keys{
		"image":       encode(c.Image),
		"entrypoint":  encode(c.Config.Entrypoint),
		"command":     encode(c.Config.Cmd),
		"environment": encode(c.Config.Env),
		"labels":      encode(labels),
		"user":        encode(c.Config.User),
		"working_dir": encode(c.Config.WorkingDir),
		"healthcheck": encode(c.Config.Healthcheck),
	}
}

// Restored returns the service with some keys in the place of its own. Its present containers tell the project's files.
func (s Service) Restored(ctx context.Context, earlier Keys, present []Container) (Service, error) {
	var image string
	s.Labels = map[string]string{}
	if err := cmp.Or(json.Unmarshal(earlier["image"], &image), json.Unmarshal(earlier["labels"], &s.Labels)); err != nil {
		return s, fmt.Errorf("read the earlier release: %w", err)
	}
	if _, err := docker(ctx, io.Discard, "image", "inspect", "--", image); err != nil {
		return s, fmt.Errorf("the image of the earlier release is gone, as after a prune: %w", err)
	}
	if len(present) > 0 {
		s.Labels[filesLabel] = present[0].files()
		s.project.Folder = cmp.Or(s.project.Folder, ".")
	}
	earlier = maps.Clone(earlier)
	earlier["labels"] = encode(s.Labels)
	earlier["pull_policy"] = encode("never")
	earlier["build"] = encode[*string](nil)

	var err error
	s.project.document, err = s.documentWith(ctx, earlier)
	return s, err
}

// documentWith returns the project's config as one document, in which the service has some keys.
func (s Service) documentWith(ctx context.Context, keys Keys) ([]byte, error) {
	out, err := s.project.compose(ctx, io.Discard, "config", "--format", "json", "--", s.Name)
	if err != nil {
		return nil, err
	}
	var document Keys
	var services map[string]Keys
	if err := cmp.Or(json.Unmarshal(out, &document), json.Unmarshal(document["services"], &services)); err != nil {
		return nil, fmt.Errorf("read Compose's config: %w", err)
	}
	if services[s.Name] == nil {
		return nil, fmt.Errorf("the project's config lacks the service %s", s.Name)
	}
	for key, value := range keys {
		services[s.Name][key] = bytes.ReplaceAll(value, []byte("$"), []byte("$$")) // or Compose would take it for a variable
		if string(value) == "null" {
			delete(services[s.Name], key)
		}
	}
	document["services"] = encode(services)
	return encode(document), nil
}
