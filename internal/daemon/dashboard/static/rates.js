// Turns the daemon's totals into rates. All times are the daemon's.
import { nameOf } from "./parts.js";

// ServiceRates has those of the last few seconds.
export class ServiceRates {
  static window = 5000;
  samples = new Map();

  add({ groups, open, usage_at: time }) {
    const at = Date.parse(time);
    const next = new Map();
    for (const { name, usage } of [...groups.items, open ?? {}].filter((g) => g.usage)) {
      const earlier = this.samples.get(name) ?? [];
      const isRecent = (sample) => at - sample.at < ServiceRates.window || sample === earlier.at(-1);
      const leadsHere = (sample) => sample.at < at && sample.requests <= usage.requests;
      next.set(name, [...earlier.filter(isRecent).filter(leadsHere), { at, ...usage }]);
    }
    this.samples = next;
  }

  // of returns the requests a second and the share of errors, once there are two samples.
  of(name) {
    const samples = this.samples.get(name) ?? [];
    if (samples.length < 2) return undefined;
    const [first, last] = [samples[0], samples.at(-1)];
    const requests = last.requests - first.requests;
    return { requests: (1000 * requests) / (last.at - first.at), errors: requests && Math.min((last.errors - first.errors) / requests, 1) };
  }
}

// EndpointRates has a minute of points for the open group: under the name "all", and for each of its busiest endpoints.
// A service's "all" is its own rate, which also counts the requests that reach no endpoint. A node's is the sum.
export class EndpointRates {
  static window = 60_000;
  static shortestStep = 500;
  series = new Map();

  add({ now, open, haproxy: { worker } }, { view, find }, serviceRate) {
    const subject = JSON.stringify([view, find.trim(), open.name]);
    if (subject !== this.subject) Object.assign(this, { subject, series: new Map(), at: 0 });
    const at = Date.parse(now);
    if (!open.traffic || at - this.at < EndpointRates.shortestStep) return;

    const size = open.endpoints.items.length + open.endpoints.more;
    const totals = [["all", open.traffic.sum], ...open.traffic.busiest.map((t) => [nameOf(t), t.total])];
    const anyBeganAnew = totals.some(([name, total]) => total < this.series.get(name)?.total);
    const next = new Map();
    for (const [name, total] of totals) {
      const before = this.series.get(name) ?? { points: [] };
      const points = before.points.filter((point) => at - point.at < EndpointRates.window);
      // A reload starts the totals again, and so does a re-add. The sum also jumps when the group changes.
      // There is no point for such a moment.
      const isSteady = worker === this.worker && (name !== "all" || (size === this.size && !anyBeganAnew));
      if (name === "all" && open.usage) {
        if (serviceRate !== undefined) points.push({ at, rate: serviceRate });
      } else if (isSteady && total >= before.total) {
        points.push({ at, rate: (1000 * (total - before.total)) / (at - this.at) });
      }
      next.set(name, { points, total });
    }
    Object.assign(this, { series: next, at, worker, size });
  }
}
