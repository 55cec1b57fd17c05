// Signing in with the server's token, and out again.
import { request } from "../state/requests.js";
import { allSaved, useCommand } from "../state/saving.js";
import { forgetEverything, update } from "../state/store.js";
import { tellFailure } from "../state/toasts.js";
import { Failure } from "../ui/controls.js";
import { submitted } from "../ui/input.js";
import { html, useLayoutEffect, useRef } from "../ui/preact.js";

export function SignIn() {
  const command = useCommand();
  const field = useRef();
  const signIn = (json) => command.run(() => request("session", { json }).then(() => update({ locked: false })));
  useLayoutEffect(() => field.current.focus(), []);
  return html`<main class="sign-in">
    <form class="panel stack" onSubmit=${submitted(signIn)}>
      <img src="static/icon.svg" alt="" />
      <h1>Sign in to dico-edge</h1>
      <label>This server's token <input ref=${field} name="token" type="password" autocomplete="current-password" required /></label>
      <${Failure} error=${command.error} />
      <button class="primary" disabled=${command.isBusy}>Sign in</button>
      <p class="quiet">Whoever runs this server has the token.</p>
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
  forgetEverything();
  update({ locked: true });
}
