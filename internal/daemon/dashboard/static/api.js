// Calls the daemon. Each call has a time limit, so that a daemon that hangs is noticed.

const readLimit = 5000;
const changeLimit = 30_000;

// call rejects with the daemon's refusal or, if there is no answer, with the given words.
async function call(path, options, silence) {
  // The page's own URL may have a password in it, which fetch would refuse.
  const url = new URL(path, location.origin + location.pathname);
  let response, body;
  try {
    response = await fetch(url, options);
    body = await response.json();
  } catch {
    throw new Error(silence);
  }
  if (!response.ok) throw new Error(body.error);
  return body;
}

export function get(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const given = new URLSearchParams(pairs.filter(([, value]) => value));
  return call(`${path}?${given}`, { signal: AbortSignal.timeout(readLimit) }, "lbctl does not answer");
}

export function send(token, events) {
  // fetch would refuse such a header, as if there were no daemon.
  if (/[^ -~]/.test(token)) throw new Error("the token has a character that no token has, such as a curly quote");
  const options = {
    method: "POST",
    headers: { "Lbctl-Token": token },
    body: JSON.stringify(events.map((event) => ({ ...event, cause: "the dashboard" }))),
    signal: AbortSignal.timeout(changeLimit),
  };
  return call("v1/events", options, "lbctl does not answer, so it is not known whether the change was made");
}
