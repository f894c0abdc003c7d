// The drawer that says where traffic stops.
import { get } from "./api.js";
import { byId, html, show } from "./dom.js";
import { badge, more, prose, when } from "./parts.js";

const mostShown = 100;

const isURL = (subject) => subject.includes("://");

// fetchWhy returns what to draw, and never fails.
export async function fetchWhy({ why, client, method }) {
  if (!why) return [];
  try {
    // Headers may have credentials, so they are no part of the place, whose links are passed on.
    const header = byId("headers").value.split("|").filter((line) => line.trim());
    const request = { client: client.trim(), method: method.trim(), header };
    const found = await get("v1/why", { subject: why.trim(), ...(isURL(why) && request) });
    // Those that are sound come last, so that they are the ones to be left out.
    const [first, ...rest] = found;
    const ordered = found.length > mostShown ? [first, ...rest.sort((a, b) => a.ok - b.ok)] : found;
    return [tally(found), ordered.slice(0, mostShown).map(explanation), more({ more: found.length - mostShown }, "endpoints")];
  } catch (error) {
    return html("p", { class: "note" }, error.message);
  }
}

// tally sums up an answer that is only endpoints, as for a node.
function tally(found) {
  const served = found.filter((x) => x.ok).length;
  return found.length > 1 && found[0].id && html("p", {}, `${served} of its ${found.length} endpoints get traffic.`);
}

export function drawWhy(content, { why }) {
  byId("drawer").hidden = !why;
  byId("request").hidden = !isURL(why);
  show("why", content);
}

function verdict({ ok, caveat, verdict: text }) {
  if (!ok) return badge("down", text);
  return badge(caveat ? "draining" : "serving", text);
}

function explanation(x) {
  const step = ({ ok, stage, detail }) => [html("dt", { class: ok ? "ok" : "stop" }, stage), html("dd", {}, prose(detail))];
  return html("div", { class: "explanation" },
    html("h3", {}, x.subject, " ", verdict(x)),
    html("dl", {}, x.steps.map(step)),
    !x.ok && x.since && html("p", { class: "note" }, "Since ", when(x.since), x.by && ", by " + x.by),
    x.cure && html("p", {}, "Cure: ", html("code", {}, prose(x.cure))));
}
