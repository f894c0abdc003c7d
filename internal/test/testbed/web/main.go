// Command web is the app in the tests' containers. It answers on $PORT, or 8080, with $NAME,
// and on each of $MORE_PORTS with its number.
//
// At SIGTERM it dies at once. With STOP=shutdown it closes its port and finishes its work, with STOP=graceful it first
// waits for the requests to stop, and with STOP=never it runs on. With the name "broken" it answers 500.
// /crash makes it exit, and /sick and /well decide
// what "web check" finds. Under /ready/, only its name is a success. /verify is a login server's, and passes the query "session".
package main

import (
	"cmp"
	"context"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

func main() {
	if len(os.Args) > 1 {
		if _, err := os.Stat("/sick"); err == nil {
			os.Exit(1)
		}
		return
	}
	var served atomic.Int64
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(2 * time.Millisecond)
		if os.Getenv("NAME") == "broken" {
			log.Print("the database is gone")
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, os.Getenv("NAME"))
	})
	http.HandleFunc("/ready/", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/ready/"+os.Getenv("NAME") {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	http.HandleFunc("/verify", func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.Header.Get("X-Forwarded-Uri"), "?session") {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	http.HandleFunc("/crash", func(http.ResponseWriter, *http.Request) { os.Exit(1) })
	http.HandleFunc("/sick", func(http.ResponseWriter, *http.Request) { _ = os.WriteFile("/sick", nil, 0o600) })
	http.HandleFunc("/well", func(http.ResponseWriter, *http.Request) { _ = os.Remove("/sick") })
	server := &http.Server{Addr: ":" + cmp.Or(os.Getenv("PORT"), "8080"), ReadHeaderTimeout: time.Minute}

	for port := range strings.FieldsSeq(os.Getenv("MORE_PORTS")) {
		answer := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, port) }
		other := &http.Server{Addr: ":" + port, Handler: http.HandlerFunc(answer), ReadHeaderTimeout: time.Minute}
		go func() { log.Fatal(other.ListenAndServe()) }()
	}

	signal.Ignore(syscall.SIGHUP)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	go func() {
		if err := server.ListenAndServe(); err != http.ErrServerClosed {
			log.Fatal(err)
		}
	}()
	for range signals {
		switch os.Getenv("STOP") {
		case "never":
		case "graceful":
			// Docker tells of the signal only after it has sent it, so serve on until the requests stop coming.
			for last := int64(-1); last != served.Load(); time.Sleep(700 * time.Millisecond) {
				last = served.Load()
			}
			fallthrough
		case "shutdown":
			_ = server.Shutdown(context.Background())
			return
		default:
			return
		}
	}
}
