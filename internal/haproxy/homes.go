package haproxy

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// Homes has the spare backend that each of some services is in, in one worker. Any other
// service's backend has its own name. A [Client]'s callers speak of services, and it translates.
type Homes map[string]string

// ErrMoved is the error of an exchange with a worker that does not have a service where [Client.Homes] says.
var ErrMoved = errors.New("a service is no longer in its spare backend")

// Path returns the path of a file in the state folder, which is also a map's name on the socket.
func (c Client) Path(name string) string { return path.Join(c.Folder(), name) }

// HomesIn returns where a worker has its services, and asks it unless they are known.
func (c Client) HomesIn(ctx context.Context, to Target) (Homes, error) {
	if to == Current && c.Homes != nil {
		return c.Homes, nil
	}
	spares := c.Path(worker.SpareMap)
	live, err := c.exchange(ctx, to, nil, Query{Maps: []string{spares}})
	return live.Maps[spares], err
}

// Backend returns the name of the backend that a service is in.
func (h Homes) Backend(service string) string {
	if spare, ok := h[service]; ok {
		return spare
	}
	return service
}

func (h Homes) backends(services []string) []string {
	names := make([]string, len(services))
	for i, service := range services {
		names[i] = h.Backend(service)
	}
	return names
}

// command puts a spare's name in a command's line, which ends in the service's, or has it before a server's.
func (h Homes) command(c render.Command) string {
	spare, ok := h[c.Backend]
	if !ok {
		return c.Line
	}
	if before, ok := strings.CutSuffix(c.Line, " backend "+c.Backend); ok {
		return before + " backend " + spare
	}
	return strings.Replace(c.Line, " "+c.Backend+"/", " "+spare+"/", 1)
}

// send is exchange for services that may be in spares. It confirms that they are, since a
// reload that someone else has just made would leave the spares there, and unused.
func (c Client) send(ctx context.Context, to Target, commands []render.Command, q Query) (Live, error) {
	if len(commands)+len(q.Backends)+len(q.Stats) == 0 || to == Current && c.Homes != nil && len(c.Homes) == 0 {
		return c.exchange(ctx, to, commands, q)
	}
	homes, err := c.HomesIn(ctx, to)
	if err != nil {
		return Live{}, err
	}
	commands = slices.Clone(commands)
	for i := range commands {
		commands[i].Line = homes.command(commands[i])
	}
	var moved []Entry
	for _, service := range slices.Concat(q.Backends, q.Stats) {
		if _, ok := homes[service]; ok {
			moved = append(moved, Entry{Map: c.Path(worker.SpareMap), Key: service})
		}
	}
	q.Backends = homes.backends(q.Backends)
	q.Stats = homes.backends(q.Stats)
	q.Entries = slices.Concat(q.Entries, moved)

	live, err := c.exchange(ctx, to, commands, q)
	if err != nil {
		return live, err
	}
	for _, e := range moved {
		if live.Entries[e] != homes[e.Key] {
			return Live{}, ErrMoved
		}
		live.rename(homes[e.Key], e.Key)
	}
	for i, r := range live.Refused {
		live.Refused[i] = r.rename(homes.Backend(r.Backend), r.Backend)
	}
	return live, nil
}

// rename files what was read of a spare under its service's name.
func (l Live) rename(spare, service string) {
	if servers, ok := l.Servers[spare]; ok {
		l.Servers[service] = servers
		delete(l.Servers, spare)
		for _, s := range servers {
			if p, ok := l.Progress[ServerName{Backend: spare, Server: s.Name}]; ok {
				l.Progress[ServerName{Backend: service, Server: s.Name}] = p
			}
		}
	}
	if stats, ok := l.Stats[spare]; ok {
		l.Stats[service] = stats
		delete(l.Stats, spare)
	}
}

func (r Refusal) rename(spare, service string) Refusal {
	r.Line = strings.ReplaceAll(r.Line, spare, service)
	r.Reply = strings.ReplaceAll(r.Reply, spare, service)
	return r
}

// Inventory reads the current worker's.
func (c Client) Inventory(ctx context.Context) (worker.Inventory, error) {
	var q Query
	for _, name := range worker.InventoryMaps {
		q.Maps = append(q.Maps, c.Path(name))
	}
	replies, err := c.Exchange(ctx, Current, q.appendLines([]string{
		"get var " + worker.AddsVariable,
		"get var " + worker.LuaVariable,
		"get var " + worker.PoolsVariable,
	})...)
	if err != nil {
		return worker.Inventory{}, err
	}
	live, err := q.parse(replies[3:], nil)
	read := func(name string) map[string]string { return live.Maps[c.Path(name)] }
	inv := worker.ParseInventory(read(worker.BackendMap), read(worker.SpareMap), read(worker.CheckMap))
	inv.Adds = strings.Contains(replies[0], "value=<")
	inv.Lua = strings.Contains(replies[1], "value=<")
	inv.NamesPools = strings.Contains(replies[2], "value=<")
	return inv, err
}

// MapCommand returns the command that adds, sets or, with no value, deletes an entry.
func MapCommand(verb string, e Entry, value string) render.Command {
	line := verb + " map " + escape.Socket(e.Map) + " " + escape.Socket(e.Key)
	if value != "" {
		line += " " + escape.Socket(value)
	}
	return render.Command{Line: line}
}
