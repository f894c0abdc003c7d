// The views of services and of nodes: a list, and the one that is open.
import { action, isDrained, selectorOf } from "./actions.js";
import { html, show } from "./dom.js";
import { describeShift } from "./frame.js";
import { chart, timeline, timeSpan } from "./graphs.js";
import { badge, link, more, nameOf, note, number, prose, states, table, whyLink } from "./parts.js";
import { EndpointRates, ServiceRates } from "./rates.js";
import { routeTable } from "./tables.js";

const serviceRates = new ServiceRates();
const endpointRates = new EndpointRates();

export function drawGroups(o, place) {
  serviceRates.add(o);
  show("groups",
    o.groups.items.length > 0 && html("ul", {}, o.groups.items.map((g) => entry(g, o.open))),
    more(o.groups, "to find by name"));
  if (!o.open) return show("content", html("section", {}, html("h2", { id: "group" }, whyEmpty(o, place))));

  endpointRates.add(o, place, serviceRates.of(o.open.name)?.requests);
  const isNode = place.view === "nodes";
  const list = html("section", {}, isNode ? nodeHeading(o.open) : serviceHeading(o), endpoints(o, isNode));
  const traffic = html("section", { id: "chart" },
    html("h2", {}, `Requests a second for ${o.open.name}, and for its busiest endpoints`),
    o.open.traffic ? chart(endpointRates) : note("HAProxy does not answer."));
  const routes = !isNode && html("section", {}, html("h2", {}, "Routes"), routeTable(o.routes, "No route of lbctl's leads here."));
  const isLong = o.open.endpoints.items.length > 15;
  show("content", isLong ? [traffic, routes, list] : [list, traffic, routes]);
}

function whyEmpty(o, { find, group }) {
  const words = find.trim();
  if (words && o.groups.items.length === 0) return `Nothing matches "${words}"`;
  if (group) return words ? `Nothing in ${group} matches "${words}"` : `There is no ${group} now`;
  return "Nothing is balanced yet";
}

function entry(g, open) {
  const total = Object.values(g.states).reduce((a, b) => a + b, 0);
  const rates = serviceRates.of(g.name);
  const share = (state) => g.states[state] > 0 && html("i", { class: state, style: { flexGrow: g.states[state] } });
  return html("li", {}, link({ group: g.name }, { "data-group": g.name, "aria-current": g.name === open?.name && "true" },
    html("span", {}, g.name),
    note(`${g.states.serving ?? 0}/${total}`),
    html("span", { class: "facts" },
      rates?.requests > 0 && note(`${number(rates.requests)}/s`),
      rates?.errors > 0 && badge("down", percent(rates.errors) + " errors"),
      g.unserved && badge("down", "unserved"),
      g.usage?.waiting > 0 && badge("draining", `${number(g.usage.waiting)} waiting`),
      g.override?.maintenance && badge("draining", "maintenance")),
    html("span", { class: "bar" }, states.map(share))));
}

const percent = (share) => (share > 0 && share < 0.001 ? "<0.1" : number(100 * share)) + "%";

const milliseconds = (nanoseconds) => nanoseconds && (nanoseconds < 1e6 ? "<1" : number(nanoseconds / 1e6)) + " ms";

function heading(name, facts, actions) {
  return html("div", { class: "heading" }, html("h2", { id: "group" }, name), facts, html("div", { class: "actions" }, actions));
}

const stillOpen = (requests) => requests > 0 && badge("draining", `${number(requests)} still open`);

function nodeHeading({ name, node, held, states, traffic }) {
  if (!node) return heading(name);
  const facts = [held && badge("held"), stillOpen(traffic?.lingering), whyLink(nameOf({ node }), "Why?")];
  if (held) return heading(name, facts, action("release", { node }, "release node"));
  return heading(name, facts, [
    (states.draining || states.drained) && action("undrain", { node }, "undo drains"),
    action("drain", { node }, "drain node"),
    action("hold", { node }, "hold node"),
  ]);
}

function serviceHeading(o) {
  const { name, owner, override } = o.open;
  const maintenance = override?.maintenance;
  const facts = [
    note(owner ? "defined by " + owner : "nobody defines it"),
    maintenance && badge("draining", maintenance.except ? "maintenance, except for " + maintenance.except.join(", ") : "maintenance"),
    override?.shift && badge("starting", describeShift(override.shift)),
    whyLink(name, "Why?"),
  ];
  const toggle = maintenance ? action("end-maintenance", { service: name }, "end maintenance") : action("maintenance", { service: name });
  return [heading(name, facts, toggle), figures(o)];
}

function figures({ open: { name, usage, recent }, usage_at: readAt }) {
  if (!usage) return html("p", { class: "note" }, readAt ? "HAProxy does not have this service." : "HAProxy does not answer.");
  const rates = serviceRates.of(name);
  const isBusy = rates?.requests > 0;
  const figure = (id, value, label) => html("p", {}, html("b", { id }, value || "–"), note(label));
  return html("div", { class: "figures" },
    figure("rate", rates && number(rates.requests), usage.tcp ? "connections a second" : "requests a second"),
    figure("errors", isBusy && percent(rates.errors), usage.tcp ? "fail" : "get a 5xx"),
    !usage.tcp && ["p50", "p95", "p99"].map((p) => figure(p, milliseconds(recent?.[p]), p + ", last minute")),
    figure("waiting", number(usage.waiting), "waiting"));
}

function endpoints(o, isNode) {
  const { endpoints: page, reloads } = o.open;
  if (page.items.length === 0) return html("p", { class: "note" }, Object.keys(o.open.states).length > 0 ? "The search finds none of its endpoints." : "It has no endpoints.");
  const span = timeSpan(page.items, Date.parse(o.now));
  const rows = page.items.map((e) => [
    whyLink(nameOf(e), isNode ? nameOf(e) : e.id),
    e.address,
    isNode ? String(e.weight) : e.node,
    e.owner,
    stateOf(e, o.fleet),
    timeline(e, reloads, span),
    html("div", { class: "actions" }, actionsFor(e)),
  ]);
  return [
    table("endpoints", ["Endpoint", "Address", isNode ? "Weight" : "Node", "Owner", "State", span.label, ""], rows),
    html("p", { id: "legend", class: "note keys" }, html("span", {}, "● a re-add"), html("span", {}, "│ a reload or restart of HAProxy"), html("span", {}, "┄ no record")),
    more(page, "endpoints, to find by name"),
  ];
}

function stateOf(e, fleet) {
  const blind = fleet?.members.filter((m) => m.down.includes(nameOf(e))).map((m) => m.name) ?? [];
  const { failures, requests } = e.recent ?? {};
  const fails = failures > 0 && e.state === "serving" && note(`${percent(failures / requests)} failed in the last minute`);
  return [badge(e.state), ["held", "drained", "stopped"].includes(e.state) && stillOpen(e.open), fails, e.reason && note(prose(e.reason)), blind.length > 0 && note("down for " + blind.join(", "))];
}

function actionsFor(e) {
  if (e.hold) return action("release", e.hold, e.hold.id ? "release" : "release " + nameOf(e.hold));
  const target = selectorOf(e);
  const first = isDrained(e) ? action("undrain", target, "undo drain") : e.state !== "stopped" && action("drain", target);
  return [first, action("hold", target)];
}
