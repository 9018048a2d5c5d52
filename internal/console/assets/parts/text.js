// Shows what users and models wrote: as prose in its own direction, or character for character.
import { h } from "../core/dom.js";
import { tell, warn } from "../core/notices.js";

const rightToLeft = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;

/**
 * Returns the direction of most of a text's words. The browser's own dir="auto" goes by the first letter alone, which
 * is wrong for an Arabic sentence that opens with a Latin name.
 * @param {string} text
 */
export function direction(text) {
  const words = text.slice(0, 1000).match(/[\p{L}\p{M}]+/gu) ?? [];
  return words.filter((word) => rightToLeft.test(word)).length * 2 >= Math.max(words.length, 1) ? "rtl" : "ltr";
}

/** @param {string} text is shown with its line breaks, and each paragraph in its own direction */
export function prose(text) {
  return pieces(text).map((piece) => h("p.prose", { dir: direction(piece) }, piece));
}

/** @param {string} text */
function pieces(text) {
  const longText = 100_000;
  // As a long text grows, the browser then lays out only its last piece again.
  if (text.length > longText) return text.match(/.{1,8000}[^\n]*\n?/gs) ?? [];
  return rightToLeft.test(text) ? text.split(/(?<=\n\n)(?!\n)/) : [text];
}

/** @param {string} text is cut to one line, and cannot reorder the text around it */
export const oneLine = (text) => h("bdi.clip", { dir: direction(text) }, text);

/**
 * Spells out the characters that are invisible or that reorder others, with which a command could look like another.
 * @param {string} text
 */
export const revealed = (text) => text.replaceAll(/(?![\n\t]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, spelled);

/**
 * Also spells out what is harmless in other text but changes a command: a space that is no plain one, a letter or a
 * mark that has no shape, and the carriage return that keeps a backslash from joining two lines.
 * @param {string} text
 */
export const fullyRevealed = (text) =>
  text.replaceAll(/(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]/gu, spelled);

/** @param {string} character */
const spelled = (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`;

/** @param {string} text is shown as it is, and if it holds a diff, with the changed lines in colour */
export function verbatim(text) {
  const mostColoured = 100_000;
  const isDiff = text.length < mostColoured && /^(@@|\+)/m.test(text);
  const tone = (/** @type {string} */ line) => ({ "+": "added", "-": "removed", "@": "muted" })[line[0]];
  const lines = isDiff ? text.split("\n").map((line) => h("span.line", { class: tone(line) }, line, "\n")) : text;
  return h("pre", { dir: "ltr" }, lines);
}

/**
 * @param {string} text
 * @param {string} label names the language, or what the text is
 */
export const codeBlock = (text, label) =>
  h("div.code", h("div.code-head", h("span.clip", label), copyButton(text)), verbatim(revealed(text)));

/** @param {string} text */
export function copyButton(text, label = "Copy") {
  const onclick = async () => ((await copy(text)) ? tell("Copied.") : warn("The browser refused to copy."));
  return h("button.quiet.small", { type: "button", onclick }, label);
}

/** @param {string} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that came over plain HTTP from another host has only the older way.
    const fill = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    return copied;
  }
}
