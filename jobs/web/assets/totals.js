"use strict";
// The totals above the rows. The server writes them: on a live page for the chosen rows, and in a report for all.

const totalsKey = () => asQuery({ ...filtersOf(view), order: "", total: byId("total").value, by: view.by });
let totalledKey;

async function refreshTotals() {
  const [place, key, total] = [byId("totals"), totalsKey(), byId("total").value];
  if (!route) {
    // Beside rows that are filtered, a total of all of them would be taken for theirs.
    byId("unfiltered").hidden = !isNarrowed(view);
    byId("adding").hidden = !place.children.length || (isNarrowed(view) && !view.by);
    for (const table of place.children) table.hidden = isNarrowed(view) || table.dataset.total !== total || table.dataset.by !== view.by;
    return;
  }
  if (key !== totalledKey) place.replaceChildren();
  if (!total) return;
  // The list says what is wrong with a filter that the server refuses.
  const { body } = await ask(place.dataset.route + key).catch((error) => (error.status === 422 ? { body: "" } : Promise.reject(error)));
  if (key !== totalsKey()) return;
  const table = parsed(body);
  for (const link of table.querySelectorAll("a")) {
    link.href = linkTo({ where: [...view.where, ...viewIn(link.getAttribute("href")).where], by: "", page: "", row: "" });
  }
  patch(place, [...table.childNodes]);
  totalledKey = key;
}

followers.push(() => totalsKey() !== totalledKey && update(refreshTotals));
if (route) keepFresh(refreshTotals);
else refreshTotals();
