"use strict";
// Keeps a live page current, and says so when it cannot.

const FRESH_MS = 2000;
const STALEST_MS = 30_000;
const SILENT_MS = 10_000;
const GIVE_UP_MS = 60_000;
const NO_ANSWER = "The server does not answer.";
const troubles = new Map();
const sleepers = new Set();
let heardAt = new Date();

function showTrouble() {
  const [first] = troubles.values();
  const since = first === NO_ANSWER ? ` It was last heard at ${heardAt.toLocaleTimeString("en-GB")}.` : "";
  const message = first ? `${first}${since} What is shown may be out of date.` : "";
  document.body.classList.toggle("lost", first === NO_ANSWER);
  for (const notice of document.querySelectorAll(".trouble")) if (notice.textContent !== message) notice.textContent = message;
}

// A server that is frozen, or behind a dead tunnel, refuses nothing. Only its silence shows the fault.
function noteSilence() {
  if (new Date() - heardAt < SILENT_MS / 2) return;
  troubles.set(ask, NO_ANSWER);
  showTrouble();
}

// Fetch from the server, with a POST if `sent` is given.
async function ask(address, sent) {
  const request = { headers: { Accept: "application/json" }, signal: AbortSignal.timeout(GIVE_UP_MS) };
  if (sent) {
    Object.assign(request, { method: "POST", body: JSON.stringify(sent) });
    request.headers["Content-Type"] = "application/json";
  }
  const watch = setTimeout(noteSilence, SILENT_MS);
  let response, text;
  try {
    response = await fetch(new URL(address, location.origin), request);
    text = await response.text();
  } catch {
    throw new Error(NO_ANSWER);
  } finally {
    clearTimeout(watch);
  }
  heardAt = new Date();
  if (troubles.delete(ask)) showTrouble();
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const body = isJson ? JSON.parse(text) : text;
  if (response.ok) return { body, headers: response.headers, total: Number(response.headers.get("X-Total-Count")) };
  throw Object.assign(new Error(body.detail ?? `The server answered ${response.status}.`), { status: response.status });
}

async function attempt(refresh) {
  try {
    await refresh();
    troubles.delete(refresh);
  } catch (error) {
    troubles.set(refresh, error.message);
  }
  showTrouble();
}

// Each part waits ten times as long as it took, so as to leave the CPU to the workers.
async function keepFresh(refresh) {
  for (;;) {
    const started = performance.now();
    if (!document.hidden) await attempt(refresh);
    const rest = troubles.has(refresh) ? 0 : Math.min(STALEST_MS, 10 * (performance.now() - started));
    let wake;
    await new Promise((resolve) => {
      wake = resolve;
      sleepers.add(wake);
      setTimeout(wake, Math.max(FRESH_MS, rest));
    });
    sleepers.delete(wake);
  }
}

const refreshNow = () => sleepers.forEach((wake) => wake());
document.addEventListener("visibilitychange", refreshNow);
addEventListener("online", refreshNow);

const parsed = (html) => Object.assign(document.createElement("template"), { innerHTML: html }).content;

keepFresh(async () => {
  const outcome = byId("outcome");
  const { body } = await ask(outcome?.dataset.live ?? location.pathname + location.search);
  if (outcome) return patch(outcome, [...parsed(body).childNodes]);
  // Only the body is parsed: the head's style would be checked against the policy again.
  const page = parsed(body.slice(body.indexOf("<main>"), body.indexOf("</main>")));
  for (const part of document.querySelectorAll("[data-live]")) patch(part, [...page.getElementById(part.id).childNodes]);
});
