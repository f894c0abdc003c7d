// Small pieces that all views use.
import { html } from "./dom.js";
import { linkTo } from "./place.js";

export const states = ["serving", "standby", "starting", "draining", "drained", "held", "stopped", "down"];

export const badge = (tone, text = tone) => html("span", { class: "badge " + tone }, text);
export const note = (...children) => html("span", { class: "note" }, children);
export const more = (page, what) => page.more > 0 && html("p", { class: "note" }, `and ${number(page.more)} more ${what}`);

// link keeps its changes too, since the place may be another by the time that it is clicked.
export function link(changes, attributes, ...children) {
  return html("a", { href: linkTo(changes), "data-changes": JSON.stringify(changes), ...attributes }, children);
}

export const whyLink = (subject, text = subject) => link({ why: subject }, {}, text);
export const serviceLink = (name) => link({ view: "services", group: name, find: "" }, {}, name);

// table gives each cell its heading too, which a narrow screen shows in place of the row of headings.
export function table(name, headings, rows) {
  const cell = (content, i) => html("td", { "data-heading": headings[i] }, content);
  return html("table", { class: name },
    html("thead", {}, html("tr", {}, headings.map((heading) => html("th", {}, heading)))),
    html("tbody", {}, rows.map((cells) => html("tr", {}, cells.map(cell)))));
}

export const number = (n) => n.toLocaleString(undefined, { maximumFractionDigits: n < 10 ? 1 : 0 });
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

// Every time is shown in the browser's zone.
export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export function when(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString() : date.toLocaleString();
}

// prose converts the times in one of the daemon's messages.
export const prose = (text) => text.replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g, when);

export function nameOf({ service, id, node, address }) {
  if (id) return `${service}/${id}`;
  return node ? "node " + node : "address " + address;
}
