// Adding, changing and removing users. These are commands and not edits, so that no password waits in the tab's storage.
import { toggled } from "../state/address.js";
import { refresh, useLoad } from "../state/loading.js";
import { path, request } from "../state/requests.js";
import { useCommand } from "../state/saving.js";
import { site, status } from "../state/site.js";
import { tell } from "../state/toasts.js";
import { Button, Failure, Message } from "../ui/controls.js";
import { Dialog } from "../ui/dialog.js";
import { submitted } from "../ui/input.js";
import { html, useState } from "../ui/preact.js";
import { capitalised } from "../ui/words.js";

const ROLES = {
  viewer: "searches and plays",
  operator: "also keeps cases, sets alerts and exports with others blurred",
  admin: "also exports unblurred, erases, and manages users and masks",
};
const POLL_SECONDS = 5;

const PasswordField = ({ label, required }) => html`<label>${label}
  <input name="password" type="password" minlength="8" maxlength="1024" autocomplete="new-password" required=${required} /></label>`;

function CameraChoice({ cameras, onChange }) {
  const [typed, setTyped] = useState("");
  const wholeSites = status().sites.length ? ["local", ...status().sites].map((name) => `${name}/*`) : [];
  const known = [...new Set([...wholeSites, ...site().cameras.map(({ camera }) => camera.replace(/^local\//, "")), ...(cameras ?? [])])];
  function addTyped() {
    if (typed.trim()) onChange([...new Set([...(cameras ?? []), typed.trim()])]);
    setTyped("");
  }
  const toggle = (name) => onChange(toggled(cameras ?? [], name));
  return html`<fieldset>
    <legend>Cameras</legend>
    <div class="row wrap choices">
      <${Button} aria-pressed=${!cameras} onClick=${() => onChange(null)}>All cameras<//>
      ${known.map((name) => html`<${Button} aria-pressed=${Boolean(cameras?.includes(name))} onClick=${() => toggle(name)}>${name.replace(/^(.*)\/\*$/, "All of $1")}<//>`)}
      <input class="small" aria-label="Another camera" placeholder="Another camera…" value=${typed} onInput=${({ target }) => setTyped(target.value)}
        onBlur=${addTyped} onKeyDown=${(event) => event.key === "Enter" && (event.preventDefault(), addTyped())} />
    </div>
  </fieldset>`;
}

// With no `user`, it adds one.
function UserDialog({ user, onClose }) {
  const isFirst = !status().user.name;
  const [cameras, setCameras] = useState(user?.cameras ?? null);
  const command = useCommand();
  async function send({ name, role, password }) {
    const json = { name, role, cameras, password: password || null };
    await (user ? request(path`users/${user.name}`, { method: "PUT", json }) : request("users", { json }));
    if (user && password) await request(path`users/${user.name}/password`, { method: "PUT", json });
    onClose();
    tell(user ? `Saved. It holds for ${user.name} from now.` : `Added ${name.trim()}.`);
    ["users", "status"].forEach(refresh);
  }
  return html`<${Dialog} title=${user?.name ?? "Add a user"} onClose=${onClose}>
    <form class="stack" onSubmit=${submitted((fields) => command.run(() => send(fields)))}>
      ${isFirst && html`<${Message}>Once there is a user, everybody has to sign in. So begin with yourself, as an admin.<//>`}
      ${!user && html`<label>Name <input name="name" required maxlength="100" autocomplete="off" autocapitalize="none" autofocus /></label>`}
      <${PasswordField} label=${user ? "New password, which signs them out" : "Password, unless it is for a program or single sign-on"} required=${isFirst} />
      <fieldset>
        <legend>Role</legend>
        ${Object.entries(ROLES).map(([role, does]) => html`<label class="check">
          <input type="radio" name="role" value=${role} defaultChecked=${role === (user?.role ?? (isFirst ? "admin" : "viewer"))} />
          <span><b>${capitalised(role)}</b> <span class="quiet">${does}</span></span>
        </label>`)}
      </fieldset>
      <${CameraChoice} cameras=${cameras} onChange=${setCameras} />
      <${Failure} error=${command.error} />
      <div class="row right">
        <${Button} onClick=${onClose}>Cancel<//>
        <button class="primary" disabled=${command.isBusy || cameras?.length === 0}>${user ? "Save" : "Add"}</button>
      </div>
    </form>
  <//>`;
}

export function Users() {
  const { value: users = [], error, retry, isLoading } = useLoad("users", "", (signal) => request("users", { signal }), { every: () => POLL_SECONDS });
  const [[editing], setEditing] = useState([]); // The user, or null for a new one.
  const [made, setMade] = useState(null);
  const command = useCommand();
  const run = (question, work) => (!question || confirm(question)) && command.run(() => work().then(() => refresh("users")));
  const remove = ({ name }) => run(`Remove ${name}? They are signed out at once. Their entries stay in the log.`, () => request(path`users/${name}`, { method: "DELETE" }));
  const makeToken = ({ name, has_token: hasToken }) => run(hasToken && `Make a new token for ${name}? The last one stops working.`,
    async () => setMade({ name, ...(await request(path`users/${name}/token`, { method: "POST" })) }));
  return html`<section id="users" class="panel stack">
    <div class="row"><h2 class="grow">Users</h2><${Button} icon="plus" kind="primary" onClick=${() => setEditing([null])}>Add a user<//></div>
    <${Failure} error=${error} retry=${retry} /><${Failure} error=${command.error} />
    ${!users.length && !isLoading && !error && html`<p class="quiet">There are none, so the log cannot say who searched.</p>`}
    <ul class="rows">${users.map((user) => html`<li key=${user.name} aria-label=${user.name}>
      <div class="grow">
        <b>${user.name}</b> <span class="tag">${capitalised(user.role)}</span>
        <p class="quiet">${user.cameras ? `Only ${user.cameras.join(", ")}` : "All cameras"}${!user.has_password && " · no password"}${user.has_token && " · has a token"}</p>
      </div>
      <${Button} kind="small" onClick=${() => setEditing([user])}>Change<//>
      <${Button} kind="small" onClick=${() => makeToken(user)}>New token<//>
      <${Button} kind="small danger" disabled=${user.name === status().user.name} onClick=${() => remove(user)}>Remove<//>
    </li>`)}</ul>
    ${editing !== undefined && html`<${UserDialog} user=${editing} onClose=${() => setEditing([])} />`}
    ${made && html`<${Dialog} title="A token for ${made.name}" onClose=${() => setMade(null)}>
      <p>A program that has it acts as ${made.name}. Copy it now, since it cannot be shown again.</p>
      <input readonly aria-label="Token" value=${made.token} onFocus=${({ target }) => target.select()} autofocus />
    <//>`}
  </section>`;
}
