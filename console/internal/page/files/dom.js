// Builds and updates elements. A string is only ever a text node or an attribute's value.

/**
 * @param {string} name a tag, and then its classes, each after a dot
 * @param {Attributes} [attributes] "data-key" tells siblings apart for {@link patch}
 * @param {Child[]} children
 * @returns {Element}
 */
export function el(name, attributes = {}, ...children) {
  return build("http://www.w3.org/1999/xhtml", name, attributes, children);
}

/** @type {typeof el} */
export function svg(name, attributes = {}, ...children) {
  return build("http://www.w3.org/2000/svg", name, attributes, children);
}

/** @type {(namespace: string, name: string, attributes: Attributes, children: Child[]) => Element} */
function build(namespace, name, attributes, children) {
  const [tag, ...classes] = name.split(".").filter(Boolean);
  const element = document.createElementNS(namespace, tag);
  if (classes.length) element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, key, value);
    else if (value !== undefined && value !== false) element.setAttribute(key, value === true ? "" : String(value));
  }
  for (const child of nodes(children)) element.append(child);
  return element;
}

/** @type {(child: Child) => Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (!child) return [];
  return [typeof child === "string" ? document.createTextNode(child) : child];
}

/**
 * Gives an element new content, and keeps every node that it can, so that focus,
 * selection, scrolling and open details outlast a redraw.
 * @type {(parent: Node, content: Child) => void}
 */
export function patch(parent, content) {
  const present = identify([...parent.childNodes]);
  const wanted = identify(nodes(content));
  for (const [id, node] of present) {
    if (!wanted.has(id)) parent.removeChild(node);
  }
  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const [id, fresh] of wanted) {
    const node = present.get(id) ?? fresh;
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (node !== fresh) update(node, fresh);
  }
}

/**
 * Names siblings by their tag and their key or first class, and numbers those that are alike.
 * @type {(siblings: Node[]) => Map<string, Node>}
 */
function identify(siblings) {
  const seen = new Map();
  return new Map(siblings.map((node) => {
    const kind = `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") ?? node.classList[0] : ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${kind} ${seen.get(kind)}`, node];
  }));
}

const handlers = ["onclick", "oninput", "onsubmit", "ontoggle"];

/** @type {(node: Node, fresh: Node) => void} */
function update(node, fresh) {
  if (!(node instanceof Element && fresh instanceof Element)) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of handlers) Reflect.set(node, name, Reflect.get(fresh, name));
  const field = node instanceof HTMLInputElement || node instanceof HTMLSelectElement;
  const value = field && Reflect.get(fresh, "value");
  patch(node, [...fresh.childNodes]);
  if (field && node.value !== value) node.value = value;
}
