// The OpenAPI description as a page, with nothing loaded from outside.
import { html, render } from "./ui/preact.js";

const { paths, components } = await (await fetch("openapi.json")).json();

function Route({ name, description, parameters = [], requestBody }) {
  const body = components.schemas[requestBody?.content["application/json"]?.schema.$ref.split("/").pop()];
  const fields = [...parameters, ...Object.keys(body?.properties ?? {}).map((field) => ({ name: field, in: "JSON body" }))];
  return html`<h3>${name}</h3><p>${description}</p>
    <ul>${fields.map((field) => html`<li><code>${field.name}</code> (${field.in}) ${field.description}</li>`)}</ul>`;
}

const routes = Object.entries(paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, route]) => html`<${Route} name="${method.toUpperCase()} ${path}" ...${route} />`));
render(routes, document.querySelector("main"));
