// What only an admin sees: the users, the audit log, and each camera's masks and zones.
import { status } from "../state/site.js";
import { state } from "../state/store.js";
import { Link, ViewHeading } from "../ui/controls.js";
import { html } from "../ui/preact.js";
import { AuditLog } from "./audit-log.js";
import { CameraAreas } from "./camera-areas.js";
import { Users } from "./users.js";

const TABS = { users: ["Users", Users], log: ["Log", AuditLog], cameras: ["Masks and zones", CameraAreas] };

export function AdminView() {
  const names = status().user.cameras ? ["cameras"] : Object.keys(TABS); // The others tell of every camera.
  const chosen = names.includes(state.address.tab) ? state.address.tab : names[0];
  const tabs = names.map((name) => html`<${Link} class="button" to=${{ tab: name }} aria-current=${name === chosen ? "page" : undefined}>${TABS[name][0]}<//>`);
  return html`<main class="admin">
    <${ViewHeading} actions=${tabs}>Admin<//>
    <${TABS[chosen][1]} />
  </main>`;
}
