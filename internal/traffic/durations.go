package traffic

import (
	"slices"
	"time"
)

// Bounds are the upper ends of the buckets, in milliseconds. None is more than half again the one before, from 2 ms to 75 s.
var Bounds = []int{
	1, 2, 3, 4, 5, 7, 10, 15, 20, 25, 35, 50, 75, 100, 150, 200, 250, 350, 500, 750,
	1000, 1500, 2000, 2500, 3500, 5000, 7500, 10_000, 15_000, 20_000, 30_000, 45_000, 60_000, 75_000, 120_000, 300_000,
}

// Durations has a count for each of [Bounds], and one more for what is beyond them. It may stop short of that.
// It is never changed in place.
type Durations []uint64

// Took returns so many durations of some milliseconds.
func Took(milliseconds int, count uint64) Durations {
	i, _ := slices.BinarySearch(Bounds, milliseconds)
	d := make(Durations, i+1)
	d[i] = count
	return d
}

func (d Durations) at(i int) uint64 {
	if i < len(d) {
		return d[i]
	}
	return 0
}

func (d Durations) combine(o Durations, op func(a, b uint64) uint64) Durations {
	if len(o) == 0 {
		return d
	}
	out := make(Durations, max(len(d), len(o)))
	for i := range out {
		out[i] = op(d.at(i), o.at(i))
	}
	return out
}

// span returns the ends of a bucket. The last has no width.
func span(i int) (from, to time.Duration) {
	if i > 0 {
		from = time.Duration(Bounds[i-1]) * time.Millisecond
	}
	return from, time.Duration(Bounds[min(i, len(Bounds)-1)]) * time.Millisecond
}

// Count returns how many there are.
func (d Durations) Count() uint64 { return d.Beyond(-1) }

// Beyond counts those that are certain to have been longer than a limit.
func (d Durations) Beyond(limit time.Duration) (count uint64) {
	for i, n := range d {
		if from, _ := span(i); from >= limit {
			count += n
		}
	}
	return count
}

// Sum takes each for the middle of its bucket.
func (d Durations) Sum() time.Duration {
	var sum float64
	for i, n := range d {
		from, to := span(i)
		sum += float64(n) * float64(from+to) / 2
	}
	const longest = 1 << 62 // 146 years, which a busy service can reach
	return time.Duration(min(sum, longest))
}

// Quantile returns the duration that some share of them is within, or 0 if there are none.
func (d Durations) Quantile(share float64) time.Duration {
	rank := share * float64(d.Count())
	for i, n := range d {
		if n > 0 && rank <= float64(n) {
			from, to := span(i)
			return from + time.Duration(float64(to-from)*rank/float64(n))
		}
		rank -= float64(n)
	}
	return 0
}
