"use strict";
// Keeps a live page current. Each part waits ten times as long as it took, so as to leave the CPU to the workers.

const troubles = new Map();

async function ask(address) {
  const response = await fetch(new URL(address, location.origin), { headers: { Accept: "application/json" } }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Error(body.detail ?? `The server answered ${response.status}.`);
}

async function attempt(refresh) {
  try {
    await refresh();
    troubles.delete(refresh);
  } catch (error) {
    troubles.set(refresh, error.message);
  }
  const notice = document.getElementById("trouble");
  notice.hidden = !troubles.size;
  notice.textContent = `${troubles.values().next().value} What is shown may be out of date.`;
}

async function keepFresh(refresh) {
  for (;;) {
    const started = performance.now();
    if (!document.hidden) await attempt(refresh);
    await new Promise((wake) => setTimeout(wake, Math.max(2000, 10 * (performance.now() - started))));
  }
}

// An unchanged part is left alone, and keeps its selection and focus.
const shown = new Map();
function show(part, html) {
  if (shown.get(part) !== html) part.innerHTML = html;
  shown.set(part, html);
  part.removeAttribute("aria-busy");
}

keepFresh(async () => {
  const text = await (await ask(location.pathname + location.search)).text();
  // Only the body is parsed: the head's style would be checked against the policy again.
  const page = new DOMParser().parseFromString(text.slice(text.indexOf("<main>")), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) show(part, page.getElementById(part.id).innerHTML);
});
for (const part of document.querySelectorAll("[data-from]")) {
  keepFresh(async () => show(part, await (await ask(part.dataset.from)).text()));
}
