package haproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/lbctl/lbctl/render"
)

// Existing is a backend of the user's own config, whose servers lbctl manages.
type Existing struct {
	// Slots are the servers of its templates that are disabled, and Disabled its other servers that are.
	Slots, Disabled []string
	// Fixed has the slots whose template gives an IP address. A reload keeps only the port that one was
	// given, since HAProxy takes an address from its state file only for a server with a host name.
	Fixed map[string]netip.Addr
	// Ports has the ports that the config gives its other servers.
	Ports map[string]string
	// StateFile is the one that it loads.
	StateFile string
	// Fault is what the config lacks.
	Fault error
}

// maxSlots bounds the cost of a template.
const maxSlots = 10_000

// Existing implements [Host].
func (f *Files) Existing(name string) (e Existing) {
	s := f.base.backend(name)
	if s == nil {
		return Existing{Fault: fmt.Errorf(`your config has no "backend %s" or "listen %[1]s", or lbctl cannot read it`, name)}
	}
	e.Ports = map[string]string{}
	e.Fixed = map[string]netip.Addr{}
	for _, words := range s.lines {
		switch {
		case words[0] == "server" && len(words) > 2:
			e.addServer(words[1], words[2], slices.Contains(words[3:], "disabled"))
		case words[0] == "server-template" && len(words) > 4 && slices.Contains(words[4:], "disabled"):
			e.addSlots(templateNames(words[1], words[2]), words[3])
		}
	}

	const why = "or a reload would undo what lbctl has done to its servers"
	if e.StateFile = f.base.global.value("server-state-file"); e.StateFile == "" {
		e.Fault = fmt.Errorf(`add "server-state-file /var/lib/lbctl/existing.state" to your global section, %s`, why)
	} else if !filepath.IsAbs(e.StateFile) {
		e.StateFile = filepath.Join(f.base.global.value("server-state-base"), e.StateFile)
	}
	if e.StateFile != "" && !filepath.IsAbs(e.StateFile) {
		e.StateFile, e.Fault = "", errors.New("give your server-state-file a full path")
	}
	if s.value("load-server-state-from-file") != "global" {
		e.Fault = errors.Join(e.Fault, fmt.Errorf(`%s: add "load-server-state-from-file global" to it, %s`, s, why))
	}
	return e
}

var plainPort = regexp.MustCompile(`:(\d+)$`)

func (e *Existing) addServer(name, address string, disabled bool) {
	if disabled {
		e.Disabled = append(e.Disabled, name)
	}
	if port := plainPort.FindStringSubmatch(address); port != nil {
		e.Ports[name] = port[1]
	}
}

func (e *Existing) addSlots(names []string, address string) {
	e.Slots = append(e.Slots, names...)
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = address
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		for _, name := range names {
			e.Fixed[name] = ip
		}
	}
}

// SlotLine returns a line that gives a backend some slots, for any address. Its host name is never looked up.
func SlotLine(first, last int) string {
	return fmt.Sprintf("server-template lbctl %d-%d slot.invalid:1 init-addr last,127.0.0.1 check disabled", first, last)
}

// templateNames takes a number of servers, or a range such as "5-9".
func templateNames(prefix, numbers string) (names []string) {
	first, last, isRange := strings.Cut(numbers, "-")
	if !isRange {
		first, last = "1", numbers
	}
	n, _ := strconv.Atoi(first)
	end, _ := strconv.Atoi(last)
	for ; n <= end && len(names) < maxSlots; n++ {
		names = append(names, prefix+strconv.Itoa(n))
	}
	return names
}

// Steer returns the commands that take a server of the user's from how it is to how it is wanted.
// With anew, its check must pass again before it gets traffic.
func Steer(backend string, is, wanted render.Server, anew bool) (commands []render.Command) {
	set := func(args string) {
		line := "set server " + ServerName{Backend: backend, Server: is.Name}.argument() + " " + args
		commands = append(commands, render.Command{Line: line, Backend: backend})
	}
	if wanted.Address != is.Address {
		set("state maint") // which also closes its idle connections
		set(fmt.Sprintf("addr %s port %d", wanted.Address.Addr(), wanted.Address.Port()))
		is.Admin = render.Maint
	}
	if (anew || is.Admin == render.Maint) && wanted.Admin != render.Maint && !is.Unchecked {
		set("state drain")
		set("health down")
		is.Admin = render.Drain
	}
	if wanted.Admin != is.Admin {
		set("state " + wanted.Admin.String())
	}
	return commands
}

// SaveServers writes a state file with the rows of some servers, as the current worker has them.
// A row's port overrules the config's, so it gets the config's where that has one.
func (c Client) SaveServers(ctx context.Context, path string, servers map[string][]string) error {
	var lines []string
	for backend := range servers {
		lines = append(lines, "show servers state "+backend)
	}
	text := "1\n"
	if len(lines) > 0 {
		replies, err := c.Exchange(ctx, Current, lines...)
		if err != nil {
			return err
		}
		for row := range strings.Lines(strings.Join(replies, "\n") + "\n") {
			if words := strings.Fields(row); len(words) > columnPort && slices.Contains(servers[words[1]], words[columnName]) {
				words[columnPort] = cmp.Or(c.Existing(words[1]).Ports[words[columnName]], words[columnPort])
				text += strings.Join(words, " ") + "\n"
			}
		}
	}
	return renameio.WriteFile(path, []byte(text), 0o644) // the master reads it, as whatever user
}
