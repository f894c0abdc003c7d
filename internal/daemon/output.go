package daemon

import (
	"bytes"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/lb"
)

const (
	// outputLines is how far the reader of the log may fall behind.
	outputLines = 4096
	// outputPatience is how long the daemon waits for it at the end.
	outputPatience = 2 * time.Second
	// lossNotice is how long the loss of a line stays among the problems.
	lossNotice = time.Minute
)

// An output stands between the log and a pipe that may be full or closed.
// A write never blocks or fails: the line is dropped, and counted.
type output struct {
	lines chan []byte
	done  chan struct{}

	dropped  atomic.Uint64
	lastDrop atomic.Pointer[time.Time]
}

// shield puts an output behind a logger. Call its flush at the end.
func shield(log *logrus.Logger) *output {
	o := &output{lines: make(chan []byte, outputLines), done: make(chan struct{})}
	go o.copyTo(log.Out)
	log.SetOutput(o)
	log.AddHook(redactor{})
	return o
}

// A redactor takes the hidden values out of each line of the log.
type redactor struct{}

func (redactor) Levels() []logrus.Level { return logrus.AllLevels }

func (redactor) Fire(line *logrus.Entry) error {
	line.Message = secret.Redact(line.Message)
	return nil
}

func (o *output) Write(line []byte) (int, error) {
	select {
	case o.lines <- bytes.Clone(line):
	default:
		o.drop()
	}
	return len(line), nil
}

func (o *output) drop() {
	o.dropped.Add(1)
	o.lastDrop.Store(new(time.Now()))
}

// copyTo writes the lines until it meets a nil one.
func (o *output) copyTo(w io.Writer) {
	defer close(o.done)
	for line := <-o.lines; line != nil; line = <-o.lines {
		if _, err := w.Write(line); err != nil {
			o.drop()
		}
	}
}

// flush waits a moment for the lines so far to be written.
func (o *output) flush() {
	deadline := time.After(outputPatience)
	select {
	case o.lines <- nil:
	case <-deadline:
		return
	}
	select {
	case <-o.done:
	case <-deadline:
	}
}

func (o *output) problems() []lb.Problem {
	if last := o.lastDrop.Load(); last == nil || time.Since(*last) > lossNotice {
		return nil
	}
	dropped := o.dropped.Load()
	message := fmt.Sprintf(`%d lines have been dropped, since nothing reads them; "lbctl events" has the latest`, dropped)
	return []lb.Problem{{Kind: lb.ProblemLogFailing, Subject: "log", Message: message}}
}
