// Keeping: the case that is open, and choosing or beginning one.
import { address, go } from "./address.js";
import { request, useAction, useAnswer } from "./server.js";
import { notice, status, useErasureOf } from "./status.js";
import { Dialog, Failure, html, submitted, useRef, useState } from "./view.js";
import { moment } from "./words.js";

export const pathOf = (id) => `cases/${encodeURIComponent(id)}`;

export function useKeeper() {
  const id = address.use().case;
  const answer = useAnswer(id || null, (signal) => request(pathOf(id), { signal }), status.use().revision);
  const [waiting, setWaiting] = useState(null); // What to add, once a case has been chosen.
  const turn = useRef(Promise.resolve());
  const kept = answer.stale ? null : answer.value;
  useErasureOf(kept?.sightings.map((seen) => seen.id) ?? []);

  // One at a time, so that the last answer is the latest state.
  function change(path, options) {
    const done = turn.current.then(() => request(`${pathOf(id)}${path}`, options)).then(answer.set);
    turn.current = done.catch(() => {});
    return done;
  }
  const told = (done) => done.catch((error) => notice.set(`The case was not changed. ${error.message}`));
  const holds = (sighting) => Boolean(kept?.sightings.some((seen) => seen.id === sighting));
  const keep = (ids, found) => (id && !answer.error ? told(change("/sightings", { json: { ids, ...found } })) : setWaiting({ ids, ...found }));
  const remove = (sighting) => told(change(`/sightings/${encodeURIComponent(sighting)}`, { method: "DELETE" }));
  const toggle = (sighting, found) => (holds(sighting) ? remove(sighting) : keep([sighting], found));
  return { kept, answer, saved: () => turn.current, waiting, setWaiting, change, holds, keep, remove, toggle };
}

export function ChooseCase({ onChosen }) {
  const { value, error, retry } = useAnswer("cases", (signal) => request("cases", { signal }));
  const action = useAction();
  const begin = (json) => action.run(async () => onChosen((await request("cases", { json })).id));
  return html`
    <form class="row wrap ends" onSubmit=${submitted(begin)}>
      <label class="grow">Name of a new case <input name="name" required maxlength="200" autocomplete="off" autofocus /></label>
      <label>Reference <input name="reference" maxlength="200" autocomplete="off" /></label>
      <button class="main" disabled=${action.busy}>Begin the case</button>
    </form>
    <${Failure} error=${action.error} /><${Failure} error=${error} retry=${retry} />
    ${value?.length > 0 && html`<h3>Or carry on with</h3>
      <ul class="case-list">${value.map((each) => html`<li><button onClick=${() => action.run(() => onChosen(each.id))}>
        <b>${each.name}</b> ${each.reference} <span class="quiet">${moment(each.created)}</span></button></li>`)}</ul>`}`;
}

export function KeepDialog({ keeper }) {
  async function keepIn(id) {
    await request(`${pathOf(id)}/sightings`, { json: keeper.waiting });
    keeper.setWaiting(null);
    go({ case: id }, { replace: true });
    keeper.answer.retry();
  }
  return keeper.waiting && html`<${Dialog} title="Keep in which case?" onClose=${() => keeper.setWaiting(null)}><${ChooseCase} onChosen=${keepIn} /><//>`;
}
