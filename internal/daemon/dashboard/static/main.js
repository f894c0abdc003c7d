// The dashboard: asks the daemon about once a second, and draws what it says.
import { listenForActions, notePositions } from "./actions.js";
import { get } from "./api.js";
import { byId } from "./dom.js";
import { drawFrame } from "./frame.js";
import { drawGroups } from "./groups.js";
import { when } from "./parts.js";
import { amend, go, linkTo, place, takeToken } from "./place.js";
import { drawCertificates, drawRoutes } from "./tables.js";
import { drawWhy, fetchWhy } from "./why.js";

const views = { routes: drawRoutes, certificates: drawCertificates };

let lastDrawn;
let lastAsked = 0;
let lastDrawnTurn = 0;

// refresh never fails. If it cannot draw, it says that what is there is out of date.
async function refresh() {
  const turn = ++lastAsked;
  const asked = place();
  try {
    const { view, group, find } = asked;
    const [overview, why] = await Promise.all([get("dashboard/overview", { view, group, find }), fetchWhy(asked)]);
    if (turn !== lastAsked) return; // a later one is on its way
    // The open group must not change under the operator's hand when the order does.
    if (!group && overview.open) amend({ group: overview.open.name });
    drawFrame(overview, asked);
    (views[view] ?? drawGroups)(overview, asked);
    drawWhy(why, asked);
    lastDrawn = new Date();
    lastDrawnTurn = turn;
    markStale("");
    notePositions();
  } catch (error) {
    if (turn > lastDrawnTurn) markStale(error.message);
  }
}

function markStale(cause) {
  byId("stale").textContent = cause && `${cause}.${lastDrawn ? ` This page is as of ${when(lastDrawn)}.` : ""}`;
  byId("stale").hidden = !cause;
  document.body.classList.toggle("stale", Boolean(cause));
}

function reveal(element) {
  const { top } = element.getBoundingClientRect();
  if (top < 0 || top > innerHeight * 0.6) element.scrollIntoView();
}

function fillInputs() {
  const token = takeToken();
  if (token !== null) sessionStorage.setItem("token", token);
  const { find, why, client, method } = place();
  const values = { token: sessionStorage.getItem("token") ?? "", find, subject: why, client, method };
  for (const [id, value] of Object.entries(values)) byId(id).value = value;
}

addEventListener("hashchange", async ({ oldURL }) => {
  const before = new URLSearchParams(new URL(oldURL).hash.slice(1));
  const { group } = place();
  fillInputs();
  await refresh();
  if (group && group !== before.get("group")) reveal(byId("content"));
});

document.addEventListener("click", ({ target }) => {
  const link = target.closest("[data-changes]");
  if (link) link.href = linkTo(JSON.parse(link.dataset.changes));
});
byId("find").addEventListener("input", ({ target }) => {
  amend({ find: target.value, group: "" });
  refresh();
});
byId("token").addEventListener("input", ({ target }) => {
  sessionStorage.setItem("token", target.value);
  refresh();
});
byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  go({ why: byId("subject").value.trim() });
});
for (const key of ["client", "method"]) byId(key).addEventListener("change", ({ target }) => go({ [key]: target.value.trim() }));
byId("headers").addEventListener("change", refresh);
byId("close").addEventListener("click", () => {
  byId("drawer").hidden = true;
  go({ why: "", client: "", method: "" });
});
document.addEventListener("visibilitychange", () => {
  if (document.hidden) markStale("It is not kept up while it is hidden");
  else refresh();
});
listenForActions(refresh);
fillInputs();

// A daemon that is slow to answer is asked less often.
while (true) {
  const began = performance.now();
  if (!document.hidden) await refresh();
  const pause = Math.min(Math.max(3 * (performance.now() - began), 1000), 4000);
  await new Promise((resolve) => setTimeout(resolve, pause));
}
