package main

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/moby/moby/api/types/container"
	dockerevents "github.com/moby/moby/api/types/events"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/docker"
	"github.com/lbctl/lbctl/source/file"
)

// controllerOfSources has a folder with a file for each service, and an engine with a container for each.
// An operation ends when the Controller has the change.
func (b *bench) controllerOfSources(size int) ([]operation, func()) {
	p := b.newProcess()
	check(os.Mkdir(p.path("services"), 0o700))
	writeFile := func(service int, id string) {
		p.write(fmt.Sprintf("services/%d.yaml", service), "services:\n"+strings.Replace(ruledService(service, "v0"), "e0", id, 1))
	}
	for i := range size {
		writeFile(i, "e0")
	}
	e := &engine{messages: make(chan dockerevents.Message)}
	e.containers.Store(int64(size))

	c, stop := b.runController(lb.Config{
		StateDir:  p.path(".lbctl"),
		HAProxy:   lb.HAProxy{Binary: b.haproxy},
		Listeners: []lb.Listener{{Name: "web", Bind: p.address}},
		Sources: []lb.Source{
			file.New("files", file.Options{Path: p.path("services")}),
			docker.New("docker", docker.Options{Client: e, Resync: time.Hour}),
		},
	})
	await := func(service, id string) {
		for found := []lb.EndpointStatus(nil); len(found) == 0; found, _ = c.Endpoints(lb.Selector{Service: service, ID: id}) {
			check(b.ctx.Err())
			time.Sleep(100 * time.Microsecond)
		}
	}
	await(longName(size-1), "e0")
	await(containerName(size-1), containerName(size-1))

	return []operation{
		{title: "One file of a folder changes, and is left alone for 100 ms", do: func(round int) {
			writeFile(1, fmt.Sprint("n", round))
			await(longName(1), fmt.Sprint("n", round))
		}},
		{title: "A container starts", do: func(int) {
			name := containerName(int(e.containers.Add(1) - 1))
			actor := dockerevents.Actor{ID: name}
			e.messages <- dockerevents.Message{Action: dockerevents.ActionStart, Actor: actor, TimeNano: time.Now().UnixNano()}
			await(name, name)
		}},
	}, stop
}

// An engine is Docker's in memory, so that the time is lbctl's own. Its containers all run.
type engine struct {
	client.APIClient
	containers atomic.Int64
	messages   chan dockerevents.Message
}

func containerName(i int) string { return fmt.Sprint("c", i) }

func labelsOf(name string) map[string]string {
	return map[string]string{
		"lbctl.service": name, "lbctl.host": name + ".test", "lbctl.port": fmt.Sprint(firstPort),
		"lbctl.health.type": "none", "lbctl.allow": "127.0.0.0/8", "com.docker.compose.project": name,
	}
}

func (*engine) DaemonHost() string { return "unix:///nowhere" }

func (*engine) Info(context.Context, client.InfoOptions) (client.SystemInfoResult, error) {
	return client.SystemInfoResult{}, nil
}

func (e *engine) Events(context.Context, client.EventsListOptions) client.EventsResult {
	return client.EventsResult{Messages: e.messages}
}

func (e *engine) ContainerList(context.Context, client.ContainerListOptions) (list client.ContainerListResult, err error) {
	for i := range int(e.containers.Load()) {
		name := containerName(i)
		list.Items = append(list.Items, container.Summary{ID: name, Names: []string{"/" + name}, Labels: labelsOf(name)})
	}
	return list, nil
}

func (*engine) ContainerInspect(
	_ context.Context, id string, _ client.ContainerInspectOptions,
) (client.ContainerInspectResult, error) {
	const created = "2026-01-01T00:00:00Z"
	bridge := &network.EndpointSettings{IPAddress: netip.MustParseAddr(backendIP)}
	return client.ContainerInspectResult{Container: container.InspectResponse{
		ID:              id,
		Name:            "/" + id,
		Created:         created,
		State:           &container.State{Status: container.StateRunning, Running: true, StartedAt: created},
		Config:          &container.Config{Labels: labelsOf(id)},
		HostConfig:      &container.HostConfig{},
		NetworkSettings: &container.NetworkSettings{Networks: map[string]*network.EndpointSettings{"bridge": bridge}},
	}}, nil
}
