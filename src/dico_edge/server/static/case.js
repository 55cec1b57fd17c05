// The hits that are marked for a case file. They stay marked from one search to the next.
import { $, make, post, tell } from "./common.js";

const marked = new Set();

export const isMarked = (hit) => marked.has(hit.id);

function show() {
  $("#case").disabled = $("#clear").hidden = !marked.size;
  $("#case").textContent = marked.size ? `Download case (${marked.size})` : "Download case";
  for (const box of document.querySelectorAll("#hits input")) box.checked = marked.has(box.value);
}

export function toggleMark(hit) {
  if (!marked.delete(hit.id)) marked.add(hit.id);
  show();
}

$("#clear").onclick = () => {
  marked.clear();
  show();
};

$("#case").onclick = async () => {
  Object.assign($("#case"), { disabled: true, textContent: "Cutting clips…" });
  try {
    const response = await post("case", { title: $("#search").q.value || "Case", ids: [...marked] });
    const href = URL.createObjectURL(await response.blob());
    make("a", { href, download: "case.zip" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  } catch (error) {
    tell($("#message"), error.message, "bad");
  }
  show();
};
