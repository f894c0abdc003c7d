package haproxy

import "github.com/lbctl/lbctl/internal/traffic"

func (r *statRow) isHTTP() bool { return r.text("mode") == "http" }

// serverCounts works out how a server's tries have ended.
//
// HAProxy counts some failures twice, such as a replayed one on 2.6 or a close from 3.0 on. The tries that have not
// succeeded are also too many, by those in flight and those whose clients left. So the lesser of the two is taken.
func (r *statRow) serverCounts() traffic.Counts {
	c := traffic.Counts{Begun: r.count("stot"), Refused: r.count("econ"), Retried: r.count("wretr") + r.count("wredis")}
	atLeast := c.Refused + r.count("wredis") // stot lacks a connection that failed at once
	if !r.isHTTP() {
		c.Failures = c.Refused + c.Retried
		c.Begun = max(c.Begun, c.Failures)
		c.Requests = c.Begun
		return c
	}

	c.Errors = r.count("hrsp_5xx")
	c.Unanswered = r.count("eresp")
	succeeded := r.count("hrsp_2xx") + r.count("hrsp_3xx") + r.count("hrsp_4xx")
	c.Failures = max(min(c.Errors+c.Refused+c.Unanswered+c.Retried, traffic.Excess(c.Begun, succeeded)), atLeast)
	c.Begun = max(c.Begun, succeeded+c.Failures)
	c.Requests = min(succeeded+c.Failures+r.count("hrsp_1xx"), c.Begun) // a 1xx may be an upgrade, or come before another
	return c
}

func (r *statRow) backendCounts() traffic.Counts {
	c := traffic.Counts{
		Begun:      r.count("stot"),
		Requests:   r.count("req_tot"),
		Failures:   r.count("hrsp_5xx"),
		Unanswered: r.count("eresp"),
		Retried:    r.count("wretr") + r.count("wredis"),
		Unplaced:   r.count("econ"),
	}
	if !r.isHTTP() {
		c.Requests = c.Begun
		c.Failures = c.Unplaced + c.Unanswered
	}
	return c
}
