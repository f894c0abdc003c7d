package traffic_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/traffic"
)

func TestAReleaseThatServesNothingIsWorseUnlessTheOldOneFailsToo(t *testing.T) {
	sample := func(requests, failures uint64) traffic.Sample {
		return traffic.Sample{Counts: traffic.Counts{Requests: requests, Failures: failures}}
	}
	assert.NotEmpty(t, traffic.NoneServed(sample(2, 2), sample(1, 0), "the old"))
	assert.NotEmpty(t, traffic.NoneServed(sample(2, 2), sample(0, 0), "the old"), "the only two requests may both go to it")
	assert.Empty(t, traffic.NoneServed(sample(2, 2), sample(2, 2), "the old"))
	assert.Empty(t, traffic.NoneServed(sample(2, 1), sample(0, 0), "the old"))
	assert.Empty(t, traffic.NoneServed(sample(1, 1), sample(5, 0), "the old"))
}
