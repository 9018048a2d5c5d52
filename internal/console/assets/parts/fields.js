// Fields for a page's filters, which live in its address, and the field that names a model.
import { changeFilters } from "../core/address.js";
import { get } from "../core/api.js";
import { h } from "../core/dom.js";

/** @import { Filters } from "../core/address.js" */
/** @import { Child } from "../core/dom.js" */
/** @typedef {Event & {target: HTMLInputElement}} Typed */

/** @param {Child[]} fields */
export const filterBar = (...fields) =>
  h("form.filters", { role: "search", onsubmit: (/** @type {Event} */ event) => event.preventDefault() }, fields);

/**
 * @param {Filters} filters
 * @param {string} name
 * @param {string} label
 */
export function textFilter(filters, name, label, type = "search") {
  const oninput = (/** @type {Typed} */ { target }) => changeFilters({ [name]: target.value });
  const value = filters[name] ?? "";
  return h("input", {
    key: name,
    name,
    type,
    value,
    oninput,
    placeholder: label,
    "aria-label": label,
    autocomplete: "off",
  });
}

/**
 * @param {Filters} filters
 * @param {string} name
 * @param {string} label
 * @param {string[][]} choices each is a value and its label. The empty value is the default
 */
export function choiceFilter(filters, name, label, choices) {
  const value = filters[name] ?? "";
  const all = choices.some(([known]) => known === value) ? choices : [...choices, [value, value]];
  const onchange = (/** @type {Typed} */ { target }) => changeFilters({ [name]: target.value });
  const options = all.map(([choice, text]) => h("option", { key: choice, value: choice }, text));
  return h("select", { key: name, name, value, onchange, "aria-label": label }, options);
}

/** @type {string[]} */
let models = [];

/**
 * Reads the names that model fields suggest. The default model comes first.
 * @param {AbortSignal} signal
 */
export async function loadModels(signal) {
  /** @type {API.ModelList} */
  const { data } = await get("v1/models", {}, signal);
  models = data.map(({ id }) => id).filter((id) => !/^stateless(:|$)/.test(id));
}

export const firstModel = () => models[0] ?? "";

/**
 * @param {{model: string}} state holds what is typed
 * @param {string} label
 * @param {string} placeholder
 */
export function modelField(state, label, placeholder) {
  const oninput = (/** @type {Typed} */ { target }) => {
    state.model = target.value;
  };
  return h("input.model", { list: "models", value: state.model, oninput, placeholder, "aria-label": label });
}

/** A page that has model fields shows this once. */
export const modelSuggestions = () =>
  h(
    "datalist",
    { id: "models" },
    models.map((value) => h("option", { key: value, value })),
  );
