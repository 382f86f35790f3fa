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

// keyed names an element among its siblings, so that fill can follow it as they come and go.
export const keyed = (key, element) => build(element, { "data-key": key }, []);

// button makes a button that runs the action of that name in app.js.
export const button = (action, label) => build(html("button", label), { type: "button", "data-action": action }, []);

// withCode shows what stands between backticks as code. It is for the page's and the daemon's own advice.
export const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? html("code", part) : part));

export const byId = (id) => document.getElementById(id);

// fill gives an element new content. It changes only what differs, so that the keyboard's focus, a selection,
// a scroll position and an open row all last.
export const fill = (id, ...children) => patchChildren(byId(id), html("div", children));

function patchChildren(old, fresh) {
  const keysOf = (parent) => {
    let unnamed = 0;
    return new Map([...parent.childNodes].map((node) => [node.dataset?.key ?? `${node.nodeName} ${unnamed++}`, node]));
  };
  const [had, wanted] = [keysOf(old), keysOf(fresh)];
  const left = new Set([...had].filter(([key]) => !wanted.has(key)).map(([, node]) => node));
  // A row that has the focus stays, even when newer ones have pushed it off its list.
  for (const node of left) if (!(node.nodeName === "DETAILS" && node.contains(document.activeElement))) node.remove();
  let next = old.firstChild;
  for (const [key, node] of wanted) {
    const kept = had.get(key);
    while (kept && left.has(next)) next = next.nextSibling;
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept && !kept.isEqualNode(node)) patch(kept, node);
  }
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patchChildren(old, fresh);
}

// visible shows a control character as its symbol, such as ␂.
export const visible = (text) =>
  text.replace(/\r(?=\n)/g, "").replace(/[\0-\x08\x0b-\x1f]/g, (c) => String.fromCharCode(0x2400 + c.charCodeAt(0))).replace(/\p{Bidi_Control}/gu, "\ufffd");
