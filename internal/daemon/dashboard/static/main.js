// The dashboard: asks the daemon each second, and draws what it says.
import { byId, html, show } from "./dom.js";
import { Rates, timeline } from "./graphs.js";

const states = ["serving", "starting", "draining", "drained", "held", "stopped", "down"];
const view = { by: "service", group: "", subject: "" };
const rates = new Rates();
let records = [];

async function call(path, query = {}, options = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, options);
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
  return response;
}

const get = async (path, query) => (await call(path, query)).json();

function notify(text) {
  byId("notice").textContent = text;
  byId("notice").hidden = !text;
}

const more = (page, what) => page.more > 0 && html("p", { class: "note" }, `and ${page.more.toLocaleString()} more ${what}`);
const badge = (state, text = state) => html("span", { class: "badge " + state }, text);
const ask = (subject, text = subject) => html("button", { class: "link", "data-why": subject }, text);

function drawHeader(o) {
  const h = o.haproxy;
  show("summary",
    o.ready ? `HAProxy ${h.version} · reloads ${h.reloads} · old workers ${h.old_workers}` : badge("down", "HAProxy is not serving"),
    states.map((state) => o.totals[state] && badge(state, `${o.totals[state].toLocaleString()} ${state}`)));
  show("problems",
    o.problems.items.map((p) => html("p", {}, badge("down", p.kind), ask(p.subject), p.message)), more(o.problems, "problems"));
}

function drawSide(o) {
  show("groups",
    o.groups.items.map((g) => html("li", {}, html("button", { "data-group": g.name, "aria-current": g.name === o.group && "true" },
      html("span", {}, g.name),
      html("span", { class: "note" }, `${g.states.serving ?? 0}/${Object.values(g.states).reduce((a, b) => a + b, 0)}`),
      html("span", { class: "bar" }, states.map((state) => g.states[state] && html("i", { class: state, style: { flexGrow: g.states[state] } })))))),
    more(o.groups, "to find by name"));
  const line = (name, ok, text) => html("p", {}, html("span", {}, name), badge(ok ? "serving" : "down", text));
  show("members", o.fleet && [html("h2", {}, "Fleet " + o.fleet.name), o.fleet.members.map((m) =>
    line(m.name, m.live && m.ready, !m.live ? "unheard" : !m.ready ? "not serving" : m.behind ? `${m.behind} behind` : m.down.length ? `${m.down.length} down` : "in step"))]);
  show("sources", o.sources && [html("h2", {}, "Sources"), o.sources.map((s) =>
    line(s.name, s.last_sync && !s.error, s.error ? "failing" : s.last_sync ? new Date(s.last_sync).toLocaleTimeString() : "not synced"))]);
}

function drawEndpoints(o) {
  const now = Date.now();
  const seconds = [30, 60, 120, 300, 900].find((s) => now - (records[0]?.at ?? now) < s * 1000) ?? 3600;
  const byEndpoint = Map.groupBy(records, (r) => `${r.service}/${r.id}/${r.owner}`);
  const reloads = records.filter((r) => r.kind === "reloaded").slice(-60);
  const action = (type, e) => html("button", { "data-event": JSON.stringify({ type, service: e.service, id: e.id, owner: e.owner }) }, type);
  const downFor = (e) => o.fleet?.members.filter((m) => m.down.includes(`${e.service}/${e.id}`)).map((m) => m.name).join(", ");
  show("group", o.group || "Nothing is balanced yet");
  show("span", seconds <= 60 ? `The last ${seconds} seconds` : `The last ${seconds / 60} minutes`);
  show("endpoints", o.endpoints.items.map((e) => html("tr", {},
    html("td", {}, ask(`${e.service}/${e.id}`, view.by === "node" ? undefined : e.id)),
    html("td", {}, e.address), html("td", {}, e.node),
    html("td", { title: e.reason }, badge(e.state), downFor(e) && html("span", { class: "note" }, " down for " + downFor(e))),
    html("td", {}, timeline(e, byEndpoint.get(`${e.service}/${e.id}/${e.owner}`) ?? [], reloads, now - seconds * 1000)),
    html("td", {}, byId("token").value && (e.state === "held" ? action("release", e) : [action("drain", e), action("hold", e)])))));
  show("legend", "● a re-add    │ a reload", o.endpoints.more > 0 && `    and ${o.endpoints.more.toLocaleString()} more endpoints, to find by name`);
}

async function drawWhy(o) {
  const subject = view.subject || (view.by === "service" && o.group);
  try {
    const found = subject ? await get("v1/why", { subject }) : [];
    show("why", found.filter((x, i) => i === 0 || !x.ok || !x.id).slice(0, 4).map((x) => html("div", { class: "explanation" },
      html("h3", {}, x.subject, " ", badge(x.ok ? "serving" : "down", x.ok ? "gets traffic" : "stops at: " + x.steps.find((s) => !s.ok).stage)),
      html("dl", {}, x.steps.map((s) => [html("dt", { class: s.ok ? "ok" : "stop" }, s.stage), html("dd", {}, s.detail)])),
      !x.ok && x.since && html("p", { class: "note" }, `Since ${new Date(x.since).toLocaleString()}${x.by ? ", by " + x.by : ""}`),
      x.cure && html("p", {}, "Cure: ", html("code", {}, x.cure)))));
  } catch (error) {
    show("why", html("p", { class: "note" }, error.message));
  }
}

// drawChart asks about eight services at most, since a node can have very many.
async function drawChart(o) {
  const shown = new Set(o.endpoints.items.map((e) => `${e.service}/${e.id}`));
  const services = [...new Set(o.endpoints.items.map((e) => e.service))].slice(0, 8);
  const totals = new Map();
  for (const service of services) {
    for (const t of await get("v1/traffic", { service }).catch(() => [])) {
      if (shown.has(`${service}/${t.id}`)) totals.set(`${service}/${t.id}`, t.total);
    }
  }
  rates.add(totals, o.haproxy.worker);
  show("chart", rates.chart());
}

async function readRecords() {
  const last = records.at(-1);
  const text = await (await call("v1/events", { since: last?.time ?? "2000-01-01T00:00:00Z" })).text();
  const fresh = text.split("\n").filter(Boolean).map((line) => JSON.parse(line)).filter((r) => r.sequence > (records.at(-1)?.sequence ?? 0));
  records = [...records, ...fresh.map((r) => ({ ...r, at: Date.parse(r.time) }))].slice(-4096);
}

let latest = 0, charted;

async function refresh(sample) {
  const turn = ++latest;
  const [o] = await Promise.all([get("dashboard/overview", { by: view.by, find: byId("find").value, group: view.group }), readRecords()]);
  if (turn !== latest) return; // the view has changed since it was asked for
  view.group = o.group;
  drawHeader(o);
  drawSide(o);
  drawEndpoints(o);
  sample ||= charted !== o.group;
  charted = o.group;
  await Promise.all([drawWhy(o), sample && drawChart(o)]);
}

async function send(event) {
  const headers = { Authorization: "Bearer " + byId("token").value };
  await call("v1/events", {}, { method: "POST", headers, body: JSON.stringify([{ ...event, cause: "the dashboard" }]) });
}

async function act(change) {
  try {
    notify("");
    await change();
    await refresh();
  } catch (error) {
    notify(error.message);
  }
}

function groupBy(by) {
  view.by = by;
  for (const kind of ["service", "node"]) byId("by-" + kind).setAttribute("aria-pressed", kind === by);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  const { group, why, event } = button.dataset;
  act(async () => {
    if (button.id) groupBy(button.id.replace("by-", ""));
    if (group) view.group = group;
    if (event) await send(JSON.parse(event));
    else byId("subject").value = view.subject = why ?? "";
  });
});
byId("find").addEventListener("input", () => act(() => {}));
byId("token").addEventListener("input", () => act(() => {}));
byId("subject").addEventListener("change", () => act(() => (view.subject = byId("subject").value.trim())));

// A fragment is never sent to a server, so a link can carry the token there.
byId("token").value = new URLSearchParams(location.hash.slice(1)).get("token") ?? "";
history.replaceState(null, "", location.pathname);

for (let lost = false; ; await new Promise((resolve) => setTimeout(resolve, 1000))) {
  if (document.hidden) continue;
  try {
    await refresh(true);
    if (lost) notify("");
    lost = false;
  } catch (error) {
    notify("lbctl does not answer, so this is out of date: " + error.message);
    lost = true;
  }
}
