package haproxy

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/rules"
)

// Counters are what one worker has counted for one backend.
type Counters struct {
	// Requests counts the requests that have ended, and Errors those that got a 5xx.
	// For TCP they count the connections, and those that failed.
	Requests, Errors uint64
	// ResponseTime is the average of about the last thousand, in whole milliseconds.
	ResponseTime time.Duration
	HTTP         bool
}

func (r *statRow) counters() Counters {
	if r.text("mode") != "http" {
		return Counters{Requests: r.count("stot"), Errors: r.count("econ") + r.count("eresp")}
	}
	return Counters{
		Requests:     r.count("req_tot"),
		Errors:       r.count("hrsp_5xx"),
		ResponseTime: time.Duration(r.number("rtime")) * time.Millisecond,
		HTTP:         true,
	}
}

// Backends is what one worker shows of all its backends, without their servers.
type Backends struct {
	Info
	// Stats go by the backends' own names, and Homes says which services are in spares.
	Stats map[string]BackendStats
	Homes Homes
}

// Backends reads a worker's.
func (c Client) Backends(ctx context.Context, worker Target) (Backends, error) {
	info, stats, err := c.backendStats(ctx, worker)
	if err != nil {
		return Backends{}, err
	}
	homes, err := c.homes(ctx, worker)
	return Backends{Info: info, Stats: stats, Homes: homes}, err
}

// backendStats reads every backend's own row, and none of its servers'.
func (c Client) backendStats(ctx context.Context, worker Target) (Info, map[string]BackendStats, error) {
	replies, err := c.Exchange(ctx, worker, "show info", "show stat -1 2 -1")
	if err != nil {
		return Info{}, nil, err
	}
	stats := map[string]BackendStats{}
	err = parseStats(replies[1], stats)
	return parseInfo(replies[0]), stats, err
}

// Waiting counts, by service, the requests that the current worker keeps for want of an endpoint.
func (c Client) Waiting(ctx context.Context, threads int) (map[string]int, error) {
	var lines []string
	for thread := range threads + 1 { // 0 stands for a script that all share
		lines = append(lines, fmt.Sprint("get var ", rules.CensusVariable, thread))
	}
	replies, err := c.Exchange(ctx, Current, lines...)
	counts := map[string]int{}
	for _, reply := range replies {
		_, value, _ := strings.Cut(reply, "value=<")
		rules.AddCensus(counts, strings.TrimSuffix(value, ">"), time.Now())
	}
	return counts, err
}
