package fleet

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lbctl/lbctl/internal/acme"
)

// A delegate is a Member as its Controller sees it. It implements [replica.Fleet].
type delegate struct{ *Member }

func (d delegate) Share(ctx context.Context, e entry) error {
	sequence, err := d.append(ctx, e)
	if err == nil {
		_, _ = d.gather(ctx, sequence, nil)
	}
	return err
}

func (d delegate) ShareWithAll(ctx context.Context, e entry) error {
	_, err := d.share(ctx, e, nil)
	return err
}

// Lock puts a key on the member's lease, so one that dies lets go.
func (d delegate) Lock(ctx context.Context, name string) (unlock func(), err error) {
	d.mu.Lock()
	s := d.session
	d.mu.Unlock()
	if s == nil {
		if err := d.checkAvailable(); err != nil {
			return nil, err
		}
		return nil, acme.ErrTaken
	}

	key := s.prefix + lockPrefix + name
	ours := clientv3.Compare(clientv3.LeaseValue(key), "=", s.lease)
	free := clientv3.Compare(clientv3.CreateRevision(key), "=", 0)
	put := []clientv3.Op{clientv3.OpPut(key, encode(d.options.Member), clientv3.WithLease(s.lease))}
	var response *clientv3.TxnResponse
	err = s.request(ctx, func(ctx context.Context) (err error) {
		response, err = s.client.Txn(ctx).
			If(s.headIs(d.store.Position())).
			Then(clientv3.OpTxn([]clientv3.Cmp{free}, put, nil), clientv3.OpGet(key)).
			Commit()
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if !response.Succeeded {
		return nil, acme.ErrTaken
	}
	if held := response.Responses[1].GetResponseRange().Kvs; len(held) == 0 || held[0].Lease != int64(s.lease) {
		return nil, acme.ErrTaken
	}
	return func() { _, _ = s.commit(context.WithoutCancel(ctx), ours, clientv3.OpDelete(key)) }, nil
}
