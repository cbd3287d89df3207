// Keeps a page's `data-live` parts current, and sends each form once. Every page also works without this.
"use strict";

const EVERY_MS = 5000, PATIENCE_MS = 8000;
const parts = [...document.querySelectorAll("[data-live]")].map((part) => part.id);
let heardAt = Date.now(), trouble = "", title = document.title, isAsking = false;

// Changes only what differs, which leaves focus, scrolling and opened details as they are.
function patch(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName) return shown.replaceWith(fresh);
  if (shown.nodeType !== Node.ELEMENT_NODE) return shown.data === fresh.data || (shown.data = fresh.data);
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const old = [...shown.childNodes], now = [...fresh.childNodes];
  now.forEach((node, index) => (old[index] ? patch(old[index], node) : shown.append(node)));
  old.slice(now.length).forEach((node) => node.remove());
}

// Returns what went wrong, or nothing.
async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.redirected) return "You are signed out. Reload this page to sign in.";
  if (!parts.every((id) => page.getElementById(id))) {
    if (response.ok && document.getElementById("failure")) location.reload();
    return page.querySelector("#failure [role=alert]")?.textContent ?? "Lost the server.";
  }
  for (const id of parts) patch(document.getElementById(id), page.getElementById(id));
  [heardAt, title] = [Date.now(), page.title];
  return "";
}

async function ask() {
  if (isAsking || document.hidden) return;
  isAsking = true;
  trouble = await refresh().catch(() => "Lost the server.");
  isAsking = false;
  showAge();
}

function spelt(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size).toLocaleString("en")} ${unit} ago`;
}

function showAge() {
  const seconds = Math.max(Date.now() - heardAt, 0) / 1000, banner = document.getElementById("lost");
  const isOld = seconds * 1000 > EVERY_MS + PATIENCE_MS;
  for (const age of document.querySelectorAll("[data-age]")) age.textContent = spelt(Number(age.dataset.age) + seconds);
  document.body.dataset.state = trouble ? "lost" : isOld ? "old" : "live";
  document.title = trouble ? `Out of date · ${title}` : title;
  banner.hidden = !trouble;
  if (banner.firstElementChild.textContent !== trouble) banner.firstElementChild.textContent = trouble;
}

if (parts.length) {
  setInterval(ask, EVERY_MS);
  setInterval(showAge, 1000);
  document.addEventListener("visibilitychange", ask);
  showAge();
}

// A disabled button would be left out of the form, so a second press is dropped here. One after a wait is a retry.
let sentAt = 0;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (Date.now() - sentAt < PATIENCE_MS) event.preventDefault();
  else sentAt = Date.now();
});
addEventListener("pageshow", () => (sentAt = 0));
