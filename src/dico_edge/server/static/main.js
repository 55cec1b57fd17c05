// The page: ask, judge, follow, keep and hand over. address.js holds where the operator is.
import { address, go, HOLD_IDS } from "./address.js";
import { Ask } from "./ask.js";
import { Case } from "./case.js";
import { Follow } from "./follow.js";
import { Judge, useSearch } from "./judge.js";
import { KeepDialog, useKeeper } from "./keep.js";
import { locked, request, useAction, useAnswer } from "./server.js";
import { Banners, erased, notice, status, useErasureOf, useStatus } from "./status.js";
import { Failure, html, render, submitted, useLayoutEffect, useRef } from "./view.js";

function SignIn() {
  const action = useAction();
  const field = useRef();
  const unlock = (json) => action.run(() => request("session", { json }).then(() => (status.set({}), locked.set(false))));
  useLayoutEffect(() => field.current.focus(), []);
  return html`<form class="panel sign-in" onSubmit=${submitted(unlock)}>
    <h1>dico-edge</h1>
    <div class="row ends"><label class="grow">This server's token <input ref=${field} name="token" type="password" required /></label><button class="main">Sign in</button></div>
    <${Failure} error=${action.error} />
  </form>`;
}

const signOut = () => request("session", { method: "DELETE" }).then(
  () => (sessionStorage.clear(), locked.set(true)),
  (error) => notice.set(`You are still signed in. ${error.message}`),
);

function Investigation() {
  const state = address.use();
  const { revision, needs_token } = useStatus();
  const site = useAnswer(revision ?? null, (signal) => request("cameras", { signal }), erased.use());
  const [answer, keeper] = [useSearch(), useKeeper()];
  const view = state.view === "case" ? "case" : state.follow.length ? "follow" : "judge";
  const opened = useRef();
  useErasureOf(HOLD_IDS.flatMap((name) => state[name]));
  useLayoutEffect(() => {
    if (view === "follow") opened.current = state.seen;
    if (view === "judge") [...document.querySelectorAll(".card")].find((card) => card.dataset.id === opened.current)?.firstElementChild.focus();
  }, [view]);
  useLayoutEffect(() => void (document.title = [state.q, "dico-edge"].filter(Boolean).join(" · ")), [state.q]);

  return html`
    <${Ask} site=${site.value} reloadSite=${site.retry} again=${answer.retry}>
      <button type="button" id="case" onClick=${() => go({ view: "case" })}>
        ${keeper.kept ? html`<span>${keeper.kept.name}</span> (${keeper.kept.sightings.length})` : "Cases"}</button>
    <//>
    <${Banners} />
    <${Judge} answer=${answer} site=${site.value} keeper=${keeper} hidden=${view !== "judge"} />
    ${view === "follow" && html`<${Follow} keeper=${keeper} />`}
    ${view === "case" && html`<${Case} keeper=${keeper} />`}
    <${KeepDialog} keeper=${keeper} />
    <footer class="row wrap">
      <span class="grow">A match is a lead for a person to check, not an identification.</span>
      <span class="keys"><kbd>/</kbd> search, arrows move, <kbd>Enter</kbd> follow, <kbd>Y</kbd> them, <kbd>N</kbd> not them, <kbd>K</kbd> keep, <kbd>Esc</kbd> back</span>
      <a href="docs">API</a>
      ${needs_token && html`<button class="small" onClick=${signOut}>Sign out</button>`}
    </footer>`;
}

const Page = () => (locked.use() ? html`<${SignIn} />` : html`<${Investigation} />`);
document.body.replaceChildren();
render(html`<${Page} />`, document.body);
