// The place is what the page shows. It is kept in the URL's fragment, so each view has a link and outlasts a reload.

const keys = ["view", "group", "find", "why", "client", "method"];

const fragment = () => new URLSearchParams(location.hash.slice(1));

export function place() {
  const given = fragment();
  const values = Object.fromEntries(keys.map((key) => [key, given.get(key) ?? ""]));
  return { ...values, view: values.view || "services" };
}

// linkTo returns the present place, with some changes.
export function linkTo(changes) {
  const next = Object.entries({ ...place(), ...changes }).filter(([, value]) => value);
  return "#" + new URLSearchParams(next);
}

export const go = (changes) => (location.hash = linkTo(changes));

// amend changes the place with no entry in the browser's history.
export const amend = (changes) => history.replaceState(null, "", new URL(linkTo(changes), document.URL));

// takeToken returns one that a link has brought, or null. It must not stay there, since links are passed on.
export function takeToken() {
  const token = fragment().get("token");
  if (token !== null) amend({});
  return token;
}
