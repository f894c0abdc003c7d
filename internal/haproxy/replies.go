package haproxy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

func unexpected(reply string) error {
	return fmt.Errorf("unexpected reply from HAProxy: %.200q", reply)
}

// Info is what a worker says of itself.
type Info struct {
	PID, Threads int
	// Stopping is whether it has stopped taking connections.
	Stopping bool
	// Uptime is in whole seconds.
	Uptime time.Duration
}

// parseInfo reads "show info".
func parseInfo(reply string) Info {
	info := Info{Stopping: strings.Contains(reply, "\nStopping: 1")}
	_, rest, _ := strings.Cut(reply, "\nPid: ")
	_, _ = fmt.Sscan(rest, &info.PID)
	_, rest, _ = strings.Cut(reply, "\nNbthread: ")
	_, _ = fmt.Sscan(rest, &info.Threads)
	var seconds int
	_, rest, _ = strings.Cut(reply, "\nUptime_sec: ")
	_, _ = fmt.Sscan(rest, &seconds)
	info.Uptime = time.Duration(seconds) * time.Second
	return info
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
		key := fields[1]
		value := strings.Join(fields[2:], "")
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
