package store

import (
	"fmt"
	"hash/maphash"
	"strings"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

// rivalryMemory is how long an undone change is remembered.
const rivalryMemory = 10 * time.Minute

// rivalries spots two writers that share an owner's name, and keep undoing each other.
type rivalries struct {
	mu     sync.Mutex
	seed   maphash.Seed
	owners map[string]*rivalry
}

type rivalry struct {
	// last and before hash each row of the owner's last two different snapshots.
	last, before map[RowName]uint64
	writer       string
	// undos counts the snapshots that undid another writer's, and quiet those since the last that did.
	undos, quiet int
	at           time.Time
	message      string
}

func (rs *rivalries) observe(owner string, snapshot spec.Snapshot) {
	rows := map[RowName]uint64{}
	for _, s := range snapshot.Services {
		rows[RowName{Service: s.Name}] = maphash.Bytes(rs.seed, fingerprint(s))
		for _, e := range s.Endpoints {
			rows[RowName{Service: s.Name, ID: e.ID}] = maphash.Comparable(rs.seed, e)
		}
	}
	writer := strings.TrimSuffix(valid.AsLabel(snapshot.Caller)+": "+valid.AsLabel(snapshot.Cause), ": ")

	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.owners[owner]
	if r == nil || time.Since(r.at) > rivalryMemory {
		rs.owners[owner] = &rivalry{last: rows, writer: writer, at: time.Now()}
		return
	}
	changed, undone := false, false
	for _, side := range []map[RowName]uint64{rows, r.last} {
		for name := range side {
			if rows[name] != r.last[name] {
				changed = true
				undone = undone || r.before != nil && rows[name] == r.before[name]
			}
		}
	}
	r.quiet++
	switch {
	case undone && writer != r.writer:
		r.undos++
		r.quiet = 0
		r.message = fmt.Sprintf("two writers keep undoing each other: [%s] and [%s]; give each an owner name of its own",
			r.writer, writer)
	case changed:
		r.undos = 0
	}
	if changed {
		r.before = r.last
		r.last = rows
		r.writer = writer
		r.at = time.Now()
	}
}

func (rs *rivalries) problems() []spec.Problem {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	var list []spec.Problem
	for owner, r := range rs.owners {
		if time.Since(r.at) > rivalryMemory {
			delete(rs.owners, owner)
		} else if r.undos >= 2 && r.quiet < 3 {
			list = append(list, spec.Problem{Kind: spec.ProblemOwnerConflict, Subject: owner, Message: r.message})
		}
	}
	return list
}
