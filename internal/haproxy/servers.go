package haproxy

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/render"
)

// ServerName names a server of a backend.
type ServerName struct {
	Backend, Server string
}

// Progress is how far one worker has come with a server's health checks and slow start.
type Progress struct {
	// Score is HAProxy's counter. It is rise+fall-1 for a server that is up, and each failed
	// check in a row takes one off. It is 0 for one that is down, and each pass in a row adds one.
	Score int
	// Judged is whether a check has ended in this worker, and Checking whether one is under way.
	Judged, Checking bool
	// Failed is whether the last to end did. Score does not tell, since "set server health" resets it.
	Failed bool
	// WrongStatus is whether it failed for the status of its answer. A check of a role fails so for the wrong one.
	WrongStatus bool
	// Ramping is whether its slow start is under way.
	Ramping bool
	// Age is how long it has been up, down or ramping, in whole seconds.
	Age time.Duration
}

// The columns of "show servers state". Its format 1 only ever gains more at the end.
const (
	columnName        = 3
	columnAddress     = 4
	columnState       = 5
	columnAdmin       = 6
	columnWeight      = 7
	columnAge         = 9
	columnCheckStatus = 10
	columnScore       = 12
	columnCheckFlags  = 13
	columnPort        = 18
)

// Values in those columns.
const (
	stateStopped  = 0
	stateStarting = 1

	forcedMaint = 0x01
	forcedDrain = 0x08

	checkRunning = 0x01
	checkEnabled = 0x04

	firstFinishedStatus = 3
	wrongStatus         = 17 // L7STS
)

// passedStatuses are CHECKED, L4OK, L6OK, L7OK, L7OKC and PROCOK. The column for the result is blank while the next check runs.
var passedStatuses = []int{3, 6, 9, 15, 16, 20}

// parseServers reads "show servers state", and returns the servers in order of name.
// It also passes each one's progress to note.
func parseServers(reply string, note func(server string, p Progress)) ([]render.Server, error) {
	rows, ok := strings.CutPrefix(reply, "1\n#")
	if !ok {
		return nil, unexpected(reply)
	}
	_, rows, _ = strings.Cut(rows, "\n")
	servers := make([]render.Server, 0, strings.Count(rows, "\n")+1)
	for row := range strings.Lines(rows) {
		s, progress, ok := parseServer(row)
		if !ok {
			return nil, unexpected(row)
		}
		servers = append(servers, s)
		note(s.Name, progress)
	}
	slices.SortFunc(servers, func(a, b render.Server) int { return strings.Compare(a.Name, b.Name) })
	return servers, nil
}

func parseServer(row string) (s render.Server, p Progress, valid bool) {
	var fields [columnPort + 1]string
	rest := strings.TrimSpace(row)
	for i := range fields {
		fields[i], rest, _ = strings.Cut(rest, " ")
	}
	valid = true
	number := func(column int) int {
		n, err := strconv.ParseUint(fields[column], 10, 16)
		valid = valid && err == nil
		return int(n)
	}
	ip, _ := netip.ParseAddr(fields[columnAddress]) // a server may have none
	s = render.Server{
		Name:      fields[columnName],
		Address:   netip.AddrPortFrom(ip, uint16(number(columnPort))), //nolint:gosec // parsed as 16 bits
		Weight:    number(columnWeight),
		Down:      number(columnState) == stateStopped,
		Unchecked: number(columnCheckFlags)&checkEnabled == 0,
	}
	// Other flags say how the state came about, and outlast it.
	admin := number(columnAdmin)
	switch {
	case admin&forcedMaint != 0:
		s.Admin = render.Maint
	case admin&forcedDrain != 0:
		s.Admin = render.Drain
	}
	seconds, _ := strconv.ParseUint(fields[columnAge], 10, 31) // it wraps if the clock was set back
	status := number(columnCheckStatus)
	p = Progress{
		Score:       number(columnScore),
		Judged:      status >= firstFinishedStatus,
		Failed:      status >= firstFinishedStatus && !slices.Contains(passedStatuses, status),
		WrongStatus: status == wrongStatus,
		Checking:    number(columnCheckFlags)&checkRunning != 0,
		Ramping:     number(columnState) == stateStarting,
		Age:         time.Duration(seconds) * time.Second,
	}
	return s, p, valid
}

// PauseCheck returns the command that stops a server's health check. One that has begun still ends.
func PauseCheck(name ServerName) render.Command {
	return render.Command{Line: "disable health " + name.argument(), Backend: name.Backend}
}

// SetHealth returns the command that gives a server a verdict, as if its checks had.
func SetHealth(name ServerName, up bool) render.Command {
	verdict := " health down"
	if up {
		verdict = " health up"
	}
	return render.Command{Line: "set server " + name.argument() + verdict, Backend: name.Backend}
}

func (n ServerName) argument() string { return escape.Socket(n.Backend + "/" + n.Server) }
