"use strict";
// The parts that the server writes, and that are slow to add up. A row's tags in them are drawn as in the list.

function withTags(root) {
  for (const place of root.querySelectorAll("[data-tags]")) place.replaceWith(tags(JSON.parse(place.dataset.tags)) || "");
  return root;
}

withTags(document);
for (const part of document.querySelectorAll("[data-from]")) {
  keepFresh(async () => {
    if (part.closest("[hidden], details:not([open])")) return;
    const fresh = withTags(parsed((await ask(part.dataset.from)).body));
    const before = part.length;
    patch(part, [...fresh.childNodes]);
    part.removeAttribute("aria-busy");
    if (part.length !== before) showCurrency(part);
  });
}
if (route) {
  followers.push((before) => isAsking(before) && !isAsking(view) && refreshNow());
  byId("by-field")?.addEventListener("toggle", refreshNow);
}
