package haproxy

import (
	"context"
	"encoding/csv"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/escape"
)

// Gauge is what the current worker shows of one server.
type Gauge struct {
	// Status is HAProxy's word, such as UP, DOWN or MAINT.
	Status       string
	Weight, Open int
	// Total counts the requests, or for TCP the connections, that this worker has sent it.
	Total uint64
	// Check describes the last health check, and is empty if there has been none.
	Check string
}

// Gauges returns those of a backend's servers, by name. It returns nil if HAProxy has no such backend.
func (c Client) Gauges(ctx context.Context, backend string) (map[string]Gauge, error) {
	replies, err := c.Exchange(ctx, Current, "show stat "+escape.Socket(backend)+" 4 -1")
	if err != nil || strings.HasPrefix(replies[0], "No such proxy") {
		return nil, err
	}
	reader := csv.NewReader(strings.NewReader(strings.TrimPrefix(replies[0], "# ")))
	reader.FieldsPerRecord, reader.LazyQuotes = -1, true
	rows, err := reader.ReadAll()
	if err != nil || len(rows) == 0 || rows[0][0] != "pxname" {
		return nil, unexpected(replies[0])
	}
	gauges := map[string]Gauge{}
	for _, row := range rows[1:] {
		field := map[string]string{}
		for i, name := range rows[0][:min(len(rows[0]), len(row))] {
			field[name] = row[i]
		}
		g := Gauge{Status: field["status"], Check: field["check_desc"]}
		g.Weight, _ = strconv.Atoi(field["weight"])
		g.Open, _ = strconv.Atoi(field["scur"])
		g.Total, _ = strconv.ParseUint(field["stot"], 10, 64)
		for _, more := range []string{field["check_code"], field["last_chk"]} {
			if g.Check != "" && more != "" && more != "0" && more != field["check_desc"] {
				g.Check += ", " + more
			}
		}
		gauges[field["svname"]] = g
	}
	return gauges, nil
}
