package logqueue_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/logqueue"
)

// A pipe takes nothing until it is closed.
type pipe chan struct{}

func (p pipe) Write(b []byte) (int, error) {
	<-p
	return len(b), nil
}

func TestAStuckLoggerBlocksNobodyAndItsLossesAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(pipe)
		logger, hook := test.NewNullLogger()
		logger.SetOutput(stuck)
		logger.SetLevel(logrus.DebugLevel)
		q := logqueue.New(logger)
		q.Log(logrus.InfoLevel, nil, "first")
		synctest.Wait()
		for range 3000 {
			q.Log(logrus.DebugLevel, nil, "chatter")
		}
		for i := range 3000 {
			q.Log(logrus.InfoLevel, nil, fmt.Sprint(i))
		}
		q.Flush(time.Second) // gives up
		close(stuck)
		q.Flush(time.Second)

		assert.Equal(t, uint64(1904), q.Dropped())
		lines := hook.AllEntries()
		require.Len(t, lines, 1+4096+1)
		assert.Equal(t, "2047", lines[4096].Message, "debug lines leave half of the room")
		assert.Equal(t, "1904 lines were dropped, since the log could not keep up", lines[4097].Message)
	})
}
