package drain_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/drain"
)

func TestObserve(t *testing.T) {
	start := time.Unix(0, 0)
	for name, tc := range map[string]struct {
		after   time.Duration
		workers []drain.Worker
		closed  bool
		open    int
		outcome drain.Outcome
	}{
		"work in flight keeps sticky clients coming": {0, []drain.Worker{{Open: 2, CanSend: true}}, false, 2, drain.Pending},
		"zero is not final while a worker can send":  {0, []drain.Worker{{CanSend: true}}, true, 0, drain.Pending},
		"an old worker's request counts":             {0, []drain.Worker{{}, {Open: 1}}, false, 1, drain.Pending},
		"nothing open and nobody sending":            {0, []drain.Worker{{}, {}}, true, 0, drain.Finished},
		"sticky clients have the first half":         {29 * time.Second, []drain.Worker{{Open: 1, CanSend: true}}, false, 1, drain.Pending},
		"and their last requests the second":         {30 * time.Second, []drain.Worker{{Open: 1, CanSend: true}}, true, 1, drain.Pending},
		"the deadline first ends new traffic":        {time.Minute, []drain.Worker{{Open: 1, CanSend: true}}, true, 1, drain.Pending},
		"and then reports what is open":              {time.Minute, []drain.Worker{{Open: 1}, {Open: 2}}, true, 3, drain.TimedOut},
		"nothing open at the deadline is a finish":   {time.Minute, []drain.Worker{{}}, true, 0, drain.Finished},
	} {
		t.Run(name, func(t *testing.T) {
			d := drain.Begin(start, time.Minute).Observe(start.Add(tc.after), tc.workers)
			assert.Equal(t, tc.closed, d.Closed)
			assert.Equal(t, tc.open, d.Open)
			assert.Equal(t, tc.outcome, d.Outcome)
		})
	}
}

func TestAStragglerDoesNotReopenADrain(t *testing.T) {
	now := time.Unix(0, 0)
	d := drain.Begin(now, time.Minute).Observe(now, []drain.Worker{{CanSend: true}}).Observe(now, []drain.Worker{{Open: 1}})
	assert.True(t, d.Closed)
	assert.Equal(t, drain.Pending, d.Outcome)
}

func TestTheDeadlineOfASupersededDrainDoesNothing(t *testing.T) {
	now := time.Unix(0, 0)
	d := drain.Begin(now, time.Second).Supersede(now)
	assert.Equal(t, d, d.Observe(now.Add(time.Hour), []drain.Worker{{Open: 1}}))
}

func TestSumTakesTheWorstOutcome(t *testing.T) {
	finished := drain.Drain{Outcome: drain.Finished}
	timedOut := drain.Drain{Outcome: drain.TimedOut, Open: 2}
	assert.Equal(t, drain.Result{Outcome: drain.Finished}, drain.Sum())
	assert.Equal(t, drain.Result{Outcome: drain.TimedOut, Open: 4}, drain.Sum(timedOut, finished, timedOut))
	assert.Equal(t, drain.Superseded, drain.Sum(timedOut, drain.Drain{Outcome: drain.Superseded}).Outcome)
	assert.Equal(t, drain.Pending, drain.Sum(drain.Drain{}, timedOut).Outcome)
}

func Example() {
	now := time.Now()
	d := drain.Begin(now, 30*time.Second)

	d = d.Observe(now, []drain.Worker{{CanSend: true}, {Open: 1}}) // an old worker holds a request
	fmt.Println("open:", d.Open, "closed:", d.Closed)

	d = d.Observe(now, []drain.Worker{{CanSend: true}}) // it has ended: shut out sticky clients too
	fmt.Println("open:", d.Open, "closed:", d.Closed)

	d = d.Observe(now, []drain.Worker{{}})
	fmt.Println(d.Outcome)
	// Output:
	// open: 1 closed: false
	// open: 0 closed: true
	// finished
}
