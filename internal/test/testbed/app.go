package testbed

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// App is a backend. It answers with its name, and has these paths besides:
//
//	/healthz  passes unless Sick is set, after CheckTime
//	/work     answers after a twentieth of a second
//	/hold     answers when Release is called
//	/fail     answers 500
//	/dump     answers with the request as it arrived
//
// A request to upgrade gets a tunnel that echoes lines.
type App struct {
	Name, Address string
	Sick          atomic.Bool
	// Served counts requests, Checks counts health checks, and Holding counts those in /hold.
	Served, Checks, Holding atomic.Int64
	// CheckTime is a time.Duration, and Peak is the most requests that have been in /work at once.
	CheckTime, Peak atomic.Int64
	// Broken has it answer 500 to all but its health check, and Delay is a time.Duration that those answers wait.
	Broken atomic.Bool
	Delay  atomic.Int64

	working atomic.Int64
	// checks, if set, gets a channel from each health check, on which that waits for its result.
	checks chan chan bool

	t        testing.TB
	work     time.Duration
	release  chan struct{}
	once     sync.Once
	server   *http.Server
	listener net.Listener
}

// StartApp starts an App at a new address.
func StartApp(t testing.TB, name string) *App {
	return StartAppAt(t, name, Address())
}

// StartAppAt starts an App at the given address. A port of 0 picks a free one.
func StartAppAt(t testing.TB, name, address string) *App {
	t.Helper()
	return launch(&App{Name: name, Address: address, t: t})
}

// StartScripted starts an App whose health checks each wait for [App.NextCheck].
func StartScripted(t testing.TB, name string) *App {
	t.Helper()
	return launch(&App{Name: name, Address: Address(), t: t, checks: make(chan chan bool)})
}

func launch(a *App) *App {
	a.release = make(chan struct{})
	a.Start()
	a.t.Cleanup(func() {
		a.Release()
		a.Kill()
	})
	return a
}

// NextCheck waits for a health check to arrive, and returns the means to answer it.
func (a *App) NextCheck() (answer func(pass bool)) {
	a.t.Helper()
	select {
	case result := <-a.checks:
		return func(pass bool) { result <- pass }
	case <-time.After(Patience):
		require.FailNow(a.t, "no health check came")
		return nil
	}
}

func (a *App) passes(ctx context.Context) bool {
	a.Checks.Add(1)
	if a.checks == nil {
		wake.Pause(ctx, time.Duration(a.CheckTime.Load()))
		return !a.Sick.Load()
	}
	result := make(chan bool, 1)
	select {
	case a.checks <- result:
	case <-ctx.Done():
	}
	select {
	case pass := <-result:
		return pass
	case <-ctx.Done():
		return false
	}
}

// Endpoint returns the App as an endpoint.
func (a *App) Endpoint() lb.Endpoint { return lb.Endpoint{ID: a.Name, Address: a.Address} }

// Start makes it listen again, after Kill.
func (a *App) Start() {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", a.Address)
	require.NoError(a.t, err)
	server := &http.Server{Handler: a, ReadHeaderTimeout: Patience}
	a.Address = listener.Addr().String()
	a.listener = listener
	a.server = server
	go func() { _ = server.Serve(listener) }()
}

// Kill closes its port and its connections at once.
func (a *App) Kill() {
	traffic.FreePort(a.listener)
	_ = a.server.Close()
}

// Restart is Kill and Start.
func (a *App) Restart() {
	a.Kill()
	a.Start()
}

// Release lets the requests in /hold finish, and later ones too.
func (a *App) Release() { a.once.Do(func() { close(a.release) }) }

func (a *App) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/healthz" {
		if !a.passes(r.Context()) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return
	}
	a.Served.Add(1)
	if delay := a.Delay.Load(); delay > 0 {
		wake.Pause(r.Context(), time.Duration(delay))
	}
	switch {
	case a.Broken.Load() || r.URL.Path == "/fail":
		w.WriteHeader(http.StatusInternalServerError)
	case r.Header.Get("Upgrade") != "":
		a.tunnel(w)
		return
	case strings.HasSuffix(r.URL.Path, "/dump"):
		dump, _ := httputil.DumpRequest(r, false)
		_, _ = w.Write(dump)
		return
	case r.URL.Path == "/work":
		a.raisePeak(a.working.Add(1))
		time.Sleep(50 * time.Millisecond)
		a.working.Add(-1)
	case r.URL.Path == "/hold":
		a.Holding.Add(1)
		<-a.release
		a.Holding.Add(-1)
	}
	_, _ = io.Copy(io.Discard, r.Body)
	time.Sleep(a.work)
	_, _ = io.WriteString(w, a.Name)
}

func (a *App) raisePeak(n int64) {
	for {
		peak := a.Peak.Load()
		if n <= peak {
			return
		}
		if a.Peak.CompareAndSwap(peak, n) {
			return
		}
	}
}

// Dial opens a TCP connection.
func Dial(t testing.TB, address string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

const appVariable = "LBCTL_TEST_APP"

// SpawnApp runs an App as a process of its own, which SIGKILL can end. The test's TestMain must call [Main].
func SpawnApp(t testing.TB, name, address string) *Process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self) //nolint:noctx // Launch ends it
	cmd.Env = append(os.Environ(), appVariable+"="+name+" "+address)
	p := Launch(t, cmd)
	Eventually(t, name+" listens", func() bool {
		conn := traffic.Conn{Address: address}
		defer conn.Close()
		return conn.Connect() == nil
	})
	return p
}

// Main serves as an App, and never returns, in a process that [SpawnApp] started.
func Main() {
	if name, address, ok := strings.Cut(os.Getenv(appVariable), " "); ok {
		server := http.Server{
			Addr:              address,
			Handler:           &App{Name: name, work: 5 * time.Millisecond},
			ReadHeaderTimeout: Patience,
		}
		log.Fatal(server.ListenAndServe())
	}
}
