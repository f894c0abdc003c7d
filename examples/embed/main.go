// Command embed balances a port over the addresses that it is given:
//
//	go run ./examples/embed 127.0.0.1:8080 127.0.0.1:9001 127.0.0.1:9002
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/lbctl/lbctl/lb"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: embed LISTEN BACKEND...")
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(listen string, backends []string) error {
	controller, err := lb.New(lb.Config{
		Listeners: []lb.Listener{{Name: "web", Bind: listen}},
		Services:  []lb.Service{{Name: "app", Routes: []lb.Route{{Listener: "web"}}}},
		Logger:    logrus.New(),
	})
	if err != nil {
		return err
	}
	defer func() { _ = controller.Close() }()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	// A real controller sends these as containers start, drain and stop.
	for i, address := range backends {
		event := lb.Event{Type: lb.Add, Service: "app", ID: fmt.Sprint("app-", i+1), Address: address}
		if _, err := controller.ApplyContext(ctx, event); err != nil {
			return err
		}
	}

	return controller.Run(ctx)
}
