// The page. state/ holds the one store, and the one way to load and to save. ui/ holds what views share, shell/ what
// surrounds them, and search/, route/, cases/, inbox/ and admin/ a view each.
import { AdminView } from "./admin/admin-view.js";
import { CaseList, KeepDialog } from "./cases/case-list.js";
import { CaseView } from "./cases/case-view.js";
import { ExportView } from "./cases/export-view.js";
import { useOpenCase } from "./cases/open-case.js";
import { InboxView, MatchPopUp } from "./inbox/inbox-view.js";
import { inbox, useInbox } from "./inbox/matches.js";
import { RouteView } from "./route/route-view.js";
import { PhotoIntake } from "./search/photo.js";
import { SearchView } from "./search/search-view.js";
import { useSearch } from "./search/searching.js";
import { useSecondLook } from "./search/second-look.js";
import { Banners } from "./shell/site-status.js";
import { SignIn } from "./shell/sign-in.js";
import { TopBar } from "./shell/top-bar.js";
import { go, NEW_SEARCH, TO_RESULTS, viewOf } from "./state/address.js";
import { loaded } from "./state/loading.js";
import { may, status, useErasures, useSite } from "./state/site.js";
import { state, useStore } from "./state/store.js";
import { undo } from "./state/toasts.js";
import { Button, Empty } from "./ui/controls.js";
import { Toast } from "./ui/dialog.js";
import { ignoreDoubleClicks, isTyping, useShortcut, useWindowEvent } from "./ui/input.js";
import { html, render, useErrorBoundary, useLayoutEffect } from "./ui/preact.js";

const VIEWS = { search: SearchView, route: RouteView, case: CaseView, cases: CaseList, export: ExportView, inbox: InboxView, admin: AdminView };
const LEAST_ROLES = { case: "operator", cases: "operator", export: "operator", inbox: "operator", admin: "admin" };

// A fault in one view leaves the rest of the page working, and unsaved edits on their way.
function View({ name, ...properties }) {
  const [error, reset] = useErrorBoundary((cause) => reportError(cause));
  if (name in LEAST_ROLES && !may(LEAST_ROLES[name])) {
    return html`<main>${status().user && html`<${Empty} icon="shield" title="Your role does not include this screen">
      <${Button} onClick=${() => go(NEW_SEARCH)}>Go to the search<//>
    <//>`}</main>`;
  }
  if (!error) return html`<${VIEWS[name]} ...${properties} />`;
  return html`<main><${Empty} icon="warning" title="This screen could not be shown">
    <${Button} onClick=${() => (go(NEW_SEARCH), reset())}>Begin a new search<//>
  <//></main>`;
}

function Investigation() {
  const { address } = state;
  const view = viewOf(address);
  useSite();
  useInbox();
  const search = useSecondLook(useSearch(view === "search"));
  const openCase = useOpenCase();
  const people = [...(loaded("search")?.result.people ?? []), ...(loaded("look-alikes")?.people ?? [])];
  useErasures([...people.flatMap((person) => person.sightings), ...state.shownRoute.map((seen) => seen.id)]);

  useShortcut("/", () => {
    go(TO_RESULTS); // The search's view takes the focus when it opens.
    document.querySelector("[name=q]")?.focus();
    document.querySelector("[name=q]")?.select();
  });
  useWindowEvent("keydown", (event) => {
    if (event.key === "z" && (event.ctrlKey || event.metaKey) && !isTyping(event)) undo();
  });
  const unjudged = inbox().new;
  useLayoutEffect(() => {
    document.title = `${unjudged ? `(${unjudged}) ` : ""}${[address.q, "dico-edge"].filter(Boolean).join(" · ")}`;
  }, [address.q, unjudged]);

  return html`
    <${TopBar} view=${view} />
    <${Banners} />
    <${View} key=${view} name=${view} search=${search} openCase=${openCase} />
    <${PhotoIntake} />
    ${state.awaitingCase && html`<${KeepDialog} />`}
    ${view !== "inbox" && html`<${MatchPopUp} />`}
    ${!state.openDialogs && html`<${Toast} />`}`;
}

function Page() {
  useStore();
  return state.locked ? html`<${SignIn} />` : html`<${Investigation} />`;
}

ignoreDoubleClicks();
document.body.replaceChildren();
render(html`<${Page} />`, document.body);
