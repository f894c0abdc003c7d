// What every view has around it: the header, the problems, the deploys and the panels.
import { action } from "./actions.js";
import { byId, html, show } from "./dom.js";
import { badge, count, link, more, nameOf, note, number, prose, serviceLink, states, when, whyLink, zone } from "./parts.js";

const views = { services: "Services", nodes: "Nodes", routes: "Routes", certificates: "Certificates" };

export function drawFrame(o, place) {
  byId("outage").hidden = o.ready;
  show("summary", summary(o, place));
  show("views", Object.entries(views).map(([view, label]) =>
    link({ view, group: "" }, { "aria-current": view === place.view && "page" }, label)));
  show("problems", o.problems.items.map(problem), more(o.problems, "problems"));
  show("deploys", o.deploys.map(deploy));
  show("panels",
    panel("holds", "Holds", o.holds.items.map(hold), more(o.holds, "holds")),
    panel("overrides", "Maintenance and shifts", o.overrides.items.map(override), more(o.overrides, "services")),
    o.fleet && panel("members", "Fleet " + o.fleet.name, o.fleet.members.map((m) => member(m, o.fleet))),
    panel("sources", "Sources", (o.sources ?? []).map(source)),
    html("p", { class: "note" }, "Times are in " + zone));
}

function summary({ ready, haproxy, totals }, place) {
  const facts = `HAProxy ${haproxy.version} · ${count(haproxy.reloads, "reload")} · ${count(haproxy.old_workers, "old worker")}`;
  const present = states.filter((state) => totals?.[state] > 0);
  return [
    html("span", {}, ready ? facts : "HAProxy is not confirmed to be serving"),
    place.find.trim() && present.length > 0 && html("span", {}, "Found:"),
    present.map((state) => badge(state, `${number(totals[state])} ${state}`)),
  ];
}

const explained = ["service-unserved", "node-unreachable", "flapping"];

function problem({ kind, subject, message }) {
  const about = kind === "node-unreachable" ? nameOf({ node: subject }) : subject;
  return html("p", {}, badge("down", kind), explained.includes(kind) ? whyLink(about, subject) : html("b", {}, subject), prose(message));
}

// Each has its tone, its words for a deploy, and those for a rollback.
const outcomes = {
  running: ["starting", "deploying", "rolling back"],
  done: ["serving", "deployed", "rolled back"],
  partial: ["draining", "deployed, with a warning", "rolled back, with a warning"],
  failed: ["down", "deploy failed", "rollback failed"],
  unheard: ["draining", "deploy stopped reporting", "rollback stopped reporting"],
};

function deploy({ service, rollback, step, earlier, outcome, heard }) {
  const [tone, ...words] = outcomes[outcome];
  const ended = outcome !== "running" && note(" at ", when(heard));
  const steps = earlier && html("span", { class: "note steps" }, "Before that: ", prose(earlier.join(" · ")));
  return html("p", {}, badge(tone, words[Number(rollback)]), serviceLink(service), prose(step), ended, steps);
}

const panel = (id, title, lines, footer) => lines.length > 0 && html("section", { id }, html("h2", {}, title), lines, footer);

const line = (name, mark, detail) => html("div", { class: "line" }, html("span", {}, name), mark, detail && note(detail));

function hold({ service, id, owner, node, address, by, cause, since, endpoints }) {
  const selector = { service, id, owner, node, address };
  const reach = endpoints > 0 ? count(endpoints, "endpoint") : "no endpoint at present";
  return line(nameOf(selector), action("release", selector), [reach, "since " + when(since), by, cause].filter(Boolean).join(" · "));
}

export const describeShift = (shift) => "shifted: " + shift.to.map((share) => `${share.weight}% to ${share.service}`).join(", ");

function override(o) {
  const fact = (text, { since, by }) => [text, "since " + when(since), by].filter(Boolean).join(" · ");
  return [
    o.maintenance && line(serviceLink(o.service), badge("draining", "maintenance"), fact("", o.maintenance_set)),
    o.shift && line(serviceLink(o.service), badge("starting", "shift"), fact(describeShift(o.shift), o.shift_set)),
  ];
}

function member(m, fleet) {
  const isSelf = m.name === fleet.member;
  const name = isSelf ? m.name + " (this one)" : m.name;
  if (fleet.error) return isSelf ? line(name, badge("down", "without etcd"), fleet.error) : line(name, badge("stopped", "not known"));
  if (!m.live) return line(name, badge("down", "unheard"));
  if (!m.ready) return line(name, badge("down", "not serving"));
  if (m.behind > 0) return line(name, badge("draining", `${number(m.behind)} behind`));
  if (m.down.length > 0) return line(name, badge("draining", `${number(m.down.length)} down`));
  return line(name, badge("serving", "in step"));
}

function source({ name, error, last_sync: lastSync, grace_until: graceUntil }) {
  if (error) return line(name, badge("down", "failing"), error);
  if (!lastSync) return line(name, badge("starting", "connecting"));
  if (graceUntil) return line(name, badge("draining", "shrunk"), "its removals wait until " + when(graceUntil));
  return line(name, badge("serving", "following"), "last report " + when(lastSync));
}
