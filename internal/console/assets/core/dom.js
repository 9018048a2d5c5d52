// Describes the page as a tree of views, and makes the document match it. An element that stays is updated in place, so
// it keeps its focus, its selection and a click that has begun. Strings only ever become text and attributes.

/** @typedef {string | number | boolean | null | undefined} Plain */
/** @typedef {Record<string, Plain | ((event: any) => unknown)>} Props */
/** @typedef {View | Plain | Child[]} Child */

const svgTags = new Set(["svg", "rect", "title"]);

/** The user changes these, so they are compared with the element and not with the view before. */
const liveProps = new Set(["value", "checked", "indeterminate"]);

export class View {
  /**
   * @param {string} selector
   * @param {Props} props
   * @param {Child[]} children
   */
  constructor(selector, props, children) {
    this.selector = selector;
    this.props = props;
    this.children = children;
  }
}

/**
 * Describes an element, as in h("a.note", {href}, "text"). The props are optional. They are attributes, but for `key`,
 * which tells a row from its siblings, and for handlers such as `onclick`. Booleans and empty children are left out.
 * @param {string} selector a tag, and the classes that never change
 * @param {Props | Child} [first]
 * @param {Child[]} children
 */
export function h(selector, first, ...children) {
  const isProps = typeof first === "object" && first !== null && !Array.isArray(first) && !(first instanceof View);
  return isProps ? new View(selector, first, children) : new View(selector, {}, [first, ...children]);
}

/** @type {WeakMap<Node, string>} */
const identities = new WeakMap();
/** @type {WeakMap<Node, View>} */
const drawn = new WeakMap();

/**
 * Makes an element's children match the views.
 * @param {Element} parent
 * @param {Child} children
 */
export function patch(parent, children) {
  const present = new Map([...parent.childNodes].map((node) => [identities.get(node), node]));
  /** @type {Map<string, number>} */
  const repeats = new Map();
  const nodes = flatten(children).map((view) => {
    const kind = typeof view === "string" ? "" : `${view.selector} ${view.props.key ?? ""}`;
    repeats.set(kind, (repeats.get(kind) ?? 0) + 1);
    const identity = `${repeats.get(kind)} ${kind}`;
    const node = present.get(identity) ?? create(view);
    identities.set(node, identity);
    update(node, view);
    return node;
  });
  const wanted = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!wanted.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Child} child
 * @returns {(View | string)[]}
 */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (typeof child === "number") return [String(child)];
  return child && child !== true ? [child] : [];
}

/**
 * @param {View | string} view
 * @returns {ChildNode}
 */
function create(view) {
  if (typeof view === "string") return new Text();
  const [tag] = view.selector.split(".");
  return svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

/**
 * @param {Node} node
 * @param {View | string} view
 */
function update(node, view) {
  if (typeof view === "string") {
    if (node.nodeValue !== view) node.nodeValue = view;
    return;
  }
  const before = drawn.get(node);
  if (before === view || !(node instanceof Element)) return;
  drawn.set(node, view);
  patch(node, view.children); // A select needs its options before its value.
  const classes = [...view.selector.split(".").slice(1), view.props.class].filter(Boolean).join(" ");
  if (classes !== (node.getAttribute("class") ?? "")) node.setAttribute("class", classes);
  for (const name of Object.keys({ ...before?.props, ...view.props })) {
    const value = view.props[name];
    if (name === "key" || name === "class") continue;
    if (name.startsWith("on") || liveProps.has(name)) {
      if (Reflect.get(node, name) !== value) Reflect.set(node, name, value);
    } else if (value !== before?.props[name]) {
      setAttribute(node, name, value);
    }
  }
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {Props[string]} value
 */
function setAttribute(element, name, value) {
  if (value === false || value === null || value === undefined) element.removeAttribute(name);
  else element.setAttribute(name, String(value));
}
