// The form that asks for a token.
import { h } from "../core/dom.js";
import { redraw } from "../core/screen.js";
import { session, signIn } from "../core/session.js";

/** @param {SubmitEvent & {target: HTMLFormElement}} event */
async function onsubmit(event) {
  event.preventDefault();
  const field = event.target.token;
  session.problem = await signIn(field.value);
  field.select();
  redraw();
}

export const signInForm = () =>
  h(
    "form.card.sign-in",
    { onsubmit },
    h("img", { src: "assets/logo.svg", alt: "" }),
    h("h1", "Sign in to Turnpike"),
    h(
      "p.muted",
      ["The operator's token is ", h("code", "TURNPIKE_HTTP_TOKEN"), ", or else the file ", h("code", "http-token")],
      " in the data folder.",
    ),
    h("input", {
      name: "token",
      type: "password",
      "aria-label": "Token",
      placeholder: "Token",
      autocomplete: "current-password",
      required: true,
      autofocus: true,
    }),
    h("button.primary", "Sign in"),
    session.problem && h("p.notice.failed", { role: "alert" }, session.problem),
  );
