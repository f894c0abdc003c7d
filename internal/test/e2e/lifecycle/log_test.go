package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// runDebugged runs a Controller with an HTTPS listener. The function ends it, and returns its debug log.
func runDebugged(t *testing.T, services ...lb.Service) (c *lb.Controller, finish func() string) {
	logger, hook := test.NewNullLogger()
	logger.SetLevel(logrus.DebugLevel)
	c, err := lb.New(testbed.Complete(t, lb.Config{
		Listeners:     testbed.Listening(lb.HTTPS),
		Services:      services,
		AuditInterval: time.Hour,
		Logger:        logger,
	}))
	require.NoError(t, err)
	ctx, stop := context.WithCancel(testbed.Context(t))
	running := make(chan error, 1)
	go func() { running <- c.Run(ctx) }()
	end := sync.OnceValue(func() error { stop(); return <-running })
	t.Cleanup(func() { _ = end() })
	require.NoError(t, c.Wait(ctx, 0))

	return c, func() string {
		require.NoError(t, end())
		var log strings.Builder
		for _, line := range hook.AllEntries() {
			fmt.Fprintln(&log, line.Message, line.Data)
		}
		return log.String()
	}
}

func TestTheDebugLogHasEachCommandAndItsReplyButNoKey(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	c, finish := runDebugged(t, testbed.Shop(a))
	cert := testbed.NewCert(t, "shop", "shop.test")
	_, err := c.ApplyContext(t.Context(), testbed.Add(other))
	require.NoError(t, err)
	revision, err := c.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Certificates: []lb.Certificate{{Name: "shop", PEM: cert.PEM()}}})
	require.NoError(t, errors.Join(err, c.Wait(testbed.Context(t), revision)))

	log := finish()
	assert.Regexp(t, `haproxy: add server shop/b .*reply:(?s:.*?)New server registered`, log)
	assert.Regexp(t, `haproxy: set ssl cert \S+ << \(\d+ bytes left out\)`, log)
	assert.Contains(t, log, "haproxy: show proc")
	assert.NotContains(t, log, "PRIVATE KEY")
	assert.NotContains(t, log, strings.Split(cert.Key, "\n")[1])
}

func TestANewHostHasItsCertificateBeforeItsRoute(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	c, finish := runDebugged(t, testbed.Shop(a))
	blog := testbed.Hosted("blog", other.Endpoint())
	blog.Health.Type = lb.HealthNone
	cert := lb.Certificate{Name: "blog", PEM: testbed.NewCert(t, "blog", "blog.test").PEM()}
	revision, err := c.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{blog}, Certificates: []lb.Certificate{cert}})
	require.NoError(t, errors.Join(err, c.Wait(testbed.Context(t), revision)))

	assert.Regexp(t, `haproxy: add ssl crt-list (?s:.*)haproxy: add map \S+ blog\.test`, finish())
}
