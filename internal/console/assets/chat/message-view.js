// What a caller sent: the message with its images, files and tool results, and what it gave the model beforehand.
import { turnLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { compact, counted } from "../core/format.js";
import { codeBlock, prose, revealed } from "../parts/text.js";
import { folded } from "../parts/widgets.js";
import { callView, resultView } from "./tool-view.js";

/** @import { View } from "../core/dom.js" */

/** A request never changes, and may be large. @type {WeakMap<API.Request, View>} */
const views = new WeakMap();

/** @param {API.Request} request */
export function requestView(request) {
  const { message, images = [], files = [], toolResults = [], history = [], fork } = request;
  const view =
    views.get(request) ??
    h(
      "div.request",
      fork &&
        h("p.divider", h("span", "Forked from ", h("a", { href: turnLink(fork) }, "a turn of another conversation"))),
      history.length > 0 &&
        folded(`${counted(history.length, "earlier message")} came with it`, history.map(earlierMessage), {
          class: "aside",
        }),
      toolResults.map(resultView),
      bubble(message, images.map(imageView), files.map(fileView)),
    );
  views.set(request, view);
  return view;
}

/**
 * @param {string} text
 * @param {View[]} images
 * @param {View[]} files
 */
export function bubble(text, images = [], files = []) {
  if (!text && images.length + files.length === 0) return null;
  return h("div.bubble", images.length > 0 && h("div.images", images), files, text && prose(text));
}

/** @param {string} system */
export const systemView = (system) => folded("System prompt", prose(system), { class: "aside" });

/** @param {API.Message} message */
const earlierMessage = ({ role, content, toolCalls = [], toolResults = [], files = [] }) =>
  h(
    "div.earlier",
    h("b", role),
    toolResults.map(resultView),
    files.map(fileView),
    prose(content),
    toolCalls.map(callView),
  );

/**
 * @param {API.Image} image
 * @param {number} index
 */
function imageView({ mimeType, data }, index) {
  const onclick = (/** @type {{currentTarget: HTMLElement}} */ { currentTarget }) => {
    currentTarget.ariaPressed = String(currentTarget.ariaPressed !== "true");
  };
  const image = h("img", { src: `data:${mimeType};base64,${data}`, alt: `Image ${index + 1} of the message` });
  return h("button.image", { onclick, "aria-pressed": "false", title: "Enlarge" }, image);
}

/** @param {API.File} file */
function fileView({ name, data }) {
  const mostShown = 100_000;
  const binary = atob(data ?? "");
  const bytes = () => Uint8Array.from(binary, (character) => character.charCodeAt(0));
  const save = () => {
    // With any other type, a browser might open the file as a page of this origin.
    const href = URL.createObjectURL(new Blob([bytes()], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    URL.revokeObjectURL(href);
  };
  const readable = !binary.startsWith("%PDF-") && binary.length <= mostShown;
  return folded(
    [h("bdi", revealed(name)), h("span.note", `${compact(binary.length)} bytes`)],
    [readable && codeBlock(new TextDecoder().decode(bytes()), name), h("button.small", { onclick: save }, "Download")],
    { class: "file" },
  );
}
