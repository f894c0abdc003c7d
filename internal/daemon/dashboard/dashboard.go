// Package dashboard is the web page at the API's root. It is plain files, with no build step and nothing from outside.
package dashboard

import (
	"cmp"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"time"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/lb"
)

//go:embed static
var static embed.FS

// policy lets the page run only its own files, so that a name which did get into the markup could do nothing.
const policy = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; " +
	"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

type dashboard struct {
	controller *lb.Controller
	status     func() (lb.Status, *fleet.Status)
	// started is when this daemon did. Of the time before, the records may have gaps.
	started    time.Time
	deploys    deployBoard
	beginnings beginnings
}

// Register adds the page and its own routes, which are no part of the API's promise.
func Register(mux *http.ServeMux, controller *lb.Controller, status func() (lb.Status, *fleet.Status)) {
	d := &dashboard{controller: controller, status: status, started: time.Now()}
	files, _ := fs.Sub(static, "static")
	serve := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cache-Control", "no-cache")
		http.ServeFileFS(w, r, files, cmp.Or(r.PathValue("file"), "index.html"))
	}
	mux.HandleFunc("GET /{$}", serve)
	mux.HandleFunc("GET /dashboard/{file}", serve)
	mux.HandleFunc("GET /dashboard/overview", d.getOverview)
	mux.HandleFunc("GET /dashboard/reach", d.getReach)
	mux.Handle("POST "+DeploysPath, &d.deploys)
}

func reply[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

// The most that the page is sent, and so must draw, however much is balanced.
const (
	maxGroups = 200
	maxRows   = 100
	maxNotes  = 50
)

type page[T any] struct {
	Items []T `json:"items"`
	More  int `json:"more"`
}

func firstOf[T any](all []T, most int) page[T] {
	shown := min(len(all), most)
	return page[T]{Items: append([]T{}, all[:shown]...), More: len(all) - shown}
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
