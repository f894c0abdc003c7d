package haproxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/render"
)

// scripted returns a client whose socket says just reply, and then hangs up or, if mute, stays open.
func scripted(t *testing.T, reply string, mute bool) Client {
	dir, err := os.MkdirTemp("", "lb") //nolint:usetesting // t.TempDir's paths are too long
	require.NoError(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(dir, render.AdminSocket))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close(); _ = os.RemoveAll(dir) })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Read(make([]byte, 4096))
			_, _ = io.WriteString(conn, reply)
			if mute {
				_, _ = io.Copy(io.Discard, conn)
			}
			_ = conn.Close()
		}
	}()
	return Client{Host: NewProcess(Files{Dir: dir}), Homes: Homes{}}
}

var drainA = []render.Command{{Line: "set server shop/a weight 0"}}

func TestSilenceIsNotSuccess(t *testing.T) {
	_, err := scripted(t, "\n> ", false).Send(t.Context(), drainA, Query{})
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = scripted(t, "\n> ", true).Send(ctx, drainA, Query{})
	require.ErrorIs(t, err, context.Canceled)

	_, err = scripted(t, "\n> \n> ", false).Send(t.Context(), nil, Query{Backends: []string{"shop"}})
	require.ErrorContains(t, err, "unexpected reply", "an empty reply is not a backend without servers")
}

func TestEachReplyIsCheckedAgainstItsCommand(t *testing.T) {
	commands := []render.Command{
		{Line: "add server shop/a 127.0.0.1:1"},
		{Line: "set server shop/a state ready"},
		{Line: "set server shop/a addr 127.0.0.2 port 1"},
		{Line: "del server shop/b", MayFail: true},
		{Line: "set server shop/c weight 1"},
	}
	live, err := scripted(t, "\n> \n> \n> Invalid addr.\n\n> Server still has connections\n\n> Proxy is disabled.\n\n> ", false).Send(t.Context(), commands, Query{})
	require.NoError(t, err)
	assert.Equal(t, []Refusal{{commands[0], ""}, {commands[2], "Invalid addr."}, {commands[4], "Proxy is disabled."}}, live.Refused)
}

func TestALineCannotCarryASecondCommand(t *testing.T) {
	for _, line := range []string{"show info\nshutdown frontend web", "add map x <<", strings.Repeat("x", maxCommand+1)} {
		_, err := Sockets{}.Exchange(t.Context(), Current, line)
		require.ErrorContains(t, err, "is not one line")
	}
}

func TestRepliesAreFramedHoweverTheyAreSplit(t *testing.T) {
	scanner := bufio.NewScanner(iotest.OneByteReader(strings.NewReader("master> \nmaster> a > b\n\nmaster> c\nmaster> ")))
	scanner.Split(splitAt("master> "))
	var replies []string
	for scanner.Scan() {
		replies = append(replies, strings.TrimSpace(scanner.Text()))
	}
	assert.Equal(t, []string{"", "", "a > b", "c"}, replies)
}

func TestTheServingWorkerIsFoundAfterAFailedReloadOn3(t *testing.T) {
	p, err := parseProcesses(`#<PID>          <type>          <reloads>       <uptime>        <version>
100             master          3 [failed: 1]   0d00h00m06s     3.2.0
# workers
# old workers
101             worker          3               0d00h00m06s     3.2.0
107             worker          1               0d00h00m02s     3.2.0
`)
	require.NoError(t, err)
	assert.Equal(t, Processes{Master: 100, Version: "3.2.0", Reloads: 3, Failed: true, Workers: []int{107, 101}}, p)
}

func TestAnAttachedHAProxyThatJustAnsweredIsRunning(t *testing.T) {
	process, _ := scripted(t, "master> \nmaster> ", false).Host.(*Process)
	attached := Attach(Files{Dir: "/nonexistent"}, process.Admin)
	_, err := attached.Exchange(t.Context(), Master, "show proc")
	require.NoError(t, err)
	require.NoError(t, os.Remove(process.Admin)) // as while it loads a config
	assert.True(t, attached.Running())
	assert.False(t, Attach(Files{Dir: "/nonexistent"}, process.Admin).Running(), "one that never answered is not")
}

func TestADigestCoversAllButTheAge(t *testing.T) {
	columns := strings.Fields("3 shop 1 a 127.0.0.1 2 0 100 100 57 6 3 2 6 0 0 0 - 80 -")
	digest := func(column int, value string) Digest {
		row := slices.Clone(columns)
		row[column] = value
		return digestOfServers([]byte("1\n# be_id\n" + strings.Join(row, " ") + "\n"))
	}
	for i := range columns {
		assert.Equal(t, i == columnAge, digest(i, "7") == digest(i, "18"), "column %d", i)
	}
}

// exiting is an HAProxy that takes a graceful stop, and is gone by the time that it is told to hurry.
type exiting struct {
	Host
	gone bool
}

func (e *exiting) Running() bool { return !e.gone }

func (e *exiting) Stop(now bool) error {
	if !now {
		return nil
	}
	e.gone = true
	return os.ErrNotExist
}

func TestAnHAProxyThatExitsBeforeTheLastSignalHasStopped(t *testing.T) {
	graceOver, cancel := context.WithCancel(t.Context())
	cancel()
	host := &exiting{Host: NewProcess(Files{Dir: t.TempDir()})}
	require.NoError(t, Client{Host: host}.Shutdown(graceOver))
	assert.True(t, host.gone)
}
