package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lbctl/lbctl/internal/seam"
)

// align brings the log and this member's state together, and returns etcd's revision at which they agree.
func (s *session) align(ctx context.Context) (int64, error) {
	for filled := ""; ; {
		log, revision, err := s.read(ctx)
		if err != nil {
			return 0, err
		}
		at := s.replica.Position()
		switch stranger := at.Lineage != s.head.Lineage; {
		case s.head == seam.Position{} || !stranger && at.Sequence > s.head.Sequence || len(log) == 0:
			// etcd is new, has been wiped, or is from a backup. Then the members know best.
			mine := s.replica.Export()
			mine.Position = seam.Position{
				Lineage:  cmp.Or(mine.Lineage, rand.Text()),
				Sequence: mine.Sequence,
				Mark:     rand.Text(),
			}
			mine.Cause = "the fleet's log was begun anew by " + s.options.Member
			err = s.checkpoint(ctx, s.head, mine)
		case stranger && filled != s.head.Lineage:
			// What a newcomer has is added to what the fleet has, and neither loses anything.
			var written bool
			mine := s.replica.Export()
			mine.Mark = rand.Text()
			mine.Mode = seam.Fill
			mine.Join = s.options.Member
			mine.Cause = "it has joined the fleet"
			written, err = s.put(ctx, s.head, mine)
			if written {
				filled = s.head.Lineage
			}
		default:
			if stranger {
				log[0].Mode = seam.Override
			}
			missed := log[slices.IndexFunc(log, func(e entry) bool { return e.Position == at && s.replica.Whole() })+1:]
			err = s.apply(missed, true)
			if err == nil && slices.Contains(s.replica.Members(), s.options.Member) {
				return revision, nil
			} else if err == nil {
				_, err = s.put(ctx, s.head, entry{
					Position: seam.Position{Mark: rand.Text()},
					Time:     time.Now(),
					Join:     s.options.Member,
				})
			}
		}
		if err != nil {
			return 0, err
		}
	}
}

// read takes in all the fleet's keys, and returns the checkpoint and the entries after it. That is empty if they do not lead to the head.
func (s *session) read(ctx context.Context) (log []entry, revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := s.client.Get(ctx, s.prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, 0, err
	}
	s.head = seam.Position{}
	s.entries = 0
	s.bytes = 0
	s.update(func() { s.peers = map[string]*peer{} })
	for _, kv := range response.Kvs { // in order of key, so the checkpoint is first
		e, err := s.take(kv, false)
		if err != nil {
			return nil, 0, err
		}
		if e != nil && (len(log) == 0 && string(kv.Key) == s.prefix+checkpointKey || len(log) > 0 && e.Sequence == log[len(log)-1].Sequence+1) {
			log = append(log, *e)
		}
	}
	if len(log) > 0 && log[len(log)-1].Position != s.head {
		log = nil
	}
	return log, response.Header.Revision, nil
}

// rolledBack reports whether the log has gone back. A backup can have our lease, and the watch then resumes in silence.
func (s *session) rolledBack(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	mine := s.replica.Position()
	response, err := s.client.Get(ctx, s.prefix+headKey)
	if err != nil || len(response.Kvs) == 0 {
		return err == nil
	}
	head, err := decode[seam.Position](response.Kvs[0].Key, response.Kvs[0].Value)
	return err == nil && head != mine && head.Sequence <= mine.Sequence
}
