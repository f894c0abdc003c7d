package lb

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/journal"
	"github.com/lbctl/lbctl/internal/logqueue"
	"github.com/lbctl/lbctl/internal/wake"
)

// Record is one thing that happened.
type Record struct {
	// Sequence numbers the records, from 1 and without gaps.
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
	// Revision is that of the change, if it was one.
	Revision Revision `json:"revision,omitempty"`
	Kind     Kind     `json:"kind"`
	// Service, ID and Owner name the row that it is about, if any.
	Service string `json:"service,omitempty"`
	ID      string `json:"id,omitempty"`
	Owner   string `json:"owner,omitempty"`
	// Caller and Cause are who asked for it and why.
	Caller  string `json:"caller,omitempty"`
	Cause   string `json:"cause,omitempty"`
	Message string `json:"message,omitempty"`

	quiet bool   // kept out of the log
	class string // what Stats counts it under
}

// Kind is the kind of a [Record]. Later releases may add kinds.
type Kind string

// The kinds of record.
const (
	KindAdded      Kind = "added"
	KindReadded    Kind = "re-added"
	KindChanged    Kind = "changed" // address, node or weight
	KindDraining   Kind = "draining"
	KindDrained    Kind = "drained" // a drain ended; Message begins with its outcome
	KindUnready    Kind = "unready" // its owner says that it is not fit for traffic
	KindReady      Kind = "ready"   // its owner says for the first time that it is
	KindStopped    Kind = "stopped"
	KindRemoved    Kind = "removed" // an endpoint or, with no ID, a service
	KindHeld       Kind = "held"
	KindReleased   Kind = "released"
	KindLate       Kind = "late" // an event about an earlier run was ignored
	KindUp         Kind = "up"   // its health check began to pass
	KindDown       Kind = "down"
	KindDefined    Kind = "defined"    // a service was added or changed
	KindRejected   Kind = "rejected"   // HAProxy refused a service, or the listeners
	KindConfigured Kind = "configured" // the listeners or settings changed
	KindStarted    Kind = "started"    // HAProxy was started or adopted
	KindReloaded   Kind = "reloaded"   // Message is the reason
	KindRepaired   Kind = "repaired"   // the audit corrected live state; Message has before and after
	KindProblem    Kind = "problem"
	KindCleared    Kind = "cleared" // a problem ended
	KindLost       Kind = "lost"    // a watcher fell behind, and missed records
)

// String returns what happened, in one line: "re-added shop/a: generation 2 at ...".
func (r Record) String() string {
	line := strings.TrimSpace(string(r.Kind) + " " + strings.TrimSuffix(r.Service+"/"+r.ID, "/"))
	if r.Message != "" {
		line += ": " + escape.Line(r.Message)
	}
	return line
}

const (
	historySize = 4096
	// maxLogLines is the most that one change may log.
	maxLogLines = 20
)

// history keeps the latest records, and logs them.
type history struct {
	logger  *logqueue.Queue
	journal *journal.Journal
	stats   *stats

	mu      sync.Mutex
	records []Record
	last    uint64
	closed  bool
	grown   wake.Signal
}

// append numbers records and keeps them. It hands them to the journal along
// with the rows of their revision, if any, so that all share one commit.
func (h *history) append(records []Record, revision Revision, rows journal.Rows) {
	h.stats.count(records)
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range records {
		h.last++
		records[i].Sequence = h.last
	}
	records = records[max(len(records)-historySize, 0):]
	for _, r := range records {
		rows[fmt.Sprintf("%s%04d", historyPrefix, r.Sequence%historySize)] = r // over the oldest
	}
	h.journal.Add(uint64(revision), rows)
	if len(records) > 0 {
		h.records = append(h.records, records...)
		h.records = h.records[max(len(h.records)-historySize, 0):]
		h.grown.Broadcast()
	}
}

func (h *history) restore(records []Record) {
	slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a.Sequence, b.Sequence) })
	h.records = records
	if len(records) > 0 {
		h.last = records[len(records)-1].Sequence
	}
}

// add keeps and logs records that are not part of a change to the store.
func (h *history) add(records ...Record) {
	if len(records) == 0 {
		return
	}
	for i := range records {
		records[i].Time = time.Now()
	}
	h.append(records, 0, journal.Rows{})
	h.log(records)
}

func (h *history) log(records []Record) {
	if h.logger == nil {
		return
	}
	for i, r := range records {
		if i == maxLogLines {
			h.logger.Log(logrus.InfoLevel, nil, fmt.Sprintf("and %d more like these", len(records)-i))
			return
		}
		if !r.quiet {
			h.logger.Log(r.level(), r.fields(), r.String())
		}
	}
}

func (r Record) level() logrus.Level {
	switch r.Kind {
	case KindProblem, KindRepaired, KindDown, KindRejected:
		return logrus.WarnLevel
	default:
		return logrus.InfoLevel
	}
}

func (r Record) fields() logrus.Fields {
	fields := logrus.Fields{}
	for name, value := range map[string]string{"owner": r.Owner, "caller": r.Caller, "cause": r.Cause} {
		if value != "" {
			fields[name] = value
		}
	}
	return fields
}

// after returns the kept records that follow a sequence number. If there are
// none, the channel closes when there are, and is nil if there never will be.
func (h *history) after(sequence uint64) ([]Record, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	count := int(min(h.last-sequence, uint64(len(h.records)))) //nolint:gosec // no more than a length
	if count > 0 || h.closed {
		return slices.Clone(h.records[len(h.records)-count:]), nil
	}
	return nil, h.grown.Next()
}

func (h *history) latest() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.last
}

func (h *history) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.grown.Broadcast()
}

// History returns the latest records, oldest first. It keeps 4,096, also through a restart.
func (c *Controller) History() []Record {
	records, _ := c.history.after(0)
	return records
}

// Watch yields each record from the time of the call, until ctx ends or Run
// returns. A slow reader blocks nobody: one that falls further behind than
// [Controller.History] reaches gets a record of [KindLost].
func (c *Controller) Watch(ctx context.Context) iter.Seq[Record] {
	start := c.history.latest()
	return func(yield func(Record) bool) {
		for seen := start; ctx.Err() == nil; {
			records, grown := c.history.after(seen)
			if len(records) == 0 && grown == nil {
				return
			}
			if len(records) == 0 {
				select {
				case <-ctx.Done():
				case <-grown:
				}
				continue
			}
			if missed := records[0].Sequence - seen - 1; missed > 0 {
				lost := Record{
					Sequence: seen + missed,
					Time:     records[0].Time,
					Kind:     KindLost,
					Message:  fmt.Sprintf("%d records", missed),
				}
				records = slices.Insert(records, 0, lost)
			}
			for _, r := range records {
				seen = r.Sequence
				if !yield(r) {
					return
				}
			}
		}
	}
}
