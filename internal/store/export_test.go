package store

import "context"

const (
	LookupInterval = lookupInterval
	HistorySize    = historySize
)

func (s *Store) FollowNames(ctx context.Context) { s.followNames(ctx) }

func (s *Store) Expire() error {
	_, err := s.update(origin{}, (*txn).expire)
	return err
}

// ForgetChanges does what the reconcile loop would.
func (s *Store) ForgetChanges() {
	s.take()
	s.unseen = nil
}

func (v View) IndexesPlaces() bool { return v.indexesPlaces() }
