// Keeps the page up to date: fetches it again, and changes only what differs.

import { patch } from "./patch.js";

const interval = 3_000;
const hiddenInterval = 30_000;
const patience = 5_000;
// What is older than this is no longer shown as live, whatever the reason.
const freshFor = 10_000;

const pulse = document.getElementById("pulse");
const lost = document.getElementById("lost");
const page = document.getElementById("page");

let title = document.title;
let freshAt = Date.now();
let timer;
let fetching = false;

function showLive() {
  freshAt = Date.now();
  document.title = title;
  document.body.classList.remove("stale");
  lost.replaceChildren();
  delete lost.dataset.reason;
  pulse.className = "pulse good";
  if (pulse.textContent !== "Live") pulse.textContent = "Live";
}

function showStale(reason, ...advice) {
  if (lost.dataset.reason === reason) return; // or a screen reader says it at each try
  lost.dataset.reason = reason;
  document.title = "Not live · Belfry";
  document.body.classList.add("stale");
  const headline = Object.assign(document.createElement("strong"), { textContent: reason });
  lost.replaceChildren(headline, ` This page shows how things stood at ${page.dataset.asOf}, and may be wrong. `, ...advice);
  pulse.className = "pulse bad";
  pulse.textContent = "Not live";
}

async function update() {
  const response = await fetch(location.origin + location.pathname + location.search, {
    redirect: "manual",
    signal: AbortSignal.timeout(patience),
  });
  if (response.type === "opaqueredirect" || response.status === 401 || response.status === 403) {
    const again = Object.assign(document.createElement("a"), { href: location.pathname + location.search, textContent: "Sign in again" });
    return showStale("You are signed out.", again);
  }
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.querySelector("#page[data-as-of]")) throw new Error("something other than Belfry answered");
  patch(page, fresh.getElementById("page"));
  patch(document.getElementById("menu"), fresh.getElementById("menu"));
  title = fresh.title;
  showLive();
}

async function tick() {
  if (fetching) return;
  fetching = true;
  clearTimeout(timer);
  // A phone that wakes, or a tab that comes back, shows an old page until the answer is here.
  if (!document.hidden && Date.now() - freshAt > freshFor && !lost.dataset.reason) showStale("Catching up.");
  try {
    await update();
  } catch {
    showStale("The connection to Belfry is lost.", "It keeps trying.");
  }
  fetching = false;
  timer = setTimeout(tick, document.hidden ? hiddenInterval : interval);
}

document.addEventListener("visibilitychange", () => document.hidden || tick());
addEventListener("pageshow", (event) => event.persisted && tick());
addEventListener("online", tick);
addEventListener("offline", tick);

showLive();
timer = setTimeout(tick, interval);
