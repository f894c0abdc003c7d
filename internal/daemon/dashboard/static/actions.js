// The buttons that make changes.
import { get, send } from "./api.js";
import { byId, html } from "./dom.js";
import { count, nameOf } from "./parts.js";

const token = () => byId("token").value.trim();

// After a change its button gives way to another, which a second click must not hit.
const settleTime = 600;
let busy = false;

// action returns a button, if there is a token. The target is a selector, or names a service.
export function action(kind, target, label = kind) {
  return token() && html("button", { "data-action": kind, "data-target": JSON.stringify(target) }, label);
}

export const isDrained = (e) => ["draining", "drained"].includes(e.state) && !e.hold;
export const selectorOf = ({ service, id, owner }) => ({ service, id, owner });

// Each returns the events to send as things stand, and any question to ask first.
const plans = {
  drain: (target) => takeOut("drain", target),
  hold: (target) => takeOut("hold", target),
  release: (target) => (target.id ? { events: [{ type: "release", ...target }] } : releasePlace(target)),
  undrain: (target) => (target.node ? undrainNode(target) : { events: [{ type: "start", ...target }] }),
  "end-maintenance": (target) => ({ events: [{ type: "maintenance", ...target }] }),
  maintenance: (target) => ({
    events: [{ type: "maintenance", ...target, maintenance: {} }],
    question: `Every request for ${target.service} will get a 503.`,
  }),
};

async function takeOut(type, target) {
  const { serving, emptied } = await get("dashboard/reach", target);
  const names = emptied.items.join(", ") + (emptied.more ? ` and ${emptied.more} more` : "");
  const warnings = [
    target.node && `This takes out all of ${nameOf(target)}: ${count(serving, "serving endpoint")}.`,
    names && `Without ${nameOf(target)}, nothing will be serving for ${names}.`,
  ];
  return { events: [{ type, ...target }], question: warnings.filter(Boolean).join(" ") };
}

// releasePlace is for the hold on a node or an address.
async function releasePlace(target) {
  const { freed } = await get("dashboard/reach", target);
  const question = freed > 0 && `This releases all of ${nameOf(target)}: ${count(freed, "endpoint")}.`;
  return { events: [{ type: "release", ...target }], question };
}

// undrainNode asks first, since someone else may have drained some of them.
async function undrainNode(target) {
  const drained = (await get("v1/endpoints", target)).filter(isDrained);
  const some = drained.slice(0, 10).map(nameOf).join(", ");
  return {
    events: drained.map((e) => ({ type: "start", ...selectorOf(e) })),
    question: `This puts back ${count(drained.length, "endpoint")}, whoever drained them: ${some}`,
  };
}

// agreedEvents returns none if the operator backs out. It makes the plan anew for as long as its question is open.
async function agreedEvents(makePlan) {
  let plan = await makePlan();
  if (!plan.question) return plan.events;
  const dialog = byId("confirm");
  byId("question").textContent = plan.question;
  const renewal = setInterval(async () => {
    const next = await Promise.resolve(makePlan()).catch(() => plan); // the page says if the daemon is gone
    if (!dialog.open) return;
    plan = next;
    byId("question").textContent = plan.question || "There is nothing left to warn of.";
  }, 1000);

  dialog.returnValue = "";
  dialog.showModal();
  const answer = (value) => (click) => click.detail > 1 || dialog.close(value);
  byId("proceed").onclick = answer("yes");
  byId("cancel").onclick = answer("");
  await new Promise((resolve) => (dialog.onclose = resolve));
  clearInterval(renewal);
  return dialog.returnValue === "yes" ? plan.events : [];
}

function notify(text) {
  byId("notice").replaceChildren(html("span", {}, text), html("button", { id: "dismiss" }, "Dismiss"));
  byId("notice").hidden = !text;
}

function setBusy(value) {
  busy = value;
  document.body.classList.toggle("busy", value);
}

// A new problem or state can push a button under a pointer that was aimed at another.
const aimTime = 1000;
let positions = new Map();

const keyOf = (button) => button.closest("section").id + button.dataset.action + button.dataset.target;

// What the operator has scrolled, on the page or in a panel, has not moved by itself.
const scrolledBy = (element) => (element ? element.scrollTop + scrolledBy(element.parentElement) : 0);

// notePositions is for after each drawing.
export function notePositions() {
  const before = positions;
  positions = new Map();
  for (const button of document.querySelectorAll("[data-action]")) {
    const top = Math.round(button.getBoundingClientRect().top + scrolledBy(button));
    const old = before.get(keyOf(button)) ?? { top, movedAt: -Infinity };
    positions.set(keyOf(button), { top, movedAt: Math.abs(top - old.top) > 4 ? performance.now() : old.movedAt });
  }
}

const hasJustMoved = (button) => performance.now() - positions.get(keyOf(button))?.movedAt < aimTime;

// listenForActions calls refresh after each.
export function listenForActions(refresh) {
  document.addEventListener("click", async (click) => {
    if (click.target.id === "dismiss") notify("");
    const button = click.target.closest("[data-action]");
    if (!button || busy || click.detail > 1) return;
    const isByPointer = click.detail === 1;
    if (isByPointer && hasJustMoved(button)) return notify("That button had just moved, so nothing was done.");

    setBusy(true);
    notify("");
    try {
      const { action: kind, target } = button.dataset;
      const events = await agreedEvents(() => plans[kind](JSON.parse(target)));
      if (events.length > 0) await send(token(), events);
    } catch (error) {
      notify(`"${button.textContent}" failed: ${error.message}`);
    }
    await refresh();
    setTimeout(() => setBusy(false), settleTime);
  });
}
