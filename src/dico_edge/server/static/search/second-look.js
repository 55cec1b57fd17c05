// A second look by a larger model. The plain answer stays on screen, and in use, until the better one has come.
import { browses, queryOf, searchOf } from "../state/address.js";
import { useLoad } from "../state/loading.js";
import { request } from "../state/requests.js";
import { Button, Failure } from "../ui/controls.js";
import { html, useState } from "../ui/preact.js";
import { askedOf, topOf } from "./searching.js";

const SECONDS = 3600; // The first one on a server downloads the model.

async function lookAgain(plain, signal) {
  const { address } = plain;
  const { query, body } = askedOf(address);
  const rest = queryOf({ top: topOf(address) + address.unlike.length, people: true, sort: address.sort, thorough: true });
  return { ...plain, result: await request(`search?${[query, rest].filter(Boolean).join("&")}`, { body, signal, seconds: SECONDS }) };
}

// Wraps what `useSearch` gives. A second look holds for the search that it was asked for, also after "Show more".
export function useSecondLook(search) {
  const [askedFor, setAskedFor] = useState(null);
  const plain = search.value;
  const isOn = Boolean(plain) && askedFor === searchOf(plain.address);
  const key = isOn ? `${askedFor} ${topOf(plain.address)}` : null;
  const look = useLoad("second-look", key, (signal) => lookAgain(plain, signal), { version: plain });
  const toggle = () => setAskedFor(isOn ? null : searchOf(plain.address));
  return { ...search, value: look.value ?? plain, secondLook: { ...look, isOn, toggle } };
}

function LookProgress() {
  const { value } = useLoad("second-look-progress", "", (signal) => request("second-look", { signal }), { every: () => 0.5 });
  if (value?.stage === "preparing") return html`<progress /> Preparing a second look. The first time, this takes minutes.`;
  if (!value?.total) return html`<progress /> Taking a second look…`;
  return html`<progress value=${value.done} max=${value.total} /> Taking a second look: ${value.done} of ${value.total}`;
}

export function SecondLook({ search: { value, secondLook: look } }) {
  if (!value || browses(value.address) || !value.result.hits.length) return null;
  const isTaken = value.result.hits.some((hit) => "second" in hit.levels);
  const label = !look.isOn ? "Take a second look" : look.isLoading ? "Stop waiting" : "Back to the first answer";
  return html`
    <div class="row wrap">
      <${Button} icon="search" kind="small" onClick=${look.toggle}>${label}<//>
      <span class="quiet" role="status">${look.isLoading ? html`<${LookProgress} />` : isTaken && "Ranked again after a second look."}</span>
    </div>
    <${Failure} error=${look.error} retry=${look.retry} />`;
}
