package traffic_test

import (
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/traffic"
)

// These simulations give the rates of false alarms that the docs state. With LBCTL_SOAK they are fifty times as long.

var (
	errorShares = []float64{0, 0.001, 0.01, 0.05, 0.1, 0.2}
	epoch       = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
)

func scaled(n int) int {
	if os.Getenv("LBCTL_SOAK") != "" {
		return 50 * n
	}
	return n
}

// request returns one that fails by some chance. Its duration has a median of 20 ms, and a 99th percentile of 200.
func request(random *rand.Rand, errors float64) traffic.Counts {
	c := traffic.Counts{Begun: 1, Requests: 1, Durations: traffic.Took(int(20*logNormal(random)), 1)}
	if random.Float64() < errors {
		c.Failures, c.Errors = 1, 1
	}
	return c
}

func logNormal(random *rand.Rand) float64 { return math.Exp(random.NormFloat64()) }

func TestEqualEndpointsAreAlmostNeverEjected(t *testing.T) {
	t.Parallel()
	const tick = 500 * time.Millisecond
	random := rand.New(rand.NewPCG(1, 2))
	var alarms int
	var hours float64
	for _, errors := range errorShares {
		for _, shape := range []struct{ peers, perTick int }{{2, 2}, {2, 50}, {5, 10}, {20, 40}} {
			peers := make([]traffic.Peer, shape.peers)
			span := time.Duration(scaled(10)) * time.Minute
			for now := epoch; now.Sub(epoch) < span; now = now.Add(tick) {
				for range shape.perTick {
					peers[random.IntN(len(peers))].Add(now, request(random, errors))
				}
				for _, found := range traffic.Outliers(now, peers) {
					t.Log(errors, shape, found.Evidence)
					peers[found.Peer].Since = now
					alarms++
				}
			}
			hours += span.Hours() * float64(shape.peers)
		}
	}
	t.Logf("%d ejections in %.0f hours of endpoints", alarms, hours)
	assert.Less(t, float64(alarms), 1+hours/100)
}

// trial reports after how many failures of the new release it is found worse, in steps as a deploy's, or else -1.
func trial(random *rand.Rand, oldErrors, newErrors float64) int {
	failed := 0
	for _, share := range []float64{0.1, 0.5} {
		var fresh, old traffic.Sample
		for sent := range 2000 { // ten seconds at 200 a second
			if random.Float64() < share {
				fresh.Counts = fresh.Counts.Plus(request(random, newErrors))
			} else {
				old.Counts = old.Counts.Plus(request(random, oldErrors))
			}
			if traffic.BadRelease.Evidence(fresh, old, "") != "" {
				return failed + int(fresh.Failures) //nolint:gosec // it is small
			}
			if sent >= 200 && fresh.Requests >= 50 && !traffic.BadRelease.Suspects(fresh, old) {
				break
			}
		}
		failed += int(fresh.Failures) //nolint:gosec // it is small
	}
	return -1
}

func TestAnEqualReleaseIsAlmostNeverTakenBack(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	for _, errors := range errorShares {
		alarms, trials := 0, scaled(200)
		for range trials {
			if trial(random, errors, errors) >= 0 {
				alarms++
			}
		}
		t.Logf("with %.1f%% of errors: %d of %d", 100*errors, alarms, trials)
		assert.LessOrEqual(t, alarms, 1+trials/200)
	}
}

func TestAWorseReleaseIsTakenBackSoon(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(5, 6))
	for _, errors := range [][2]float64{{0, 1}, {0, 0.2}, {0.01, 0.3}, {0.2, 1}, {0.2, 0.7}} {
		most, missed, trials := 0, 0, scaled(100)
		for range trials {
			failed := trial(random, errors[0], errors[1])
			most = max(most, failed)
			if failed < 0 {
				missed++
			}
		}
		t.Logf("from %v to %v: %d of %d missed, and at most %d failures", errors[0], errors[1], missed, trials, most)
		assert.LessOrEqual(t, missed, trials/100)
		assert.LessOrEqual(t, most, 50)
	}
}
