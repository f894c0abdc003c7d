package haproxy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"sync"
)

// A Sieve is shown the reply to each line, which it must not keep. It reports whether that is wanted.
type Sieve func(line int, reply []byte) bool

// A request is the lines of one exchange. Its sieve may be nil.
type request struct {
	lines []string
	keep  Sieve
}

// bufferSize is the size of the buffers for replies. A request of that size also fits in a socket's own.
const bufferSize = 1 << 16

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

func (r request) prefixed(prefix string) request {
	lines := make([]string, len(r.lines))
	for i, line := range r.lines {
		lines[i] = prefix + line
	}
	return request{lines: lines, keep: r.keep}
}

// pipeline sends all lines at once in prompt mode, the only framing that
// marks the end of every reply, empty ones too, on every version.
func (r request) pipeline(ctx context.Context, conn *net.UnixConn, prompts []string) ([]string, error) {
	buffer := buffers.Get().(*[bufferSize]byte) //nolint:forcetypeassert // the pool has nothing else
	defer buffers.Put(buffer)
	text := buffer[:0]
	text = append(text, "prompt\n"...)
	for _, line := range r.lines {
		text = append(text, line...)
		text = append(text, '\n')
	}

	// If the write fails, so will a read.
	if len(text) > bufferSize { // HAProxy stops reading while its replies go unread
		var writing sync.WaitGroup
		writing.Go(func() { _, _ = conn.Write(text) })
		defer writing.Wait()
		defer func() { _ = conn.Close() }()
		return r.readReplies(deadlineReader{conn}, buffer[:], prompts)
	}
	_, _ = conn.Write(text)
	if r.keep == nil || len(r.lines) < 20 {
		return r.readReplies(deadlineReader{conn}, buffer[:], prompts)
	}
	lazy, err := newLazyReader(ctx, conn)
	if err != nil {
		return nil, err
	}
	defer lazy.close()
	return r.readReplies(lazy, buffer[:], prompts)
}

func (r request) readReplies(from io.Reader, buffer []byte, prompts []string) ([]string, error) {
	scanner := bufio.NewScanner(from)
	scanner.Buffer(buffer, 1<<30)
	scanner.Split(splitAt(prompts...))
	replies := make([]string, len(r.lines))
	for i := -1; i < len(replies); i++ { // the first answers "prompt"
		if !scanner.Scan() {
			return nil, fmt.Errorf("%d of %d replies: %w", max(i, 0), len(replies), cmp.Or(scanner.Err(), io.ErrUnexpectedEOF))
		}
		reply := bytes.TrimLeft(scanner.Bytes(), "+ \n") // 2.6 prompts for a payload with "+"
		if i >= 0 && (r.keep == nil || r.keep(i, reply)) {
			replies[i] = string(bytes.TrimSpace(reply))
		}
	}
	return replies, nil
}

// splitAt ends a reply at each prompt that begins a line.
func splitAt(prompts ...string) bufio.SplitFunc {
	line := 0 // where the first line that may yet be a prompt begins
	return func(data []byte, _ bool) (int, []byte, error) {
		if bytes.HasPrefix(data, []byte("Can't find the target PID")) { // and the master hangs up
			return 0, nil, ErrGone
		}
		for {
			for _, prompt := range prompts {
				if bytes.HasPrefix(data[line:], []byte(prompt)) {
					advance := line + len(prompt)
					reply := data[:line]
					line = 0
					return advance, reply, nil
				}
			}
			end := bytes.IndexByte(data[line:], '\n')
			if end < 0 {
				return 0, nil, nil
			}
			line += end + 1
		}
	}
}
