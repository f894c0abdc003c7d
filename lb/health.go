package lb

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/render"
)

const (
	// An endpoint that is starting is looked at this often, for this long, and by the audit after that.
	startingPoll   = 25 * time.Millisecond
	startingWindow = 30 * time.Second
)

// healthNews is a server whose check says otherwise than the store does.
type healthNews struct {
	service string
	server  render.Server
}

// healthOf believes a server only while it is the very one that is wanted, and is being checked.
func healthOf(service string, live, wanted []render.Server) []healthNews {
	var news []healthNews
	for _, s := range live {
		w, ok := carry.Find(wanted, s.Name)
		if ok && s.Down != w.Down && s.Admin != render.Maint && !s.Unchecked && s.Generation == w.Generation && s.Address == w.Address {
			news = append(news, healthNews{service: service, server: s})
		}
	}
	return news
}

func (r *reconciler) noteHealth(news []healthNews) {
	if len(news) == 0 {
		return
	}
	_, _ = r.store.update(origin{cause: "health check"}, func(tx *txn) error {
		for _, n := range news {
			id, _, _ := strings.Cut(n.server.Name, ownerSeparator)
			for _, old := range endpoints.List(tx, primary, n.service, id) {
				if old.Server == n.server.Name && old.Generation == n.server.Generation && old.Target == n.server.Address && old.enabled() {
					tx.noteHealth(*old, !n.server.Down)
				}
			}
		}
		return nil
	})
}

// noteHealth raises no revision: it is what HAProxy says, not what anyone wants.
func (tx *txn) noteHealth(e endpoint, up bool) {
	switch {
	case up && e.Health != passing:
		e.Health = passing
		tx.recordOn(&e, KindUp, "")
	case !up && e.Health == passing:
		e.Health = failing
		e.flaps.add(tx.now)
		tx.recordOn(&e, KindDown, "")
	default:
		return
	}
	e.Since = tx.now
	e.By = ""
	endpoints.Cache(tx, &e)
	tx.touched.servers.Add(e.Service)
}

// noteStarting has a backend watched closely while one of its servers waits for its check.
func (r *reconciler) noteStarting(b *render.Backend) {
	if slices.ContainsFunc(b.Servers, func(s render.Server) bool { return s.Down && s.Admin == render.Ready }) {
		r.audit.starting[b.Name] = time.Now()
		if r.audit.nextPoll.After(time.Now().Add(startingPoll)) {
			r.audit.nextPoll = time.Now().Add(startingPoll)
		}
	} else {
		delete(r.audit.starting, b.Name)
	}
}

func (r *reconciler) watchStarting(ctx context.Context) {
	if len(r.audit.starting) == 0 || !r.due(r.audit.nextPoll) {
		return
	}
	var backends []string
	youngest := startingWindow
	for name, since := range r.audit.starting {
		if age := time.Since(since); age > startingWindow || r.want.backends[name] == nil {
			delete(r.audit.starting, name)
		} else if len(backends) < auditBatch {
			backends = append(backends, name)
			youngest = min(youngest, age)
		}
	}
	r.inspect(ctx, backends)
	r.audit.nextPoll = r.after(min(max(youngest/10, startingPoll), 10*startingPoll))
}
