"use strict";
// Every page works without this. It fills in a sign-in link's token, and keeps marked regions up to date.

const tokenField = document.getElementById("token");
if (tokenField && location.hash.startsWith("#pdt.")) {
  tokenField.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
}

// The server's own markup, to compare with: the live one changes as the reader unfolds things.
const rendered = new Map([...document.querySelectorAll("[data-live]")].map((each) => [each.id, each.innerHTML]));
let version = "";
const source = document.querySelector("[data-source]")?.dataset.source ?? location.href;

async function refresh() {
  const response = await fetch(source, { headers: { "If-None-Match": version }, redirect: "error" });
  if (response.status === 304) return;
  if (!response.ok) throw new Error(response.statusText);
  version = response.headers.get("ETag") || "";
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const [id, markup] of rendered) {
    const fresh = page.getElementById(id);
    if (fresh && fresh.innerHTML !== markup) {
      rendered.set(id, fresh.innerHTML);
      document.getElementById(id).replaceChildren(...fresh.childNodes);
    }
  }
}

async function keepFresh(seconds) {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, seconds * 1000));
    if (document.hidden) continue;
    document.getElementById("offline").hidden = await refresh().then(() => true, () => false);
  }
}

if (document.body.dataset.refresh) keepFresh(Number(document.body.dataset.refresh));
