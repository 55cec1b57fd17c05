// The audit log: filtering it, exporting it, and checking its chain.
import { queryOf } from "../state/address.js";
import { useLoad } from "../state/loading.js";
import { request } from "../state/requests.js";
import { useCommand } from "../state/saving.js";
import { Button, Failure, Message } from "../ui/controls.js";
import { Icon } from "../ui/icons.js";
import { submitted } from "../ui/input.js";
import { html, useState } from "../ui/preact.js";
import { capitalised, counted, dayAndTime } from "../ui/words.js";

const PAGE = 100;
const MOST_SHOWN = 5000; // The server's limit.
const ACTIONS = { search: "Searches", refused: "Refused searches", export: "Playing and exports", erase: "Erasures", hold: "Holds", alert: "New alerts", areas: "Masks and zones", "sign in": "Signing in", "wrong password": "Wrong passwords" };

const inWords = (value) => (Array.isArray(value) && value.every((each) => typeof each === "string") ? value.join(", ") : typeof value === "object" ? JSON.stringify(value) : String(value));

function Entry({ time, user, action, detail: { on_behalf_of: asker, address, query, asked = query, reason, case: inCase, ...rest } }) {
  const others = Object.entries(rest).filter(([, value]) => value !== null).map(([name, value]) => `${name.replaceAll("_", " ")}: ${inWords(value)}`);
  return html`<tr>
    <td><time>${dayAndTime(time)}</time></td>
    <td><b>${asker ?? user}</b><p class="quiet">${[asker && `through ${user}`, address].filter(Boolean).join(", ")}</p></td>
    <td>
      ${["refused", "wrong password"].includes(action) ? html`<span class="tag failed">${capitalised(action)}</span>` : capitalised(action)}
      ${asked && html` <b>“${asked}”</b>`}<p class="quiet">${others.join(" · ")}</p>
    </td>
    <td>${reason}${inCase && html`<p class="quiet">case ${inCase}</p>`}</td>
  </tr>`;
}

function Check() {
  const [checks, setChecks] = useState([]);
  const command = useCommand();
  return html`
    <${Button} icon="shield" disabled=${command.isBusy} onClick=${() => command.run(async () => setChecks(await request("audit/check", { seconds: 120 })))}>Check for changes<//>
    <div class="stack whole-row" role="status">
      <${Failure} error=${command.error} />
      ${checks.map(({ intact, entries, faults, last_hash: hash }) => html`<${Message} kind=${intact ? "good" : "bad"}>
        ${intact ? `The chain of ${counted(entries, "entry", "entries")} is unbroken. Somebody who can write to the server's disk could still have rewritten all of it, so note its last hash elsewhere: ${hash}`
          : `The log has been altered. ${faults.slice(0, 3).join(" ")}`}<//>`)}
    </div>`;
}

export function AuditLog() {
  const [filters, setFilters] = useState({});
  const [top, setTop] = useState(PAGE);
  const query = queryOf({ ...filters, top });
  const { value, previous, error, isLoading, retry } = useLoad("audit", query, (signal) => request(`audit?${query}`, { signal }));
  const shown = error ? undefined : (value ?? previous);
  const apply = (fields) => (setFilters(fields), setTop(PAGE), retry());
  const field = (name, label, example) => html`<label class="grow">${label} <input name=${name} placeholder=${example} autocomplete="off" /></label>`;
  return html`<section id="audit" class="panel stack">
    <form class="row wrap ends" onSubmit=${submitted(apply)}>
      ${field("user", "User")}
      <label>What <select name="action">
        <option value="">Everything</option>${Object.entries(ACTIONS).map(([action, words]) => html`<option value=${action}>${words}</option>`)}
      </select></label>
      ${field("since", "Since", "yesterday 18:00")}${field("until", "Until")}${field("words", "With the words")}
      <button class="primary">Filter</button>
    </form>
    <div class="row wrap">
      <a class="button" href="api/audit.csv?${queryOf(filters)}" download="audit.csv"><${Icon} name="download" />Export as CSV</a><${Check} />
    </div>
    <${Failure} error=${error} retry=${retry} />
    ${shown && html`<div class="table" tabindex="0" role="group" aria-label="Entries" aria-busy=${isLoading}><table>
      <thead><tr>${["When", "Who", "What", "Why"].map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
      <tbody>${shown.entries.map((entry) => html`<${Entry} ...${entry} />`)}</tbody>
    </table></div>`}
    ${shown?.entries.length === 0 && html`<p class="quiet">No entry passes these filters.</p>`}
    ${shown?.more && (top < MOST_SHOWN ? html`<${Button} kind="more" onClick=${() => setTop(Math.min(3 * top, MOST_SHOWN))}>Show more<//>`
      : html`<p class="quiet">The export has the rest.</p>`)}
  </section>`;
}
