"use strict";
// Every page works without this. It fills in a sign-in link's token, keeps marked regions up to date,
// keeps what was typed across a sign-in, and shows replies while models write them.

const tokenField = document.getElementById("token");
if (tokenField && location.hash.startsWith("#pdt.")) {
  tokenField.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
}

// What is typed into an answer is kept in this tab, under the name of the person who typed it.
const draftKey = (form) => `${document.body.dataset.visitor} ${form.dataset.draft}`;
const typedIn = (form) => [...form.querySelectorAll("textarea, select, input[type=text]")];

function restoreTyped() {
  for (const form of document.querySelectorAll("[data-draft]:not([data-sent])")) {
    const kept = JSON.parse(sessionStorage.getItem(draftKey(form)) ?? "{}");
    for (const field of typedIn(form)) field.value = kept[field.name] ?? field.value;
  }
}

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.dataset.draft) return;
  sessionStorage.setItem(draftKey(form), JSON.stringify(Object.fromEntries(typedIn(form).map((each) => [each.name, each.value]))));
});
restoreTyped();

// A second click would replace the first one's answer page with its own.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.id === "sign-out") sessionStorage.clear();
  if (form.method !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), 10_000);
});
addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => (form.ariaBusy = null)));

// Changes only what differs, so that the focus, a selection and what was unfolded all stay.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // A link that leads elsewhere is another link, even in the same place.
  const key = (node) => `${node.nodeName} ${node.id || node.getAttribute?.("href") || ""}`;
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(key));
  for (const child of [...old.childNodes]) if (!keys.has(key(child))) child.remove();
  let next = old.firstChild;
  for (const child of wanted) {
    while (next?.nodeType === Node.TEXT_NODE && child.nodeType !== Node.TEXT_NODE) {
      const text = next;
      next = next.nextSibling;
      text.remove();
    }
    if (next && key(next) === key(child)) {
      patch(next, child);
      next = next.nextSibling;
    } else old.insertBefore(child, next);
  }
  while (next) {
    const extra = next;
    next = next.nextSibling;
    extra.remove();
  }
}

let version = "";

async function refresh() {
  const source = document.body.dataset.source || location.href;
  const response = await fetch(source, { headers: { "If-None-Match": version }, redirect: "error" });
  if (response.status === 304) return;
  // The run was erased, and what this page shows must go too.
  if (response.status === 404 || response.status === 410) return location.replace(source);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (page.body.dataset.visitor !== document.body.dataset.visitor) throw new Error("Someone else is signed in.");
  version = response.headers.get("ETag") || "";
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (!fresh) continue;
    if (region.dataset.state === undefined) patch(region, fresh);
    else if (region.dataset.state !== fresh.dataset.state) {
      region.replaceWith(fresh);
      restoreTyped();
    }
  }
}

async function keepFresh(seconds) {
  let wake;
  document.addEventListener("visibilitychange", () => wake());
  for (;;) {
    await new Promise((resolve) => setTimeout((wake = resolve), seconds * 1000));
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
