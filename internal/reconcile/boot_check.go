package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
)

// The time between checks of the files on disk, while they load and while they do not.
const (
	verifyInterval   = 5 * time.Minute
	reverifyInterval = 2 * time.Second
)

// The bootCheck sees that HAProxy could start on the files as they are, as it must after a reboot.
// They also depend on what is not ours: the user's config, and any file that it or a snippet names.
type bootCheck struct {
	*env
	models   *models
	files    *files
	isolator *isolator

	baseVersion string
	next        time.Time
}

func (v *bootCheck) runIfDue(ctx context.Context) {
	version := v.haproxy.BaseVersion()
	if v.next.IsZero() { // HAProxy has just loaded ours, though the user's may have been edited since
		v.next = time.Now().Add(verifyInterval)
	}
	if version != v.baseVersion {
		v.baseVersion = version
		v.next = time.Now()
		v.isolator.retrySoon()
	}
	if !v.alarm.due(v.next) || v.models.foreignReason != "" {
		return
	}

	began := time.Now()
	v.files.join()
	_, config := v.files.lastGood()
	rendered, err := v.files.renderer.Render(config)
	if err == nil {
		err = v.files.check(ctx, checking, rendered)
	}
	pause := verifyInterval
	if errors.As(err, new(*haproxy.ConfigError)) {
		pause = reverifyInterval
		err = fmt.Errorf("HAProxy serves, but would not start again on the files as they are: %w", err)
	} else {
		err = nil
	}
	v.next = v.alarm.after(max(pause, 20*time.Since(began)))
	v.store.Observe(Problem{Condition: FilesUnloadable, Err: err})
}
