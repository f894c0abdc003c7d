package haproxy

import (
	"context"
	"fmt"
	"strings"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/render"
)

// Client gives commands to a [Host], and checks its replies.
type Client struct {
	Host
	// Homes are the current worker's. If they are nil, it is asked each time.
	Homes Homes
}

// Query says what to read from a worker.
type Query struct {
	Info bool
	// Backends are the backends whose servers to read. With Progress, each one's progress is read too.
	Backends []string
	Progress bool
	// Stats are the backends whose counters to read.
	Stats   []string
	Maps    []string // paths of maps, to read whole
	Entries []Entry
	// Digests, if set, has one for each of Backends and then of Maps: from an earlier [Live], or zero. What is as it
	// was then is left out of the answer, and costs next to nothing. Such a query is for the current worker, with no commands.
	Digests []Digest
}

// Entry names one entry of a map.
type Entry struct {
	Map, Key string
}

// Live is the answer to a [Query]. What HAProxy does not have is left out.
type Live struct {
	Info
	// Servers lists each backend's servers in order of name.
	Servers  map[string][]render.Server
	Progress map[ServerName]Progress
	// Digests has the present ones, if the query had any.
	Digests []Digest
	Stats   map[string]BackendStats
	Maps    map[string]map[string]string
	Entries map[Entry]string
	// Refused lists the commands that HAProxy would not run, but for those that may fail.
	Refused []Refusal
}

// Refusal is a command that HAProxy would not run.
type Refusal struct {
	render.Command
	Reply string
}

func (r Refusal) Error() string {
	return fmt.Sprintf("HAProxy answered %q to %q", r.Reply, withoutSecrets(r.Line))
}

// Send runs commands on the current worker and then reads from it, all on one
// connection. After an error, any of the commands may have run.
func (c Client) Send(ctx context.Context, commands []render.Command, q Query) (Live, error) {
	return c.send(ctx, Current, commands, q)
}

// Read reads from any worker.
func (c Client) Read(ctx context.Context, worker Target, q Query) (Live, error) {
	return c.send(ctx, worker, nil, q)
}

func (c Client) exchange(ctx context.Context, worker Target, commands []render.Command, q Query) (Live, error) {
	lines := make([]string, 0, len(commands)+len(q.Backends)+len(q.Maps)+len(q.Entries))
	for _, command := range commands {
		if command.Payload != "" { // the line's own newline then makes the blank line that ends it
			command.Line += " <<\n" + strings.TrimSuffix(command.Payload, "\n") + "\n"
		}
		lines = append(lines, command.Line)
	}
	lines = q.appendLines(lines)
	if len(lines) == 0 {
		return Live{}, nil
	}

	if q.Digests != nil {
		replies, digests, err := c.sift(ctx, q, lines)
		if err != nil {
			return Live{}, err
		}
		return q.parse(replies, digests)
	}

	replies, err := c.Exchange(ctx, worker, lines...)
	if err != nil {
		return Live{}, err
	}
	var refused []Refusal
	for i, command := range commands {
		if !command.MayFail && !accepted(command.Line, replies[i]) {
			refused = append(refused, Refusal{Command: command, Reply: replies[i]})
		}
	}
	live, err := q.parse(replies[len(commands):], nil)
	live.Refused = refused
	return live, err
}

// appendLines adds the query's commands, in the order in which parse takes their replies.
func (q Query) appendLines(lines []string) []string {
	if q.Info {
		lines = append(lines, "show info")
	}
	for _, name := range q.Backends {
		lines = append(lines, "show servers state "+name)
	}
	lines = append(lines, statCommands(q.Stats)...)
	for _, path := range q.Maps {
		lines = append(lines, "show map "+escape.Socket(path))
	}
	for _, e := range q.Entries {
		lines = append(lines, "get map "+escape.Socket(e.Map)+" "+escape.Socket(e.Key))
	}
	return lines
}

func (q Query) parse(replies []string, digests []Digest) (Live, error) {
	isUnchanged := func(i int) bool { return digests != nil && digests[i] == q.Digests[i] }
	live := Live{
		Digests:  digests,
		Servers:  map[string][]render.Server{},
		Progress: map[ServerName]Progress{},
		Stats:    map[string]BackendStats{},
		Maps:     map[string]map[string]string{},
		Entries:  map[Entry]string{},
	}
	next := func() (reply string) {
		reply = replies[0]
		replies = replies[1:]
		return reply
	}
	if q.Info {
		live.Info = parseInfo(next())
	}
	for i, name := range q.Backends {
		reply := next()
		if isUnchanged(i) || strings.HasPrefix(reply, "Can't find backend") {
			continue
		}
		servers, err := parseServers(reply, func(server string, p Progress) {
			if q.Progress {
				live.Progress[ServerName{Backend: name, Server: server}] = p
			}
		})
		if err != nil {
			return Live{}, fmt.Errorf("servers of backend %s: %w", name, err)
		}
		live.Servers[name] = servers
	}
	for range statCommands(q.Stats) {
		if err := parseStats(next(), live.Stats); err != nil {
			return Live{}, fmt.Errorf("counters: %w", err)
		}
	}
	for i, path := range q.Maps {
		reply := next()
		if isUnchanged(len(q.Backends)+i) || strings.HasPrefix(reply, "Unknown map") {
			continue
		}
		entries, err := parseMap(reply)
		if err != nil {
			return Live{}, fmt.Errorf("map %s: %w", path, err)
		}
		live.Maps[path] = entries
	}
	for _, e := range q.Entries {
		if value, ok := parseEntry(next(), e.Key); ok {
			live.Entries[e] = value
		}
	}
	return live, nil
}

// accepted reports whether reply is one that HAProxy gives when the command succeeds.
func accepted(line, reply string) bool {
	startsWith := func(prefixes ...string) bool {
		for _, prefix := range prefixes {
			if strings.HasPrefix(reply, prefix) {
				return true
			}
		}
		return false
	}
	switch {
	case strings.HasPrefix(line, "add server "):
		return strings.HasSuffix(reply, "New server registered.")
	case strings.HasPrefix(line, "add backend "):
		return strings.HasSuffix(reply, "New backend registered.")
	case strings.HasPrefix(line, "publish backend "):
		return strings.HasSuffix(reply, "Backend published.")
	case strings.HasPrefix(line, "del server "):
		return strings.HasSuffix(reply, "Server deleted.")
	case strings.HasPrefix(line, "set server ") && strings.Contains(line, " addr "):
		return startsWith("IP changed", "port changed", "no need to change", "nothing changed")
	case strings.HasPrefix(line, "set ssl cert "):
		file := strings.TrimPrefix(line, "set ssl cert ")
		return strings.HasPrefix(reply, "Transaction ") && strings.HasSuffix(reply, " "+file+"!")
	case strings.HasPrefix(line, "commit ssl cert "), strings.HasPrefix(line, "add ssl crt-list "):
		return strings.Contains(reply, "Success!")
	case strings.HasPrefix(line, "del ssl crt-list "):
		return strings.Contains(reply, "deleted in crtlist")
	default:
		return reply == ""
	}
}
