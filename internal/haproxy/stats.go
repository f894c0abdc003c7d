package haproxy

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/traffic"
)

// BackendStats is what one worker shows of a backend.
type BackendStats struct {
	// Open counts its requests and connections, whether they are on a server or waiting for one.
	Open int
	// Queued counts the requests that wait for whichever server is free first.
	Queued  int
	Servers map[string]ServerStats
	HTTP    bool
	// Counts has no durations. Its Unplaced takes in what its servers count as Refused.
	Counts traffic.Counts
}

// ServerStats is what one worker shows of a server.
type ServerStats struct {
	// Status is HAProxy's word, such as UP, DOWN or MAINT.
	Status string
	Weight int
	// Open counts the requests and connections on it, and Queued those that wait for it alone.
	Open, Queued int
	// Limit is its maxconn, or 0 if it has none.
	Limit int
	// Counts has no durations.
	Counts traffic.Counts
	// Check describes the last health check, and is empty if there has been none.
	Check     string
	CheckTook time.Duration
}

// statCommands returns the commands that show the backends, with their servers, and perhaps others too.
func statCommands(backends []string) []string {
	const backendsAndServers = " 6 -1"
	// Some versions would take a name that is a number for an id.
	isNumber := func(name string) bool { return strings.Trim(name, "0123456789") == "" }
	if len(backends) > 50 || slices.ContainsFunc(backends, isNumber) {
		return []string{"show stat -1" + backendsAndServers}
	}
	lines := make([]string, len(backends))
	for i, name := range backends {
		lines[i] = "show stat " + escape.Socket(name) + backendsAndServers
	}
	return lines
}

// parseStats adds the rows of "show stat" to stats.
func parseStats(reply string, stats map[string]BackendStats) error {
	const backendType = "1" // the name will not do: a server may be called BACKEND too
	if strings.HasPrefix(reply, "No such proxy") {
		return nil
	}
	reader := csv.NewReader(strings.NewReader(strings.TrimPrefix(reply, "# ")))
	reader.FieldsPerRecord = -1
	reader.LazyQuotes = true
	reader.ReuseRecord = true
	header, err := reader.Read()
	if err != nil || header[0] != "pxname" {
		return unexpected(reply)
	}
	row := statRow{columns: make(map[string]int, len(header))}
	for i, name := range header {
		row.columns[name] = i
	}

	for {
		row.fields, err = reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil || row.text("type") == "" {
			return unexpected(reply)
		}
		backend := stats[row.text("pxname")]
		if backend.Servers == nil && row.text("type") != backendType {
			backend.Servers = map[string]ServerStats{}
		}
		if row.text("type") == backendType {
			backend.Open = row.number("scur")
			backend.Queued = row.number("qcur")
			backend.HTTP = row.isHTTP()
			backend.Counts = row.backendCounts()
		} else {
			backend.Servers[row.text("svname")] = row.server()
		}
		if row.invalid {
			return unexpected(strings.Join(row.fields, ","))
		}
		stats[row.text("pxname")] = backend
	}
}

// A statRow is one row of "show stat".
type statRow struct {
	columns map[string]int
	fields  []string
	// invalid is set when a field was read as a number, and is not one.
	invalid bool
}

func (r *statRow) text(column string) string {
	if i, ok := r.columns[column]; ok && i < len(r.fields) {
		return r.fields[i]
	}
	return ""
}

// number reads an empty field as 0.
func (r *statRow) number(column string) int {
	text := r.text(column)
	if text == "" {
		return 0
	}
	n, err := strconv.Atoi(text)
	r.invalid = r.invalid || err != nil
	return n
}

func (r *statRow) count(column string) uint64 { return uint64(max(r.number(column), 0)) }

func (r *statRow) server() ServerStats {
	check := r.text("check_desc")
	for _, more := range []string{r.text("check_code"), r.text("last_chk")} {
		if check != "" && more != "" && more != "0" && more != r.text("check_desc") {
			check += ", " + more
		}
	}
	return ServerStats{
		Status:    r.text("status"),
		Weight:    r.number("weight"),
		Open:      r.number("scur"),
		Queued:    r.number("qcur"),
		Limit:     r.number("slim"),
		Counts:    r.serverCounts(),
		Check:     check,
		CheckTook: time.Duration(r.number("check_duration")) * time.Millisecond,
	}
}
