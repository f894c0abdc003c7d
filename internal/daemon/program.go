package daemon

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/lb"
)

// A program is HAProxy's on disk, which a package upgrade replaces under the one that runs.
type program struct {
	name string

	mu    sync.Mutex
	found haproxy.Binary
	stamp string
}

// problems returns a problem if the program has another version than the running HAProxy.
// It asks the program only when its file has changed.
func (p *program) problems(running string) []lb.Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stamp == "" || p.stamp != stampOf(p.found.Path) {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		p.found, _ = haproxy.Find(ctx, p.name)
		p.stamp = stampOf(p.found.Path)
	}
	if running == "" || p.found.Version == "" || p.found.Version == running {
		return nil
	}
	return []lb.Problem{{
		Kind:    lb.ProblemHAProxyOutdated,
		Subject: "haproxy",
		Message: fmt.Sprintf(`%s is version %s, and %s still runs: "lbctl reload" takes it up`,
			p.found.Path, p.found.Version, running),
	}}
}

func stampOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime())
}
