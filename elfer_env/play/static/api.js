// Talking to the server, and putting its refusals into the player's language.

import { el } from "./dom.js";
import { t } from "./words.js";

/** These have a cause that only the server can tell, in English. */
const WITH_DETAILS = ["damaged", "adviserFailed", "adviserIllegal", "refused"];

export const refusal = (code, more = {}) => Object.assign(new Error(more.error ?? code), more, { code });

export async function api(path, method = "GET", body = undefined, signal = undefined) {
  let response, answer;
  try {
    response = await fetch(`api/${path}`, { method, signal, body: body instanceof Blob ? body : body && JSON.stringify(body) });
    answer = response.status < 500 ? await response.json() : { error: `HTTP ${response.status}` };
  } catch {
    throw refusal("noAnswer");
  }
  if (!response.ok) throw refusal(answer.code ?? "refused", answer);
  return answer;
}

/** A sentence and perhaps its details. `values` fill the gaps that the server left. */
export function explained(error, ...values) {
  const code = typeof error.code === "string" ? error.code : "refused";
  const details = WITH_DETAILS.includes(code) && el("small", {}, t("details"), el("span", { lang: "en" }, error.message));
  return [t(code, ...(error.values ?? values)), details];
}
