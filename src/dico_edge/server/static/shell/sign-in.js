// Signing in, with a password or the server's token, and out again.
import { go, NEW_SEARCH } from "../state/address.js";
import { useLoad } from "../state/loading.js";
import { request } from "../state/requests.js";
import { allSaved, useCommand } from "../state/saving.js";
import { forgetEverything, state, update } from "../state/store.js";
import { tellFailure } from "../state/toasts.js";
import { Button, Failure } from "../ui/controls.js";
import { submitted } from "../ui/input.js";
import { html, useLayoutEffect, useRef, useState } from "../ui/preact.js";

// What one user left in this tab is neither shown to the next, nor saved in their name.
async function signIn(json) {
  await request("session", { json });
  const { user } = await request("status");
  if (state.signedInAs !== null && state.signedInAs !== user.name) {
    forgetEverything();
    go({ ...NEW_SEARCH, case: "" }, { replace: true });
  }
  update({ locked: false, signedInAs: user.name });
}

export function SignIn() {
  const command = useCommand();
  const form = useRef();
  const { value: ways, error, retry } = useLoad("ways-in", "", (signal) => request("session", { signal }));
  const [prefersToken, setPrefersToken] = useState(false);
  const usesToken = ways?.token && (prefersToken || !ways.password);
  const usesPassword = ways?.password && !usesToken;
  useLayoutEffect(() => form.current.querySelector("input")?.focus(), [usesToken, usesPassword]);
  return html`<main class="sign-in">
    <form ref=${form} class="panel stack" onSubmit=${submitted((json) => command.run(() => signIn(json)))}>
      <img src="static/icon.svg" alt="" />
      <h1>Sign in to dico-edge</h1>
      ${usesPassword && html`
        <label>Name <input name="user" autocomplete="username" autocapitalize="none" spellcheck=${false} required /></label>
        <label>Password <input name="password" type="password" autocomplete="current-password" required /></label>`}
      ${usesToken && html`<label>This server's token <input name="token" type="password" autocomplete="current-password" required /></label>`}
      <${Failure} error=${command.error} /><${Failure} error=${error} retry=${retry} />
      ${(usesToken || usesPassword) && html`<button class="primary" disabled=${command.isBusy}>Sign in</button>`}
      ${ways && html`<p class="quiet">${usesToken ? "Whoever runs this server has the token." : usesPassword
        ? "An admin can give you an account, or a new password." : "This server has no accounts. Ask whoever runs it to add one."}</p>`}
      ${ways?.token && ways.password && html`<${Button} kind="small plain" onClick=${() => setPrefersToken(!prefersToken)}>
        ${usesToken ? "Use a name and password" : "Use the server's token"}<//>`}
    </form>
  </main>`;
}

export async function signOut() {
  try {
    await allSaved();
    await request("session", { method: "DELETE" });
  } catch (error) {
    return tellFailure(`You are still signed in. ${error.message}`);
  }
  const { signedInAs } = state;
  forgetEverything();
  update({ locked: true, signedInAs });
}
