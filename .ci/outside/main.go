// Command outside is built by .ci/install, in a module of its own. It balances real requests, and fails if they go astray.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/lbctl/lbctl/lb"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	dir, err := os.MkdirTemp("", "outside")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	shop := lb.Service{Name: "shop", Routes: []lb.Route{{}}, Health: lb.Health{Type: lb.HealthNone}}
	for _, name := range []string{"a", "b"} {
		app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, name)
		}))
		defer app.Close()
		shop.Endpoints = append(shop.Endpoints, lb.Endpoint{ID: name, Address: app.Listener.Addr().String()})
	}
	const bind = "127.84.0.4:18404"
	controller, err := lb.New(lb.Config{
		StateDir:  dir,
		Listeners: []lb.Listener{{Name: "web", Bind: bind}},
		Services:  []lb.Service{shop},
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- controller.Run(ctx) }()
	if err = controller.Wait(ctx, 0); err == nil {
		err = ask(ctx, "http://"+bind)
	}
	stop()
	return errors.Join(err, <-stopped)
}

func ask(ctx context.Context, url string) error {
	counts := map[string]int{}
	for range 10 {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		counts[string(body)]++
	}
	fmt.Println("answers:", counts)
	if counts["a"] != 5 || counts["b"] != 5 {
		return errors.New("the requests were not balanced")
	}
	return nil
}
