package haproxy

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/render"
)

func unexpected(reply string) error {
	return fmt.Errorf("unexpected reply from HAProxy: %.200q", reply)
}

// parseServers reads "show servers state". Its format 1 only ever gains columns at the end.
func parseServers(reply string) ([]render.Server, error) {
	const (
		name, addr, opState, adminState, weight, checkState, port = 3, 4, 5, 6, 7, 13, 18

		forcedMaint, forcedDrain, checkEnabled = 0x01, 0x08, 0x04
	)
	rows, ok := strings.CutPrefix(reply, "1\n#")
	if !ok {
		return nil, unexpected(reply)
	}
	_, rows, _ = strings.Cut(rows, "\n")
	servers := make([]render.Server, 0, strings.Count(rows, "\n")+1)
	for row := range strings.Lines(rows) {
		var fields [port + 1]string
		rest := strings.TrimSpace(row)
		for i := range fields {
			fields[i], rest, _ = strings.Cut(rest, " ")
		}
		valid := true
		number := func(column int) int {
			n, err := strconv.ParseUint(fields[column], 10, 16)
			valid = valid && err == nil
			return int(n)
		}
		ip, _ := netip.ParseAddr(fields[addr]) // a server may have none
		s := render.Server{
			Name:      fields[name],
			Address:   netip.AddrPortFrom(ip, uint16(number(port))), //nolint:gosec // parsed as 16 bits
			Weight:    number(weight),
			Down:      number(opState) == 0,
			Unchecked: number(checkState)&checkEnabled == 0,
		}
		// Other flags say how the state came about, and outlast it.
		switch admin := number(adminState); {
		case admin&forcedMaint != 0:
			s.Admin = render.Maint
		case admin&forcedDrain != 0:
			s.Admin = render.Drain
		}
		if !valid {
			return nil, unexpected(row)
		}
		servers = append(servers, s)
	}
	slices.SortFunc(servers, func(a, b render.Server) int { return strings.Compare(a.Name, b.Name) })
	return servers, nil
}

// parseMap reads "show map". A key that is there twice with two values gets
// both, so that it equals nothing that is wanted.
func parseMap(reply string) (map[string]string, error) {
	entries := make(map[string]string, strings.Count(reply, "\n")+1)
	for row := range strings.Lines(reply) {
		fields := strings.SplitN(strings.TrimSuffix(row, "\n"), " ", 3)
		if len(fields) < 2 || !strings.HasPrefix(row, "0x") {
			return nil, unexpected(row)
		}
		key, value := fields[1], strings.Join(fields[2:], "")
		if first, ok := entries[key]; ok && first != value {
			value = first + " and " + value
		}
		entries[key] = value
	}
	return entries, nil
}

// parseEntry reads "get map", which also answers with a shorter key that begins this one.
func parseEntry(reply, key string) (value string, ok bool) {
	_, value, ok = strings.Cut(reply, `, key="`+key+`", value="`)
	value, _, _ = strings.Cut(value, `"`)
	return value, ok
}

// Processes is what the master says of itself and its workers.
type Processes struct {
	Master  int
	Version string
	// Reloads counts the attempts to reload, and Failed is whether the last one failed.
	Reloads int
	Failed  bool
	// Workers holds process ids, newest first. The first is the current worker.
	Workers []int
}

var (
	masterPattern = regexp.MustCompile(`(?m)^(\d+) +master +(\d+) \[failed: (\d+)\] +\S+ +(\S+)`)
	workerPattern = regexp.MustCompile(`(?m)^(\d+) +worker +(\d+) `)
)

// parseProcesses reads "show proc". It goes by each worker's count of reloads,
// since after a failed one HAProxy 3 lists the serving worker among the old.
func parseProcesses(reply string) (Processes, error) {
	master := masterPattern.FindStringSubmatch(reply)
	if master == nil {
		return Processes{}, unexpected(reply)
	}
	var errs []error
	number := func(s string) int {
		n, err := strconv.Atoi(s)
		errs = append(errs, err)
		return n
	}
	p := Processes{Master: number(master[1]), Reloads: number(master[2]), Failed: master[3] != "0", Version: master[4]}
	workers := workerPattern.FindAllStringSubmatch(reply, -1)
	slices.SortStableFunc(workers, func(a, b []string) int { return number(a[2]) - number(b[2]) })
	for _, w := range workers {
		p.Workers = append(p.Workers, number(w[1]))
	}
	if len(p.Workers) == 0 || slices.Min(p.Workers) <= 1 {
		errs = append(errs, errors.New("HAProxy has no worker"))
	}
	return p, errors.Join(errs...)
}

// stat is one row of "show stat".
type stat struct {
	backend, server  string
	queued, sessions int
	status           string
	weight           int
}

// parseStats reads "show stat", whose columns only ever grow at the end.
func parseStats(reply string) ([]stat, error) {
	const proxy, server, qcur, scur, status, weight = 0, 1, 2, 4, 17, 18
	if strings.HasPrefix(reply, "No such proxy") {
		return nil, nil
	}
	if !strings.HasPrefix(reply, "# pxname,svname,qcur,") {
		return nil, unexpected(reply)
	}
	_, rows, _ := strings.Cut(reply, "\n")
	var stats []stat
	for row := range strings.Lines(rows) {
		f := strings.SplitN(row, ",", weight+2)
		if len(f) <= weight {
			return nil, unexpected(row)
		}
		queued, err1 := strconv.Atoi(f[qcur])
		sessions, err2 := strconv.Atoi(f[scur])
		w, err3 := strconv.Atoi(f[weight])
		if errors.Join(err1, err2, err3) != nil {
			return nil, unexpected(row)
		}
		stats = append(stats, stat{backend: f[proxy], server: f[server], queued: queued, sessions: sessions, status: f[status], weight: w})
	}
	return stats, nil
}

var sessionPattern = regexp.MustCompile(`(?m)^(0x[0-9a-f]+): .* fe=(\S+) be=(\S+) srv=(\S+) `)

type session struct {
	id, frontend, backend, server string
}

// parseSessions reads "show sess".
func parseSessions(reply string) []session {
	var sessions []session
	for _, m := range sessionPattern.FindAllStringSubmatch(reply, -1) {
		sessions = append(sessions, session{id: m[1], frontend: m[2], backend: m[3], server: m[4]})
	}
	return sessions
}
