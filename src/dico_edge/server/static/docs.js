// The OpenAPI description as a page, with nothing loaded from outside.
import { $, make } from "./common.js";

const { paths, components } = await (await fetch("openapi.json")).json();
for (const [path, methods] of Object.entries(paths)) {
  for (const [method, { description = "", parameters = [], requestBody }] of Object.entries(methods)) {
    const body = components.schemas[requestBody?.content["application/json"].schema.$ref.split("/").pop()];
    const fields = [...parameters, ...Object.keys(body?.properties ?? {}).map((name) => ({ name, in: "JSON body" }))];
    const items = fields.map((field) => make("li", {}, make("code", {}, field.name), ` (${field.in}) ${field.description ?? ""}`));
    $("main").append(make("h3", {}, `${method.toUpperCase()} ${path}`), make("p", {}, description), make("ul", {}, ...items));
  }
}
