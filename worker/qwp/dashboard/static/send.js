// Sends a change, and works out from the answer, or the lack of one, what is known about it.

import { errorIn, pageIn } from "./page.js";

export function unknown(label, reason) {
  const message = `It is unknown whether "${label}" was done. Check before you repeat it. ${reason}`;
  return { message, tone: "bad" };
}

// Resolves to some of: `message` and `tone` for a notice, and the `location` to show next.
export async function send({ url, body, label }) {
  // A browser sends a request again, unasked, if its connection drops. By this id the dashboard
  // knows it, and repeats its first answer.
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  try {
    const headers = { "X-Action-Id": id };
    return await read(await fetch(url, { method: "POST", body, headers }), label);
  } catch {
    return unknown(label, "The dashboard did not answer.");
  }
}

async function read(response, label) {
  if (response.headers.has("X-Notice")) return response.json();
  const page = await pageIn(response);
  if (!page) return unknown(label, `Something else answered, with HTTP status ${response.status}.`);
  if (page.querySelector("[type=password]")) {
    return { message: `You were signed out, so "${label}" was not done.`, tone: "bad" };
  }
  if (response.redirected) return { location: response.url };
  if (response.status >= 400 && response.status < 500) {
    return { message: `"${label}" was refused. ${errorIn(page)}`, tone: "bad" };
  }
  return unknown(label, `The dashboard said: ${page.querySelector("h1")?.textContent}.`);
}
