// Builds elements. Strings only ever become text nodes and attribute values, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

// show changes only what differs, so that focus, selections and clicks outlast each refresh.
export function show(id, ...children) {
  patch(byId(id), html("div", {}, ...children));
}

function patch(old, next) {
  const wanted = [...next.childNodes];
  wanted.forEach((child, i) => {
    const present = old.childNodes[i];
    if (!present) old.append(child);
    else if (present.isEqualNode(child)) return;
    else if (child.nodeType === Node.ELEMENT_NODE && present.cloneNode().isEqualNode(child.cloneNode())) patch(present, child);
    else present.replaceWith(child);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}
