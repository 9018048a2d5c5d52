// What surrounds every page: the header, and the messages about the connection.
import { link } from "../core/address.js";
import { h } from "../core/dom.js";
import { clock } from "../core/format.js";
import { noticeList } from "../core/notices.js";
import { live } from "../core/refresh.js";
import { signOut } from "../core/session.js";
import { badge } from "./widgets.js";

/** @import { View } from "../core/dom.js" */
/** @import { Page } from "../core/refresh.js" */

/** @param {Page} page */
export function shell(page) {
  const skip = () => document.querySelector("main")?.focus();
  return [
    h("button.skip", { onclick: skip }, "Skip to the page"),
    h(
      "header",
      h(
        "div.bar",
        h("a.brand", { href: link("") }, h("img", { src: "assets/logo.svg", alt: "" }), "Turnpike"),
        navigation(page.section),
        h("span.connection", { role: "status" }, connectionBadge()),
        h("a.button", { href: link("conversation") }, "New chat"),
        h("button.quiet.sign-out", { onclick: () => signOut() }, "Sign out"),
      ),
      live.outage && outage(),
    ),
    h(
      "main",
      { tabindex: -1, class: live.outage && "stale" },
      live.refusal && h("p.notice.failed", { role: "alert" }, live.refusal),
      page.view(),
    ),
    noticeList(),
  ];
}

/** @param {string} section */
function navigation(section) {
  const waiting = live.approvals?.length ?? 0;
  /** @type {(name: string, label: string, count?: number) => View} */
  const item = (name, label, count = 0) =>
    h(
      "a",
      { key: name, href: link(name), "aria-current": name === section && "page" },
      label,
      count > 0 && h("span.count", { "aria-label": `${count} waiting` }, count),
    );
  return h(
    "nav",
    { "aria-label": "Pages" },
    live.operator !== false && item("", "Overview"),
    item("turns", "Turns"),
    item("approvals", "Approvals", waiting),
    item("usage", "Usage"),
    item("start", "Set up"),
  );
}

function connectionBadge() {
  if (live.outage) return badge("failed", "Reconnecting");
  return live.readAt ? badge("succeeded", "Live") : badge("cancelled", "Connecting");
}

const outage = () =>
  h("p.outage", { role: "alert" }, live.outage, live.readAt && ` What you see is from ${clock(live.readAt)}.`);
