package traffic_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/traffic"
)

func TestASeriesGivesExactlyWhatCameSinceTheStartOfAStretch(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(7, 8))
	var series traffic.Series
	var times []time.Time
	now := epoch
	for range 2000 {
		gaps := []time.Duration{0, 90 * time.Millisecond, 600 * time.Millisecond, 4 * time.Second, 70 * time.Second}
		now = now.Add(gaps[min(random.IntN(len(gaps)), random.IntN(len(gaps)))])
		if random.IntN(3) > 0 {
			series.Add(now, traffic.Counts{Begun: 1, Requests: 1})
			times = append(times, now)
		}
		series.Trim(now)
		for _, length := range []time.Duration{2 * time.Second, 5 * time.Second, 20 * time.Second, traffic.Window} {
			start := traffic.Start(now, length)
			require.LessOrEqual(t, now.Sub(start), length)
			var want uint64
			for i := len(times) - 1; i >= 0 && !times[i].Before(start); i-- {
				want++
			}
			require.Equal(t, want, series.Last(now, length).Requests)
		}
	}
}

func TestARequestWithNoAnswerBecomesOverdue(t *testing.T) {
	t.Parallel()
	var series traffic.Series
	series.Add(epoch, traffic.Counts{Begun: 5, Requests: 2})
	assert.Zero(t, series.Last(epoch.Add(time.Second-1), traffic.Window).Overdue)
	assert.EqualValues(t, 3, series.Last(epoch.Add(traffic.Settling), traffic.Window).Overdue)
}

func TestAQuantileIsWithinItsBucket(t *testing.T) {
	t.Parallel()
	half := traffic.Counts{Durations: traffic.Took(1, 50)}.Plus(traffic.Counts{Durations: traffic.Took(2000, 50)}).Durations
	assert.Equal(t, time.Millisecond, half.Quantile(0.5))
	assert.Equal(t, 1950*time.Millisecond, half.Quantile(0.95))
	assert.EqualValues(t, 50, half.Beyond(time.Second))
	assert.Equal(t, 5*time.Minute, traffic.Took(1e9, 1).Quantile(0.5))
	assert.Zero(t, traffic.Durations{}.Quantile(0.5))
}
