// The timeline of one endpoint, and the chart of traffic.
import { html, svg } from "./dom.js";

// The state that each kind of record leaves an endpoint in.
const stateAfter = {
  added: "serving", "re-added": "serving", released: "serving", ready: "serving", up: "serving",
  draining: "draining", drained: "drained", stopped: "stopped", removed: "stopped", held: "held", down: "down", unready: "down",
};

// timeline draws an endpoint's states from a time until now, with its re-adds and all reloads marked.
export function timeline(endpoint, records, reloads, from) {
  const now = Date.now();
  const x = (time) => (100 * Math.min(Math.max((time - from) / (now - from), 0), 1)).toFixed(2);
  const title = (r) => svg("title", {}, `${new Date(r.at).toLocaleTimeString()} ${r.kind} ${r.message ?? ""} ${r.caller ? "by " + r.caller : ""}`);
  const steps = records.filter((r) => stateAfter[r.kind]);
  const bars = steps.map((r, i) => {
    const next = steps[i + 1], left = x(r.at);
    const state = next ? stateAfter[r.kind] : endpoint.state;
    return (next?.at ?? now) >= from && svg("rect", { class: state, x: left + "%", width: Math.max(x(next?.at ?? now) - left, 0.3) + "%", y: 6, height: 10 }, title(r));
  });
  const recent = (r) => r.at >= from;
  return svg("svg", { class: "timeline", role: "img", "aria-label": `${steps.filter(recent).length} changes` },
    svg("rect", { class: steps.length ? "unknown" : endpoint.state, width: "100%", y: 6, height: 10 }), bars,
    reloads.filter(recent).map((r) => svg("line", { class: "reload", x1: x(r.at) + "%", x2: x(r.at) + "%", y2: 22 }, title(r))),
    steps.filter((r) => r.kind === "re-added" && recent(r)).map((r) => svg("circle", { class: "readd", cx: x(r.at) + "%", cy: 11, r: 3.5 }, title(r))));
}

const points = 60, lines = 8;

// Rates turns HAProxy's totals into requests a second.
export class Rates {
  series = new Map();

  // add takes a sample. A reload starts the totals again, and loses the last of the old worker's, so that sample repeats the one before.
  add(totals, worker) {
    const now = performance.now();
    for (const name of this.series.keys()) if (!totals.has(name)) this.series.delete(name);
    for (const [name, total] of totals) {
      const s = this.series.get(name) ?? { rates: [] };
      if (s.at) s.rates.push(worker === s.worker && total >= s.total ? (1000 * (total - s.total)) / (now - s.at) : (s.rates.at(-1) ?? 0));
      this.series.set(name, { rates: s.rates.slice(-points), total, worker, at: now });
    }
  }

  // chart draws the busiest.
  chart() {
    const sum = (s) => s.rates.reduce((a, b) => a + b, 0);
    const busiest = [...this.series].sort((a, b) => sum(b[1]) - sum(a[1])).slice(0, lines).sort((a, b) => a[0].localeCompare(b[0]));
    const count = Math.max(10, ...busiest.map(([, s]) => s.rates.length));
    const peak = Math.max(1, ...busiest.flatMap(([, s]) => s.rates));
    const step = 10 ** Math.floor(Math.log10(peak)), top = Math.ceil(peak / step) * step;
    const y = (rate) => 150 - (140 * rate) / top;
    return [
      svg("svg", { viewBox: "0 0 480 160", role: "img", "aria-label": "Requests a second, by endpoint" },
        [0, top / 2, top].map((rate) => [
          svg("line", { class: "grid", x1: 40, x2: 480, y1: y(rate), y2: y(rate) }), svg("text", { x: 34, y: y(rate) + 4 }, String(rate))]),
        busiest.map(([, s], i) => svg("polyline", {
          class: "series" + i, points: s.rates.map((rate, j) => `${480 - (440 * (s.rates.length - 1 - j)) / (count - 1)},${y(rate)}`).join(" "),
        }))),
      html("p", { class: "keys" },
        busiest.map(([name, s], i) => html("span", { class: "series" + i }, `${name} `, html("b", {}, String(Math.round(s.rates.at(-1) ?? 0))))),
        this.series.size > lines && html("span", { class: "note" }, `the busiest ${lines} of ${this.series.size}`)),
    ];
  }
}
