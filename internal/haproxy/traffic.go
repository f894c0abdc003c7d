package haproxy

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// This file reads a worker's traffic. It goes by the backends' own names, and not by the services that may be in them.

// Glance returns what a worker says of itself, and a text that stays the same for as long as it has no traffic.
func (c Client) Glance(ctx context.Context, to Target) (info Info, frontends string, err error) {
	replies, err := c.Exchange(ctx, to, "show info", "show stat -1 1 -1")
	if err != nil {
		return Info{}, "", err
	}
	return parseInfo(replies[0]), replies[1], nil
}

// Backends is what one worker shows of some backends.
type Backends struct {
	Info
	Stats map[string]BackendStats
}

// AllBackends reads every backend's own row, and none of its servers'.
func (c Client) AllBackends(ctx context.Context, to Target) (Backends, error) {
	replies, err := c.Exchange(ctx, to, "show info", "show stat -1 2 -1")
	if err != nil {
		return Backends{}, err
	}
	b := Backends{Info: parseInfo(replies[0]), Stats: map[string]BackendStats{}}
	return b, parseStats(replies[1], b.Stats)
}

// SomeBackends reads them with their servers. It may read others too.
func (c Client) SomeBackends(ctx context.Context, to Target, backends []string) (Backends, error) {
	live, err := c.exchange(ctx, to, nil, Query{Info: true, Stats: backends})
	return Backends{Info: live.Info, Stats: live.Stats}, err
}

// A TimingKey is one under which a worker counts answers: see [worker.ParseTimingKey].
type TimingKey struct {
	Text string
	// Failed is whether it is in the map of HAProxy's own answers.
	Failed bool
}

// Timings returns a worker's counts of answers.
func (c Client) Timings(ctx context.Context, to Target) (Info, map[TimingKey]uint64, error) {
	replies, err := c.Exchange(ctx, to,
		"show info", "show table "+worker.TimingTable, "show map "+escape.Socket(c.Path(worker.FailureMap)))
	if err != nil {
		return Info{}, nil, err
	}
	counts := map[TimingKey]uint64{}
	for row := range strings.Lines(replies[1]) {
		_, rest, _ := strings.Cut(row, " key=")
		key, rest, _ := strings.Cut(rest, " ")
		if _, count, ok := strings.Cut(rest, "http_req_cnt="); ok {
			counts[TimingKey{Text: key}], _ = strconv.ParseUint(strings.TrimSpace(count), 10, 64)
		}
	}
	failures, _ := parseMap(replies[2]) // without Lua there is no such map
	for key, count := range failures {
		counts[TimingKey{Text: key, Failed: true}], _ = strconv.ParseUint(count, 10, 64)
	}
	return parseInfo(replies[0]), counts, nil
}

// DropTimings deletes some keys from the current worker, and returns those that have gone. One that is in use stays.
func (c Client) DropTimings(ctx context.Context, keys []TimingKey) (gone []TimingKey) {
	lines := make([]string, len(keys))
	for i, key := range keys {
		lines[i] = "clear table " + worker.TimingTable + " key " + escape.Socket(key.Text)
		if key.Failed {
			lines[i] = MapCommand("del", Entry{Map: c.Path(worker.FailureMap), Key: key.Text}, "").Line
		}
	}
	replies, _ := c.Exchange(ctx, Current, lines...)
	for i, reply := range replies {
		if reply == "" {
			gone = append(gone, keys[i])
		}
	}
	return gone
}

// Waiting counts, by service, the requests that a worker keeps for want of an endpoint.
func (c Client) Waiting(ctx context.Context, to Target, threads int) (map[string]int, error) {
	var lines []string
	for thread := range threads + 1 { // 0 stands for a script that all share
		lines = append(lines, fmt.Sprint("get var ", rules.CensusVariable, thread))
	}
	replies, err := c.Exchange(ctx, to, lines...)
	counts := map[string]int{}
	for _, reply := range replies {
		_, value, _ := strings.Cut(reply, "value=<")
		rules.AddCensus(counts, strings.TrimSuffix(value, ">"), time.Now())
	}
	return counts, err
}
