package lb

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lbctl/lbctl/internal/journal"
	"github.com/lbctl/lbctl/internal/logqueue"
	"github.com/lbctl/lbctl/internal/wake"
)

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
		rows[historyKey(r)] = r // over the oldest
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
