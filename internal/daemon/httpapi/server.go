package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/daemon/dashboard"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/lb"
)

// API serves a Controller over HTTP.
type API struct {
	Controller *lb.Controller
	// Fleet is nil for a balancer that is alone, and Daemon for one that has no config file.
	Fleet  *fleet.Member
	Daemon Daemon

	// These gate the first readiness, without and with the sources.
	started, synced startGate
}

// Daemon is the keeper of the config file.
type Daemon interface {
	// Problems returns its own, to list with the Controller's.
	Problems(lb.HAProxyStatus) []lb.Problem
	// ConfigFile returns its path.
	ConfigFile() string
	// DroppedLines counts the lines of the log that could not be written.
	DroppedLines() uint64
	// Parse reads data as if it were the config file. The name is for errors.
	Parse(name string, data []byte) (lb.Config, error)
}

// A handler writes its answer, or returns the error to answer with.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	limit := int64(config.MaxSize)
	if r.URL.Path == "/v1/restore" {
		limit = replica.MaxBackup
	}
	err := error(&http.MaxBytesError{})
	if r.ContentLength <= limit {
		r.Body = http.MaxBytesReader(w, r.Body, limit)
		err = h(w, r)
	}
	if isTooLarge(err) {
		message := fmt.Sprintf("the request is larger than the limit of %d MiB", limit>>20)
		err = &Error{Status: http.StatusRequestEntityTooLarge, Message: message}
	}
	if err != nil {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(statusOf(err))
		_ = json.NewEncoder(w).Encode(failure{Error: messageOf(err)})
	}
}

func isTooLarge(err error) bool {
	var tooLarge *http.MaxBytesError
	return errors.As(err, &tooLarge)
}

func reply[T any](w http.ResponseWriter, body T) error {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
	return nil
}

// stream sends lines of JSON at once.
func stream[T any](w http.ResponseWriter, lines ...T) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	for _, line := range lines {
		_ = json.NewEncoder(w).Encode(line)
	}
	_ = http.NewResponseController(w).Flush()
}

// routes are the API's promise. A test holds api/openapi.json to them.
func (a *API) routes() map[string]http.Handler {
	return map[string]http.Handler{
		"POST /v1/events":           handler(a.postEvents),
		"POST /v1/drain":            handler(a.postDrain),
		"PUT /v1/owners/{name}":     handler(a.putOwner),
		"POST /v1/diff":             handler(a.postDiff),
		"DELETE /v1/members/{name}": handler(a.deleteMember),
		"POST /v1/reload":           handler(a.postReload),
		"POST /v1/doctor":           handler(a.postDoctor),
		"POST /v1/backup":           handler(a.postBackup),
		"POST /v1/restore":          handler(a.postRestore),
		"GET /v1/owners/{name}":     handler(a.getOwner),
		"GET /v1/routes":            handler(a.getRoutes),
		"GET /v1/status":            handler(a.getStatus),
		"GET /v1/endpoints":         handler(a.getEndpoints),
		"GET /v1/events":            handler(a.getEvents),
		"GET /v1/why":               handler(a.getWhy),
		"GET /v1/traffic":           handler(a.getTraffic),
		"GET /healthz":              handler(a.getHealth),
		"GET /readyz":               handler(a.getReady),
		"GET /metrics":              a.metricsHandler(),
	}
}

// Handler returns the API's routes, and the dashboard. It does not check who calls: see [Guard].
func (a *API) Handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, h := range a.routes() {
		mux.Handle(pattern, h)
	}
	a.registerDeploys(mux)
	dashboard.Register(mux, a.Controller, a.statusAndFleet)
	return handler(func(w http.ResponseWriter, r *http.Request) error {
		if _, pattern := mux.Handler(r); pattern == "" {
			message := fmt.Sprintf("there is no route %s %.200s", r.Method, r.URL.EscapedPath())
			return &Error{Status: http.StatusNotFound, Message: message}
		}
		mux.ServeHTTP(w, r)
		return nil
	})
}
