"use strict";
// The figures above the rows. The server writes them, but for a row's tags, which are drawn as in the list.

function withTags(root) {
  for (const place of root.querySelectorAll("[data-tags]")) place.replaceWith(tags(JSON.parse(place.dataset.tags)) || "");
  return root;
}

withTags(document);
for (const part of document.querySelectorAll("[data-from]")) {
  keepFresh(async () => {
    patch(part, [...withTags(parsed((await ask(part.dataset.from)).body)).childNodes]);
    part.removeAttribute("aria-busy");
  });
}
