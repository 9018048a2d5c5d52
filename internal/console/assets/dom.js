// Building and updating the page. Strings only ever become text nodes.

export const byID = (id) => document.getElementById(id);

// element("a.note", {href}, ...children). Properties are optional, and false or empty children are left out.
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

// fill sets a node's children. It keeps the unchanged ones, so that a refresh loses no focus, selection or click.
export function fill(parent, nodes) {
  const wanted = nodes.filter(Boolean);
  wanted.forEach((node, index) => {
    const old = parent.children[index];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.children.length > wanted.length) parent.lastElementChild.remove();
}

export const orEmpty = (items, text) => (items.length ? items : [element("li.empty", text)]);

export const badge = (tone, text = tone) => element(`span.state.${tone}`, text);

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

export const between = (from, to) => duration((new Date(to) - new Date(from)) / 1000);

export function clock(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

// onAction runs what the user asked for with its button disabled, and shows why it failed.
export function onAction(action) {
  return async (event) => {
    event.preventDefault();
    const button = event.submitter ?? event.currentTarget;
    const problem = byID("problem");
    button.disabled = problem.hidden = true;
    try {
      await action(event);
    } catch (error) {
      problem.textContent = error.message;
      problem.hidden = false;
    }
    button.disabled = false;
    dispatchEvent(new Event("refresh"));
  };
}
