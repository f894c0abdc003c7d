// Package docker is an [lb.Source] that balances the containers which have the label lbctl.host or lbctl.service.
//
// An endpoint's id is its container's name, and its run is the start time.
// Docker's events only prompt a look at a container, and all are looked at from
// time to time, so a lost event loses nothing. The source changes nothing in Docker.
package docker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/client"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/lb"
)

// Options configure the source. The zero value follows the local engine.
type Options struct {
	// Host is the engine's address, such as "unix:///var/run/docker.sock". Default: $DOCKER_HOST, or that.
	Host string
	// CAFile, CertFile and KeyFile are for an engine that speaks TLS.
	CAFile, CertFile, KeyFile string
	// Client, if set, is used in place of those four, and is not closed.
	Client client.APIClient

	// Projects and Labels limit the source to the containers of some Compose projects, and to those
	// that have all of some labels. An empty value stands for any. Default: every container.
	Projects []string
	Labels   map[string]string

	// Network is the one to reach a container on, if it has several and no lbctl.network.
	// Default: if this process is in a container, the only one that the two share.
	Network string
	// Published reaches containers by their published ports, for a balancer outside their networks.
	Published bool
	// HostAddress is the engine's machine as HAProxy reaches it, for published
	// ports and host networking. Default: 127.0.0.1 for a local engine, and otherwise the host in Host.
	HostAddress string
	// Node is the endpoints' node. Default: the engine's name.
	Node string
	// Resync is the time between looks at every container. Default 10s.
	Resync time.Duration
}

// New returns a source with the given name, which owns what it reports.
func New(name string, options Options) lb.Source {
	options.Resync = cmp.Or(options.Resync, 10*time.Second)
	return &source{name: name, options: options}
}

type source struct {
	name    string
	options Options
	memory  roster.Memory
}

func (s *source) Name() string { return s.name }

// Unserved has requests wait for a container's replacement.
func (*source) Unserved() time.Duration { return defaultUnserved }

func (s *source) Run(ctx context.Context, sink lb.Sink) error {
	o := s.options
	if o.Client == nil {
		settings := []client.Opt{client.WithTLSClientConfigFromEnv(), client.WithHostFromEnv()}
		if o.Host != "" {
			settings = []client.Opt{client.WithHost(o.Host)}
		}
		if o.CAFile != "" || o.CertFile != "" {
			settings = append(settings, client.WithTLSClientConfig(o.CAFile, o.CertFile, o.KeyFile))
		}
		engine, err := client.New(settings...) // it negotiates the API version
		if err != nil {
			return err
		}
		defer func() { _ = engine.Close() }()
		o.Client = engine
	}

	requestCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	engine, err := o.Client.Info(requestCtx, client.InfoOptions{})
	if err != nil {
		return fmt.Errorf("ask Docker about itself: %w", err)
	}
	o.Node = cmp.Or(o.Node, engine.Info.Name)
	began := cmp.Or(parseTime(engine.Info.SystemTime), time.Now())
	own, err := ownContainer(requestCtx, o.Client)
	if err != nil {
		return err
	}
	return follow(ctx, o, own, sink, &s.memory, began)
}

// passesOver says why a container with some labels is not for this source, or is empty.
func (o Options) passesOver(given map[string]string) string {
	if len(o.Projects) > 0 && !slices.Contains(o.Projects, given[labels.ComposeProject]) {
		return "the source is only for the projects " + strings.Join(o.Projects, ", ")
	}
	for _, key := range slices.Sorted(maps.Keys(o.Labels)) {
		if value, has := given[key]; !has || o.Labels[key] != "" && value != o.Labels[key] {
			return "the source is only for containers with the label " + strings.TrimSuffix(key+"="+o.Labels[key], "=")
		}
	}
	return ""
}
