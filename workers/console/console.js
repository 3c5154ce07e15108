"use strict";
// Every page works without this. It fills in a sign-in link's token, keeps marked regions up to date,
// and shows replies while models write them.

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

// Characters that hide or reorder text are spelled out, as the server does.
const spelled = (text) =>
  text.replace(/(?![\t\n\r\u200c\u200d])[\p{Cc}\p{Cf}]/gu, (each) => `\\u{${each.codePointAt(0).toString(16)}}`);

function showDrafts(card) {
  const open = new Map();
  const drop = (step) => {
    open.get(step)?.box.remove();
    open.delete(step);
    card.hidden = !open.size;
  };
  const begin = (delta) => {
    const [box, title, thinking, text] = ["div", "small", "pre", "pre"].map((tag) => document.createElement(tag));
    title.textContent = `${delta.step}, turn ${delta.turn}`;
    thinking.className = "soft";
    box.append(title, thinking, text);
    card.firstElementChild.append(box);
    card.hidden = false;
    open.set(delta.step, { attempt: delta.attempt, box, thinking, text });
  };
  let events = null;
  // A browser keeps only six connections to a server, so a tab in the background gives its own up.
  const connect = () => {
    events?.close();
    if (document.hidden) return;
    events = new EventSource(card.dataset.replies);
    events.addEventListener("open", () => [...open.keys()].forEach(drop));
    events.addEventListener("end", () => events.close());
    events.addEventListener("delta", (event) => {
      const delta = JSON.parse(event.data);
      if (delta.kind === "done" || delta.kind === "discarded") return drop(delta.step);
      if (open.get(delta.step)?.attempt !== delta.attempt) {
        drop(delta.step);
        begin(delta);
      }
      open.get(delta.step)[delta.kind].append(spelled(delta.text));
    });
  };
  document.addEventListener("visibilitychange", connect);
  connect();
}

const drafts = document.getElementById("drafts");
if (drafts) showDrafts(drafts);
