package store

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/journal"
	"github.com/lbctl/lbctl/internal/logqueue"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb/spec"
)

const (
	historySize = 4096
	// maxLogLines is the most that one change may log.
	maxLogLines = 20
)

// History keeps the latest records, and logs them.
type History struct {
	logger  *logqueue.Queue
	journal *journal.Journal
	stats   *stats

	mu      sync.Mutex
	records []spec.Record
	last    uint64
	closed  bool
	grown   wake.Signal
}

// records are those of one change. Only the first few are logged and only the last are kept, so those between are just counted.
type records struct {
	list    []spec.Record
	omitted uint64
	// quiet has the indexes of those that are kept out of the log.
	quiet set.Set[int]
}

func (r *records) add(record spec.Record) {
	if len(r.list) == maxLogLines+2*historySize {
		r.list = slices.Delete(r.list, maxLogLines, maxLogLines+historySize)
		r.omitted += historySize
	}
	r.list = append(r.list, record)
}

// append numbers records and keeps them. It hands them to the journal along
// with the rows of their revision, if any, so that all share one commit.
func (h *History) append(made records, revision spec.Revision, rows journal.Rows) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last += made.omitted
	records := made.list
	for i := range records {
		h.last++
		records[i].Sequence = h.last
		records[i].Message = escape.Line(records[i].Message)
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

func (h *History) restore(records []spec.Record) {
	slices.SortFunc(records, func(a, b spec.Record) int { return cmp.Compare(a.Sequence, b.Sequence) })
	for i := range records {
		records[i].Message = escape.Line(records[i].Message) // formats 1 and 2 have it as it came
	}
	h.records = records
	if len(records) > 0 {
		h.last = records[len(records)-1].Sequence
	}
}

// Add keeps and logs records that are not part of a change to the store.
func (h *History) Add(list ...spec.Record) {
	if len(list) == 0 {
		return
	}
	for i := range list {
		list[i].Time = time.Now()
		list[i].Message = secret.Redact(list[i].Message)
	}
	h.append(records{list: list}, 0, journal.Rows{})
	h.log(records{list: list})
}

func (h *History) log(made records) {
	if h.logger == nil {
		return
	}
	for i, r := range made.list {
		if i == maxLogLines {
			more := uint64(len(made.list[i:])) + made.omitted
			h.logger.Log(logrus.InfoLevel, nil, fmt.Sprintf("and %d more like these", more))
			return
		}
		if !made.quiet.Has(i) {
			h.logger.Log(logLevel(r), logFields(r), r.String())
		}
	}
}

// after returns the kept records that follow a sequence number. If there are
// none, the channel closes when there are, and is nil if there never will be.
func (h *History) after(sequence uint64) ([]spec.Record, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	count := int(min(h.last-sequence, uint64(len(h.records)))) //nolint:gosec // no more than a length
	if count > 0 || h.closed {
		return slices.Clone(h.records[len(h.records)-count:]), nil
	}
	return nil, h.grown.Next()
}

// Latest returns the sequence number of the last record.
func (h *History) Latest() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.last
}

func (h *History) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.grown.Broadcast()
}

// Records returns all that are kept, oldest first.
func (h *History) Records() []spec.Record {
	records, _ := h.after(0)
	return records
}

// Watch yields each record from the time of the call, until ctx ends or the store closes.
func (h *History) Watch(ctx context.Context) iter.Seq[spec.Record] {
	start := h.Latest()
	return func(yield func(spec.Record) bool) {
		for seen := start; ctx.Err() == nil; {
			records, grown := h.after(seen)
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
				lost := spec.Record{
					Sequence: seen + missed,
					Time:     records[0].Time,
					Kind:     spec.KindLost,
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

func logLevel(r spec.Record) logrus.Level {
	switch r.Kind {
	case spec.KindProblem, spec.KindRepaired, spec.KindDown, spec.KindRejected:
		return logrus.WarnLevel
	default:
		return logrus.InfoLevel
	}
}

func logFields(r spec.Record) logrus.Fields {
	fields := logrus.Fields{}
	for name, value := range map[string]string{"owner": r.Owner, "caller": r.Caller, "cause": r.Cause} {
		if value != "" {
			fields[name] = value
		}
	}
	return fields
}
