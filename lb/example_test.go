package lb_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/lb"
)

// A rolling restart. This one needs HAProxy, and so is only compiled.
func Example() {
	controller, err := lb.New(lb.Config{
		Listeners: []lb.Listener{{Name: "web", Bind: "127.0.0.1:8080"}},
		Services: []lb.Service{{Name: "shop", Routes: []lb.Route{{}}, Endpoints: []lb.Endpoint{
			{ID: "a", Address: "127.0.0.1:9001"}, {ID: "b", Address: "127.0.0.1:9002"},
		}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	stopped := make(chan error)
	go func() { stopped <- controller.Run(ctx) }()

	for _, id := range []string{"a", "b"} {
		endpoint := lb.Selector{Service: "shop", ID: id}
		if result, err := controller.Drain(ctx, endpoint, lb.DrainOptions{}); err != nil || result.Outcome != drain.Finished {
			break
		}
		// Nothing is in flight on it: restart its process here.
		if _, err := controller.ApplyContext(ctx, lb.Event{Type: lb.Start, Service: "shop", ID: id}); err != nil || controller.WaitServing(ctx, endpoint) != nil {
			break
		}
	}
	stop()
	fmt.Println(<-stopped)
}

// neverRun returns a Controller that is never run. It takes changes all the same.
func neverRun() (controller *lb.Controller, done func()) {
	dir, _ := os.MkdirTemp("", "example")
	controller, err := lb.New(lb.Config{
		StateDir: dir, HAProxy: lb.HAProxy{MasterSocket: dir + "/master.sock"},
		Listeners: []lb.Listener{{Name: "web", Bind: "8080"}}, Services: []lb.Service{{Name: "shop"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	return controller, func() { _, _ = controller.Close(), os.RemoveAll(dir) }
}

// A new run is a re-add, and a word about the old run then comes too late to do harm.
func ExampleController_ApplyContext() {
	controller, done := neverRun()
	defer done()
	revision, err := controller.ApplyContext(context.Background(),
		lb.Event{Type: lb.Add, Service: "shop", ID: "a", Address: "127.0.0.1:9001", Run: "monday"},
		lb.Event{Type: lb.Start, Service: "shop", ID: "a", Run: "tuesday"},
		lb.Event{Type: lb.Stop, Service: "shop", ID: "a", Run: "monday"},
	)
	if err != nil {
		fmt.Println(err)
	}
	for _, record := range controller.History() {
		if record.Revision == revision {
			fmt.Println(record)
		}
	}
	// Output:
	// added shop/a: at 127.0.0.1:9001
	// re-added shop/a: generation 2 at 127.0.0.1:9001: it has a new run, tuesday
	// late shop/a: stop of run monday ignored: the present run is tuesday
}

// What is bad is rejected alone.
func ExampleSink_ReplaceContext() {
	controller, done := neverRun()
	defer done()
	_, err := controller.Owner("team").ReplaceContext(context.Background(), lb.Snapshot{Services: []lb.Service{{Name: "shop", Endpoints: []lb.Endpoint{
		{ID: "good", Address: "127.0.0.1:9001"}, {ID: "bad", Address: "127.0.0.1:9002", Weight: 999},
	}}}})
	var fault *lb.FieldError
	if errors.Is(err, lb.ErrRejected) && errors.As(err, &fault) {
		fmt.Println("rejected for its", fault.Field)
	}
	endpoints, _ := controller.Endpoints(lb.Selector{Service: "shop"})
	fmt.Println(len(endpoints), endpoints[0].ID)
	// Output:
	// rejected for its weight
	// 1 good
}

func ExampleRender() {
	files, err := lb.Render(lb.Config{
		Listeners: []lb.Listener{{Name: "web", Bind: "8080"}},
		Services:  []lb.Service{{Name: "shop", Health: lb.Health{Type: lb.HealthNone}, Endpoints: []lb.Endpoint{{ID: "a", Address: "127.0.0.1:9001"}}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	_, server, _ := strings.Cut(string(files.Config), "  server a ")
	fmt.Println(strings.Fields(server)[:3])
	// Output: [127.0.0.1:9001 weight 100]
}
