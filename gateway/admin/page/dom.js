// The only ways in which anything gets onto the page. Strings become text nodes, never markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

// html makes an element from "tag" or "tag.class.class". Children that are empty or false are left out.
export function html(name, ...children) {
  const [tag, ...classes] = name.split(".");
  return build(document.createElement(tag), classes.length ? { class: classes.join(" ") } : {}, children);
}

export const svg = (tag, attributes, ...children) => build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

// fill replaces an element's content only if it differs, so that a selection or a tooltip lasts.
export function fill(id, ...children) {
  const old = byId(id);
  const fresh = build(old.cloneNode(), {}, children);
  if (!fresh.isEqualNode(old)) old.replaceChildren(...fresh.childNodes);
}

// visible shows a control character as its symbol, such as ␂.
export const visible = (text) =>
  text.replace(/\r(?=\n)/g, "").replace(/[\0-\x08\x0b-\x1f]/g, (c) => String.fromCharCode(0x2400 + c.charCodeAt(0))).replace(/\p{Bidi_Control}/gu, "\ufffd");
