package lb_test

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

func TestTheDebugLogHasEachCommandAndItsReplyButNoKey(t *testing.T) {
	a, other := twoApps(t)
	logger, hook := test.NewNullLogger()
	logger.SetLevel(logrus.DebugLevel)
	c, err := lb.New(testbed.Complete(t, lb.Config{
		Listeners:     []lb.Listener{{Name: "web", Bind: testbed.Address(), Protocol: lb.HTTPS}},
		Services:      []lb.Service{testbed.Shop(a)},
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

	cert := testbed.NewCert(t, "shop", "shop.test")
	_, err = c.Apply(add(other))
	require.NoError(t, err)
	revision, err := c.Owner("team").Replace(lb.Snapshot{Certificates: []lb.Certificate{{Name: "shop", PEM: cert.PEM()}}})
	require.NoError(t, errors.Join(err, c.Wait(ctx, revision)))
	require.NoError(t, end())

	var log strings.Builder
	for _, line := range hook.AllEntries() {
		fmt.Fprintln(&log, line.Message, line.Data)
	}
	assert.Regexp(t, `haproxy: add server shop/b .*reply:(?s:.*?)New server registered`, log.String())
	assert.Regexp(t, `haproxy: set ssl cert \S+ << \(\d+ bytes left out\)`, log.String())
	assert.Contains(t, log.String(), "haproxy: show proc")
	assert.NotContains(t, log.String(), "PRIVATE KEY")
	assert.NotContains(t, log.String(), strings.Split(cert.Key, "\n")[1])
}
