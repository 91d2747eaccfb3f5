// What the other modules share: the page's content, and what this tab remembers.

export const main = document.querySelector("main");

// The page in a response, or null if a proxy answered in the dashboard's place.
export async function pageIn(response) {
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return page.querySelector("main#main") ? page : null;
}

export const errorIn = (page) => page.querySelector("main p")?.textContent.trim() ?? page.title;

// A proxy may serve several dashboards on one origin, each under its own path.
const stored = (name) => `${new URL(".", location.href).pathname} ${name}`;

export const recall = (name) => JSON.parse(sessionStorage.getItem(stored(name)));

export function remember(name, value) {
  if (value === null) sessionStorage.removeItem(stored(name));
  else sessionStorage.setItem(stored(name), JSON.stringify(value));
}
