package httpapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/lbctl/lbctl/internal/wake"
)

const (
	// While a call is under way, the daemon is asked this often whether it is alive, and has this long to say so.
	pingInterval = time.Second
	pingLimit    = 3 * time.Second
	// It takes this many failures in a row, so that a pause of the whole machine is not taken for the daemon's.
	pingFailures = 3
)

// watch returns a context that ends if the daemon stops answering, or says that its loop has
// stopped. A call may then wait as long as it needs to, as for a drain, and still never hangs.
func (c *Client) watch(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		failures := 0
		for wake.Pause(ctx, pingInterval) {
			err := c.ping(ctx)
			if err == nil {
				failures = 0
				continue
			}
			failures++
			if failures == pingFailures {
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// ping takes a refused connection for no failure: a daemon that is stopping ends its calls itself.
func (c *Client) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+"/healthz", nil)
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("lbctl at %s is running, but is frozen or stuck: restart it", c.place)
	}
	_, _ = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
	if response.StatusCode == http.StatusServiceUnavailable {
		return errors.New(`its loop has stopped turning: see "lbctl status"`)
	}
	return nil
}

// A watchedBody ends the watch when it is closed.
type watchedBody struct {
	io.ReadCloser
	stop func()
}

func (b watchedBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}
