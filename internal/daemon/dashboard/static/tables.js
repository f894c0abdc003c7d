// The views of routes and of certificates.
import { html, show } from "./dom.js";
import { badge, count, more, note, number, prose, serviceLink, table, when } from "./parts.js";

function drawTable(title, content) {
  show("groups");
  show("content", html("section", {}, html("h2", {}, title), content));
}

const ifNone = (place, otherwise) => (place.find.trim() ? `Nothing matches "${place.find.trim()}".` : otherwise);

export function drawRoutes(o, place) {
  drawTable("Routes, in the order of matching", routeTable(o.routes, ifNone(place, "There are no routes.")));
}

export function routeTable(page, empty) {
  if (page.items.length === 0) return note(empty);
  const rows = page.items.map((r) => [r.match, r.listener, takers(r), r.in_force?.map(rule), r.certificate, r.owner]);
  return [table("routes", ["Requests", "Listener", "Go to", "Rules", "Certificate", "Owner"], rows), more(page, "routes, to find by name")];
}

function rule({ key, value, from }) {
  const origin = from === "route" ? "" : ` (from ${from})`;
  return html("div", {}, badge(key === "maintenance" ? "draining" : "stopped", key), note(value + origin));
}

function takers({ service, split, sent }) {
  if (!split) return serviceLink(service);
  const percent = (shares, i) => number((100 * shares[i].weight) / (shares.reduce((sum, share) => sum + share.weight, 0) || 1)) + "%";
  return split.map((share, i) => html("div", {}, serviceLink(share.service), " ", percent(sent ?? split, i), sent && note("set to " + percent(split, i))));
}

export function drawCertificates(o, place) {
  const page = o.certificates;
  if (page.items.length === 0) return drawTable("Certificates", note(ifNone(place, "There are no certificates.")));
  const rows = page.items.map((c) => [c.name, hosts(c.hosts ?? []), served(c), expiry(c, Date.parse(o.now)), c.acme && acme(c.acme), c.listener, c.owner]);
  drawTable("Certificates, those that expire soonest first", [
    table("certificates", ["Certificate", "Hosts", "Served for", "Expires", "ACME", "Listener", "Owner"], rows),
    more(page, "certificates, to find by name"),
  ]);
}

const hosts = (all) => all.slice(0, 5).join(", ") + (all.length > 5 ? ` and ${all.length - 5} more` : "");

function served({ served, unfit }) {
  return [served ? hosts(served) : note("no route's host"), unfit && html("div", {}, badge("down", "not valid for"), " ", hosts(unfit))];
}

const day = 24 * 3600 * 1000;

function expiry(c, now) {
  if (c.acme && !c.acme.expires) return badge("down", "none yet");
  if (Date.parse(c.begins) > now) return [badge("down", "not valid yet"), note("from " + when(c.begins))];
  const left = Date.parse(c.expires) - now;
  if (left <= 0) return [badge("down", "expired"), note(when(c.expires))];
  const days = Math.floor(left / day);
  return [badge(days < 14 ? "draining" : "serving", days > 0 ? "in " + count(days, "day") : "within a day"), note(when(c.expires))];
}

function acme({ ordering, error, next_try: nextTry, expires }) {
  if (ordering) return badge("starting", "ordering");
  if (error) return [badge("down", "failing"), note(prose(error)), note("next try " + when(nextTry))];
  return expires ? badge("serving", "issued") : badge("starting", "to be ordered");
}
