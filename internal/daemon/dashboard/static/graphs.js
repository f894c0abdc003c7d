// The timeline of one endpoint, and the chart of traffic.
import { html, svg } from "./dom.js";
import { number, prose, when } from "./parts.js";

// timeSpan returns the shortest that has all that is known of some endpoints, up to an hour.
export function timeSpan(endpoints, now) {
  const oldest = Math.min(...endpoints.map((e) => Date.parse(e.spans[0].from)));
  const seconds = [30, 60, 120, 300, 900].find((s) => now - oldest < s * 1000) ?? 3600;
  const label = seconds <= 60 ? `The last ${seconds} seconds` : `The last ${seconds / 60} minutes`;
  return { from: now - seconds * 1000, now, label };
}

// timeline draws an endpoint's states, with its re-adds and all reloads marked. Where nothing is known there is only a dashed line.
export function timeline({ spans, readds }, reloads, { from, now }) {
  const x = (time) => 100 * Math.min(Math.max((new Date(time) - from) / (now - from), 0), 1);
  const at = (time) => x(time).toFixed(2) + "%";
  const title = (time, text) => svg("title", {}, `${when(time)} ${prose(text)}`);
  const isRecent = (mark) => Date.parse(mark.at) >= from;
  const bar = ({ from: start, state }, i) => {
    const end = spans[i + 1]?.from ?? now;
    const width = Math.max(x(end) - x(start), 0.3).toFixed(2) + "%";
    return state && x(end) > 0 && svg("rect", { class: state, x: at(start), width, y: 6, height: 10 }, title(start, state));
  };
  return svg("svg", { class: "timeline", role: "img", "aria-label": spans.map((span) => span.state || "unknown").join(", then ") },
    svg("line", { class: "unknown", x2: "100%", y1: 11, y2: 11 }),
    spans.map(bar),
    reloads.filter(isRecent).map((r) => svg("line", { class: "reload", x1: at(r.at), x2: at(r.at), y2: 22 }, title(r.at, r.text))),
    readds.filter(isRecent).map((r) => svg("circle", { class: "readd", cx: at(r.at), cy: 11, r: 3.5 }, title(r.at, r.text))));
}

const mostLines = 8;
const plot = { left: 70, right: 800, top: 16, bottom: 150 };

// chart draws the whole group, and the busiest endpoints.
export function chart(rates) {
  const load = ([, { points }]) => points.reduce((sum, point) => sum + point.rate, 0);
  const [all, ...endpoints] = rates.series;
  const busiest = endpoints.sort((a, b) => load(b) - load(a)).slice(0, mostLines - 1);
  busiest.sort(([a], [b]) => a.localeCompare(b)); // so that each keeps its colour
  const lines = [all, ...busiest].filter(Boolean).map(([name, { points }], i) => ({ name, points, tone: "series" + i }));

  const points = lines.flatMap((line) => line.points);
  const peak = Math.max(1, ...points.map((point) => point.rate));
  const step = 10 ** Math.floor(Math.log10(peak));
  const top = Math.ceil(peak / step) * step;
  const span = Math.max(10_000, ...points.map((point) => rates.at - point.at));
  const x = (time) => plot.right - ((plot.right - plot.left) * (rates.at - time)) / span;
  const y = (rate) => plot.bottom - ((plot.bottom - plot.top) * rate) / top;

  const gridLine = (rate) => [
    svg("line", { class: "grid", x1: plot.left, x2: plot.right, y1: y(rate), y2: y(rate) }),
    svg("text", { x: plot.left - 6, y: y(rate) + 4 }, number(rate)),
  ];
  const curve = ({ points, tone }) => svg("polyline", { class: tone, points: points.map((p) => `${x(p.at)},${y(p.rate)}`).join(" ") });
  const key = ({ name, points, tone }) =>
    html("span", { class: tone }, name + " ", html("b", {}, points.length > 0 ? number(points.at(-1).rate) : "–"));
  return [
    svg("svg", { viewBox: "0 0 800 160", role: "img", "aria-label": "Requests a second, by endpoint" }, [0, top / 2, top].map(gridLine), lines.map(curve)),
    html("p", { class: "keys" }, lines.map(key)),
  ];
}
