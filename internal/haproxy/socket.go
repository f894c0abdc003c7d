// Package haproxy runs HAProxy and talks to it.
//
// A [Host] is the process, its files and its sockets. A [Client] says what to
// send, and checks each reply: it never takes silence for success.
package haproxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"
)

// Target is the process that a command is for: Master, Current, or a worker's process id.
type Target int

// The targets that are not process ids.
const (
	Current Target = 0
	Master  Target = -1
)

// ErrGone is the error of an exchange with a worker that has exited.
var ErrGone = errors.New("the worker has exited")

const (
	// patience is how long HAProxy may be silent in the middle of an exchange.
	patience = 10 * time.Second
	// maxCommand is the longest command that every version reads. Past it, some hang or crash.
	maxCommand = 15000
)

// Sockets reaches a real HAProxy.
//
// Each exchange has a connection of its own. One that was kept would stay with
// its worker through a reload, and confirm changes that traffic never sees.
type Sockets struct {
	Master string // the path of the master's socket
	Admin  string // the path of the current worker's own socket, which is faster
}

// Exchange sends lines and returns one reply for each. After an error, any of them may have run.
func (s Sockets) Exchange(ctx context.Context, to Target, lines ...string) ([]string, error) {
	for _, line := range lines {
		command, payload, _ := strings.Cut(line, " <<\n")
		if len(line) > maxCommand || strings.ContainsAny(command, "\r\n") || strings.HasSuffix(command, "<<") || strings.Contains("\n"+payload, "\n\n") {
			return nil, fmt.Errorf("command %.40q is not one line of at most %d bytes", command, maxCommand)
		}
	}
	switch to {
	case Master:
		return s.askMaster(ctx, lines)
	case Current:
		replies, err := pipeline(ctx, s.Admin, "> ", "", lines)
		if op := new(net.OpError); errors.As(err, &op) && op.Op == "dial" { // HAProxy may have made it as another user
			return pipeline(ctx, s.Master, "master> ", "@1 ", lines)
		}
		return replies, err
	default:
		return pipeline(ctx, s.Master, "master> ", "@!"+strconv.Itoa(int(to))+" ", lines)
	}
}

// askMaster does without prompts, since "reload" ends the connection.
func (s Sockets) askMaster(ctx context.Context, lines []string) ([]string, error) {
	replies := make([]string, len(lines))
	for i, line := range lines {
		err := converse(ctx, s.Master, func(conn *net.UnixConn) error {
			if _, err := io.WriteString(conn, line+"\n"); err != nil {
				return err
			}
			if err := conn.CloseWrite(); err != nil { // or the master keeps the connection open
				return err
			}
			reply, err := io.ReadAll(conn)
			replies[i] = strings.TrimSpace(string(reply))
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return replies, nil
}

// pipeline sends all lines at once in prompt mode, the only framing that
// marks the end of every reply, empty ones too, on every version.
func pipeline(ctx context.Context, socket, prompt, prefix string, lines []string) ([]string, error) {
	request := []byte("prompt\n")
	for _, line := range lines {
		request = append(append(append(request, prefix...), line...), '\n')
	}
	replies := make([]string, 0, len(lines)+1)
	err := converse(ctx, socket, func(conn *net.UnixConn) error {
		// HAProxy stops reading while its replies go unread, so a long request is
		// written on the side. If the write fails, so will a read.
		if len(request) <= 4096 {
			_, _ = conn.Write(request)
		} else {
			written := make(chan struct{})
			go func() { _, _ = conn.Write(request); close(written) }()
			defer func() { _ = conn.Close(); <-written }()
		}
		// Waking for each of an audit's small replies would cost more than reading them.
		lazy := len(lines) >= 20 && strings.HasPrefix(lines[0], "show ")
		scanner := bufio.NewScanner(patient{conn, lazy})
		scanner.Buffer(make([]byte, min(2048*len(lines), 1<<14)), 1<<30)
		scanner.Split(splitAt(prompt))
		for len(replies) <= len(lines) {
			if !scanner.Scan() {
				return fmt.Errorf("%d of %d replies: %w", max(len(replies)-1, 0), len(lines), orEOF(scanner.Err()))
			}
			replies = append(replies, string(bytes.TrimSpace(bytes.TrimLeft(scanner.Bytes(), "+ \n")))) // 2.6 prompts for a payload with "+"
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return replies[1:], nil
}

// splitAt ends a reply at each prompt that begins a line.
func splitAt(prompt string) bufio.SplitFunc {
	marker, searched := []byte("\n"+prompt), 0
	return func(data []byte, _ bool) (int, []byte, error) {
		if bytes.HasPrefix(data, []byte("Can't find the target PID")) { // and the master hangs up
			return 0, nil, ErrGone
		}
		if bytes.HasPrefix(data, marker[1:]) {
			searched = 0
			return len(prompt), data[:0], nil
		}
		i := bytes.Index(data[searched:], marker)
		if i < 0 {
			searched = max(len(data)-len(marker), 0)
			return 0, nil, nil
		}
		end := searched + i
		searched = 0
		return end + len(marker), data[:end], nil
	}
}

func converse(ctx context.Context, socket string, talk func(*net.UnixConn) error) error {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: socket})
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	if err := talk(conn); err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return fmt.Errorf("talk to %s: %w", socket, err)
	}
	return nil
}

// patient waits anew after each read, so a long exchange fails only if it stalls.
type patient struct {
	*net.UnixConn
	// lazy lets replies gather before each read.
	lazy bool
}

func (p patient) Read(b []byte) (int, error) {
	if p.lazy {
		time.Sleep(time.Millisecond)
	}
	_ = p.SetReadDeadline(time.Now().Add(patience))
	return p.UnixConn.Read(b)
}

func orEOF(err error) error {
	if err == nil {
		return io.ErrUnexpectedEOF
	}
	return err
}
