// Command custom-source balances the instances that an inventory lists over HTTP:
//
//	go run ./examples/custom-source 127.0.0.1:8080 http://127.0.0.1:7000/instances
//
// The inventory answers [{"name": "a", "address": "127.0.0.1:9001", "started": "12:00:01", "stopping": false}].
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lbctl/lbctl/lb"
)

// An inventory is an [lb.Source].
type inventory struct {
	url   string
	every time.Duration
}

func (inventory) Name() string { return "inventory" }

// Run returns at any failure. The Controller keeps the last state, and runs it again with backoff.
func (i inventory) Run(ctx context.Context, sink lb.Sink) error {
	for {
		endpoints, err := i.fetch(ctx)
		if err != nil {
			return err
		}
		// The whole state, each time: the same again changes nothing. A bad instance is rejected alone, and shown as a problem.
		app := lb.Service{Name: "app", Routes: []lb.Route{{}}, Endpoints: endpoints}
		_, err = sink.ReplaceContext(ctx, lb.Snapshot{Services: []lb.Service{app}})
		if err != nil && !errors.Is(err, lb.ErrRejected) {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(i.every):
		}
	}
}

func (i inventory) fetch(ctx context.Context) (endpoints []lb.Endpoint, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, i.url, nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Timeout: 10 * time.Second}).Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the inventory answered %s", response.Status)
	}
	var instances []struct {
		Name, Address, Started string
		Stopping               bool
	}
	if err := json.NewDecoder(response.Body).Decode(&instances); err != nil {
		return nil, err
	}
	for _, instance := range instances {
		e := lb.Endpoint{ID: instance.Name, Address: instance.Address, Run: instance.Started} // a new run is a restart
		if instance.Stopping {
			e.Phase = lb.PhaseDraining
		}
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}

func main() {
	log := logrus.New()
	if len(os.Args) != 3 {
		log.Fatal("usage: custom-source LISTEN INVENTORY-URL")
	}
	controller, err := lb.New(lb.Config{
		Listeners: []lb.Listener{{Name: "web", Bind: os.Args[1]}},
		Sources:   []lb.Source{inventory{url: os.Args[2], every: time.Second}},
		Logger:    log,
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = controller.Run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
