"use strict";
// The list of rows, with its search, filters, order and pages.

const PAGE_ROWS = 100;
const PRINTED_ROWS = 2000;
const firstOnPage = () => (Number(view.page || 1) - 1) * PAGE_ROWS;
const listKey = (shownView) => asQuery({ ...shownView, row: "" });
let listed = [];
let listedKey;
let listTurn = 0;

function item(row) {
  const link = withAttributes({ href: linkTo({ row: row.id }) }, make("a", "", make("bdi", "path", harmless(row.path))));
  const texts = make("div", "", make("p", "", row.summary), make("p", "reply", row.reply), fields(row), evidence(row), ...problems(row), remarks(row));
  const what = make("div", "what", link, tags(row), drafts.has(row.id) && make("span", "warn", "Your changes are not saved."));
  return withAttributes({ "data-key": row.id }, make("li", "", what, texts));
}

function filterWords({ q, label, state, changed }) {
  return [q && `“${q}”`, label, state === "review" ? "to review" : state, changed && "only what changed"].filter(Boolean).join(", ");
}

function drawList({ rows, total }, start) {
  const chosen = filterWords(view);
  const span = rows.length < total ? `${count(start + 1)}–${count(start + rows.length)} of ` : "";
  patch(byId("found"), [new Text(`${span}${total ? count(total) : "No"} ${byId("results").dataset.noun}${total === 1 ? "" : "s"}${chosen && `: ${chosen}`}`)]);
  // Only a live update spares the row that is being read. Another search starts afresh.
  if (listedKey !== listKey(view)) byId("rows").replaceChildren();
  const isLinkedTo = !listedKey && listKey(view) !== "?" && !scrollY && !location.hash;
  [listed, listedKey] = [rows, listKey(view)];
  patch(byId("rows"), rows.map(item));
  byId("pager").hidden = !span;
  byId("previous").disabled = !start;
  byId("next").disabled = start + rows.length >= total;
  if (isLinkedTo) byId("results").scrollIntoView();
}

async function refreshList() {
  const [turn, key] = [++listTurn, listKey(view)];
  const page = await source.find(view, firstOnPage(), PAGE_ROWS);
  // An overtaken answer is still better than the rows of another search.
  if (key !== listKey(view) || (turn !== listTurn && key === listedKey)) return;
  // A page can empty, as a running job's rows stop matching a filter.
  if (view.page && !page.rows.length) return go({ page: Math.ceil(page.total / PAGE_ROWS) }, { replace: true });
  drawList(page, firstOnPage());
}

function showFilters() {
  if (byId("q").value.trim() !== view.q) byId("q").value = view.q;
  for (const name of ["label", "state", "order"]) byId(name).value = view[name];
  byId("changed").checked = Boolean(view.changed);
}

// The letters of one search are one step in the history.
let typing;
let isSameSearch = false;
function applyFilters(isTyping) {
  clearTimeout(typing);
  const chosen = Object.fromEntries(FILTERS.map((name) => [name, byId(name).value.trim()]));
  const changes = { ...chosen, changed: byId("changed").checked ? "true" : "" };
  if (linkTo(changes) === linkTo({})) return;
  go({ ...changes, page: "" }, { replace: isTyping && isSameSearch });
  isSameSearch = isTyping;
}

byId("filters").addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  if (target.id === "q") typing = setTimeout(applyFilters, route ? 300 : 100, true);
  else applyFilters(false);
});
byId("filters").addEventListener("submit", (event) => {
  event.preventDefault();
  applyFilters(true);
  isSameSearch = false;
});
byId("q").addEventListener("blur", () => {
  applyFilters(true);
  isSameSearch = false;
});
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(id).addEventListener("click", () => go({ page: Number(view.page || 1) + step }).then(() => byId("results").scrollIntoView()));
}

followers.push((before) => {
  isSameSearch = false;
  if (listKey(before) === listKey(view)) return;
  showFilters();
  return update(refreshList);
});

showFilters();
if (!route) {
  addEventListener("beforeprint", () => drawList(source.find(view, 0, PRINTED_ROWS), 0));
  addEventListener("afterprint", refreshList);
}
if (route) keepFresh(refreshList);
else refreshList();
