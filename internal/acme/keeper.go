package acme

import (
	"context"
	"errors"
	"fmt"
	"time"

	protocol "github.com/mholt/acmez/v3/acme"

	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/internal/wake"
)

// A keeper sees to one host.
type keeper struct {
	*manager
	client *client
	name   string
	// wanted ends when the host no longer is. An order that has begun is finished all the same.
	wanted context.Context //nolint:containedctx // it is the keeper's lifetime
	plan   plan
	// paced is whether it has had its turn among the account's orders, and has not used it.
	paced bool
}

func (k *keeper) run(ctx context.Context) {
	for k.wanted.Err() == nil {
		h := k.store.Host(k.name)
		current := h.from(k.client.Directory)
		if current.PEM != "" && h.with(current, time.Now()).PEM != h.PEM {
			k.exclusively(ctx, h, func(h Host) { _ = k.store.Save(ctx, Change{Hosts: []Host{h.with(current, time.Now())}}) })
			wake.Pause(k.wanted, lockPoll)
			continue
		}
		hurried, hurriedAgain := k.store.Hurried()
		if wait := time.Until(later(k.renewal(current), h.earliest(k.client.Directory, k.started, hurried))); wait > 0 {
			select {
			case <-k.wanted.Done():
			case <-hurriedAgain:
			case <-time.After(min(wait, longestSleep)):
			}
			continue
		}
		if !k.paced && k.orders.Wait(k.wanted) != nil {
			return
		}
		k.paced = true
		k.inTurn(k.wanted, func() { k.tryOrder(ctx, h) })
		wake.Pause(k.wanted, lockPoll)
	}
}

// renewal returns when a certificate needs its successor: as the authority advises, or else at two thirds of its life.
func (k *keeper) renewal(c Certificate) time.Time {
	if c.PEM == "" {
		return time.Time{}
	}
	if k.plan.pem == c.PEM && time.Now().Before(k.plan.askNext) {
		return k.plan.renew
	}
	leaf := c.leaf()
	if leaf == nil {
		return time.Time{}
	}
	if k.plan.pem != c.PEM {
		k.plan = plan{pem: c.PEM, renew: leaf.NotAfter.Add(-third(leaf))}
	}
	k.plan.askNext = time.Now().Add(time.Hour)
	k.inTurn(k.wanted, func() {
		if advice, err := k.client.advice(k.wanted, leaf); err == nil {
			k.plan.renew = earlier(advice.SelectedTime, leaf.NotAfter)
			k.plan.askNext = nextAdvice(advice)
		}
	})
	return k.plan.renew
}

func nextAdvice(advice protocol.RenewalInfo) time.Time {
	wait := latestAdvice
	if advice.RetryAfter != nil {
		wait = min(max(time.Until(*advice.RetryAfter), soonestAdvice), latestAdvice)
	}
	return time.Now().Add(wait)
}

// tryOrder does nothing if there is no account.
func (k *keeper) tryOrder(ctx context.Context, h Host) {
	if account, err := k.client.account(k.wanted); err == nil {
		k.exclusively(ctx, h, func(h Host) { k.order(ctx, account, h) })
	}
}

func (k *keeper) order(ctx context.Context, account protocol.Account, h Host) {
	h.Tries = h.begin(k.client.Directory, time.Now())
	h.Thumbprint, _ = account.Thumbprint() // it fails only for a kind of key that we do not make
	if k.store.Save(ctx, Change{Hosts: []Host{h}}) != nil {
		return
	}
	k.paced = false

	text, err := k.obtain(ctx, account, &h)
	if err != nil && ctx.Err() != nil {
		return
	}
	h.Thumbprint = ""
	if err != nil {
		h.fail(err)
	} else {
		h.succeed(text)
	}
	// A certificate is costly, so it is not given up while a fleet is out of reach, or at a shutdown.
	for k.store.Save(ctx, Change{Hosts: []Host{h}}) != nil && wake.Pause(ctx, lockPoll) {
		continue
	}
}

// obtain proves a host by DNS, if there is a provider. An exact host that is in none of its zones is still proved by HTTP.
func (k *keeper) obtain(ctx context.Context, account protocol.Account, h *Host) (text string, err error) {
	provider := k.store.DNS()
	byHTTP := solvers{protocol.ChallengeTypeHTTP01: byHAProxy{}}
	if provider.Client == nil {
		return k.client.obtain(ctx, account, *h, byHTTP)
	}

	err = k.inProvidersTurn(ctx, func() (err error) {
		solver := &byDNS{manager: k.manager, provider: provider, host: h}
		text, err = k.client.obtain(ctx, account, *h, solvers{protocol.ChallengeTypeDNS01: solver})
		h.Records = k.removeRecords(ctx, h.Records)
		return err
	})
	notWritten, isNotWritten := errors.AsType[notWrittenError](err)
	switch {
	case !isNotWritten:
		return text, err
	case IsWildcard(h.Name) || !k.client.AnswersHTTP:
		return "", notWritten
	}
	if text, err = k.client.obtain(ctx, account, *h, byHTTP); err != nil {
		return "", fmt.Errorf("%w; and by HTTP, %w", notWritten, err)
	}
	return text, nil
}

func (h *Host) fail(err error) {
	h.Error = err.Error()
	if problem := (protocol.Problem{}); errors.As(err, &problem) {
		h.Error = describe(problem)
		if notWritten, ok := errors.AsType[notWrittenError](err); ok {
			h.Error = notWritten.Error() + "; and by HTTP, " + h.Error
		}
		if problem.Type == protocol.ProblemTypeRateLimited {
			h.Limited = true
			h.Next = later(h.Next, time.Now().Add(afterRateLimit))
		}
	}
	h.Error = secret.Redact(h.Error) // a provider's error may have its token
}

func (h *Host) succeed(text string) {
	obtained := Certificate{PEM: text, Issuer: h.Directory}
	*h = h.with(obtained, time.Now())
	h.Count = 0
	h.Recent = nil
	h.Error = ""
	h.Next = h.Last.Add(min(backOff[0], third(obtained.leaf()))) // in case the authority advises renewing at once, each time
}
