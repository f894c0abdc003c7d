// Package logqueue hands lines to a logger from a goroutine of its own, in order.
//
// Whoever logs therefore never waits for the logger, and never calls it, or its hooks, with a lock held.
package logqueue

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
)

// capacity is how far the logger may fall behind. Debug lines get only half of it, so that they crowd out no others.
const capacity = 4096

// Queue is safe for concurrent use. A nil Queue logs nothing.
type Queue struct {
	logger      *logrus.Entry
	droppedEver atomic.Uint64

	mu      sync.Mutex
	lines   []line
	dropped int
	// writing is set while there is a goroutine, and closes when that has written all and ended.
	writing chan struct{}
}

type line struct {
	time    time.Time
	level   logrus.Level
	fields  logrus.Fields
	message string
}

// New returns a queue for a logger, or nil if there is none.
func New(logger logrus.FieldLogger) *Queue {
	if logger == nil {
		return nil
	}
	return &Queue{logger: logger.WithFields(nil)}
}

// Wants reports whether the logger takes lines of a level.
func (q *Queue) Wants(level logrus.Level) bool {
	return q != nil && q.logger.Logger.IsLevelEnabled(level)
}

// Log queues a line. If the queue is full, the line is dropped and counted.
func (q *Queue) Log(level logrus.Level, fields logrus.Fields, message string) {
	if !q.Wants(level) {
		return
	}
	limit := capacity
	if level >= logrus.DebugLevel {
		limit = capacity / 2
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) >= limit {
		q.dropped++
		q.droppedEver.Add(1)
		return
	}
	q.lines = append(q.lines, line{time: time.Now(), level: level, fields: fields, message: message})
	if q.writing == nil {
		q.writing = make(chan struct{})
		go q.write()
	}
}

func (q *Queue) write() {
	for {
		lines, dropped := q.take()
		if len(lines) == 0 {
			return
		}
		for _, l := range lines {
			q.logger.WithTime(l.time).WithFields(l.fields).Log(l.level, l.message)
		}
		if dropped > 0 {
			q.logger.Warnf("%d lines were dropped, since the log could not keep up", dropped)
		}
	}
}

// take empties the queue. If it was empty, the goroutine must end.
func (q *Queue) take() (lines []line, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines = q.lines
	dropped = q.dropped
	q.lines = nil
	q.dropped = 0
	if len(lines) == 0 {
		close(q.writing)
		q.writing = nil
	}
	return lines, dropped
}

// Dropped counts the lines that have been.
func (q *Queue) Dropped() uint64 {
	if q == nil {
		return 0
	}
	return q.droppedEver.Load()
}

// Flush waits until every line is written, or for at most the given time.
func (q *Queue) Flush(patience time.Duration) {
	if q == nil {
		return
	}
	q.mu.Lock()
	writing := q.writing
	q.mu.Unlock()
	if writing == nil {
		return
	}
	select {
	case <-writing:
	case <-time.After(patience):
	}
}
