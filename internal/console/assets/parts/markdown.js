// Turns a model's Markdown into views. The library only splits the text into tokens, and none of its HTML is used. What
// the model wrote can neither run, load nor lead anywhere: HTML, links and images are shown as text.
import { h } from "../core/dom.js";
import { Lexer, Tokenizer } from "../marked/marked.js";
import { codeBlock, direction, prose, revealed } from "./text.js";

/** @import { Child } from "../core/dom.js" */
/** @import { MarkedToken, Token, Tokens } from "../marked/marked.js" */

const parseMilliseconds = 700;
/** No text this short can be slow to parse, so only a busy machine would make it late. */
const shortLength = 4000;
/** An answer is parsed again whenever it grows, which beyond this length would leave no time for the user. */
const longestLength = 200_000;
/** An answer may have any number of texts, so the time for those of one drawing is limited too. */
const drawingMilliseconds = 3000;

let spentMilliseconds = 0;
addEventListener("drawing", () => {
  spentMilliseconds = 0;
});

/** @type {Record<string, string>} */
const entities = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\u00a0", mdash: "—", ndash: "–" };

/** Restrains the two rules with which a short text could fill the browser's memory. */
class PlainTokenizer extends Tokenizer {
  /** A link's definition stays text. Otherwise it would vanish, and its address be repeated at every use. */
  def() {
    return undefined;
  }

  /** @param {string} rest */
  table(rest) {
    const [whole = "", , rule = "", body = ""] = this.rules.block.table.exec(rest) ?? [];
    const [columns, rows] = [rule.match(/-+/g)?.length ?? 0, body.split("\n").length];
    // Short rows are filled up with empty cells.
    if (columns * rows > whole.length) throw new RangeError("the table has more cells than characters");
    return super.table(rest);
  }
}

/** Gives up on text that was made to be slow to parse. The lexer tries these two rules first at each of its steps. */
class HurriedTokenizer extends PlainTokenizer {
  #deadline = performance.now() + parseMilliseconds;

  #checkTime() {
    if (performance.now() > this.#deadline) throw new RangeError("the text takes too long to parse");
  }

  /** @param {string} rest */
  space(rest) {
    this.#checkTime();
    return super.space(rest);
  }

  /** @param {string} rest */
  escape(rest) {
    this.#checkTime();
    return super.escape(rest);
  }
}

/**
 * Text that is too long, too slow to parse, or nested too deeply, is shown as it is.
 * @param {string} text
 */
export function markdown(text) {
  const plain = () => h("div.markdown", prose(text));
  if (text.length > longestLength || spentMilliseconds > drawingMilliseconds) return plain();
  const started = performance.now();
  try {
    const tokenizer = text.length > shortLength ? new HurriedTokenizer() : new PlainTokenizer();
    const tokens = new Lexer({ gfm: true, breaks: true, tokenizer }).lex(text);
    return h("div.markdown", views(tokens, 0));
  } catch {
    return plain();
  } finally {
    spentMilliseconds += performance.now() - started;
  }
}

/**
 * @param {Token[]} tokens
 * @param {number} depth
 * @returns {Child}
 */
function views(tokens, depth) {
  const deepest = 24;
  return tokens.map((token) => (depth > deepest ? token.raw : view(/** @type {MarkedToken} */ (token), depth + 1)));
}

/**
 * @param {MarkedToken} token
 * @param {number} depth
 * @returns {Child}
 */
function view(token, depth) {
  /** @type {(selector: string, part: {text: string, tokens: Token[]}) => Child} */
  const block = (selector, part) => h(selector, { dir: direction(part.text) }, views(part.tokens, depth));
  switch (token.type) {
    case "space":
      return null;
    case "paragraph":
      return block("p", token);
    case "heading":
      return block(`h${Math.min(token.depth + 2, 6)}`, token);
    case "blockquote":
      return block("blockquote", token);
    case "list":
      return h(
        token.ordered ? "ol" : "ul",
        { start: token.ordered && token.start, dir: direction(token.raw) },
        token.items.map((item) => h("li", views(item.tokens, depth))),
      );
    case "table":
      return table(token, depth);
    case "code":
      return codeBlock(token.text, token.lang || "text");
    case "codespan":
      return h("code", { dir: "ltr" }, token.text);
    case "strong":
    case "em":
    case "del":
      return h(token.type, views(token.tokens, depth));
    case "hr":
    case "br":
      return h(token.type);
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "link":
      return token.autolink ? revealed(token.text) : [views(token.tokens, depth), address(token.href)];
    case "image":
      return [`[image: ${token.text}]`, address(token.href)];
    case "html":
      return token.block ? prose(token.text.trimEnd()) : token.text;
    case "text":
      return token.tokens ? views(token.tokens, depth) : withoutEntities(token.text);
    case "escape":
      return token.text;
    default:
      return token.raw;
  }
}

/** @param {string} href */
const address = (href) => [" ", h("bdi.address", { dir: "ltr" }, `(${revealed(href)})`)];

/** @param {string} text */
const withoutEntities = (text) =>
  text.replaceAll(/&([a-z]+);/g, (entity, name) => (Object.hasOwn(entities, name) ? entities[name] : entity));

/**
 * @param {Tokens.Table} token
 * @param {number} depth
 */
function table({ header, rows, raw }, depth) {
  /** @type {(tag: string, cells: Tokens.TableCell[]) => Child} */
  const row = (tag, cells) =>
    h(
      "tr",
      cells.map((cell) => h(tag, { class: cell.align }, views(cell.tokens, depth))),
    );
  return h(
    "div.wide",
    { tabindex: 0, dir: direction(raw) },
    h(
      "table",
      h("thead", row("th", header)),
      h(
        "tbody",
        rows.map((cells) => row("td", cells)),
      ),
    ),
  );
}
