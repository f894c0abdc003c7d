// Package traffic counts what requests have met, keeps the last minute of that, and tells when
// some endpoints are clearly worse than others. It does no I/O, and reads no clock.
package traffic

// Counts are what the requests of a service, or of one endpoint, have met. For TCP they count connections.
type Counts struct {
	// Begun counts the requests that were taken on, Requests those that have ended, and Failures those that ended badly.
	// An endpoint's count each try, so a failure there may have been mended by a replay. A service's are as its clients saw them.
	Begun, Requests, Failures uint64

	// These are the causes of failures: an endpoint's own 5xx, a connection that could not be made, an answer that
	// came too late or never, a try that was made again, and, for a service, no endpoint with room.
	// HAProxy may count one failure under two of them.
	Errors, Refused, Unanswered, Retried, Unplaced uint64

	Durations Durations
}

// combine applies an operation to each pair of counts.
func (c Counts) combine(o Counts, op func(a, b uint64) uint64) Counts {
	return Counts{
		Begun:      op(c.Begun, o.Begun),
		Requests:   op(c.Requests, o.Requests),
		Failures:   op(c.Failures, o.Failures),
		Errors:     op(c.Errors, o.Errors),
		Refused:    op(c.Refused, o.Refused),
		Unanswered: op(c.Unanswered, o.Unanswered),
		Retried:    op(c.Retried, o.Retried),
		Unplaced:   op(c.Unplaced, o.Unplaced),
		Durations:  c.Durations.combine(o.Durations, op),
	}
}

// Plus returns the sum of two.
func (c Counts) Plus(o Counts) Counts { return c.combine(o, func(a, b uint64) uint64 { return a + b }) }

// Minus returns the difference, in which nothing is below zero.
func (c Counts) Minus(o Counts) Counts { return c.combine(o, Excess) }

// Excess returns by how much a is greater than b, or 0.
func Excess(a, b uint64) uint64 { return a - min(a, b) }

// IsZero reports whether nothing has been counted.
func (c Counts) IsZero() bool {
	causes := c.Errors + c.Refused + c.Unanswered + c.Retried + c.Unplaced
	return c.Begun+c.Requests+c.Failures+causes+c.Durations.Count() == 0
}
