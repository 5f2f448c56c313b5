"use strict";
// The list of rows, with its pages and downloads.

const PAGE_ROWS = 100;
const firstOnPage = () => (Number(view.page || 1) - 1) * PAGE_ROWS;
const listKey = (shownView) => asQuery({ ...shownView, total: "", by: "", show: "", row: "" });
let listed = [];
let listedKey;
let listTurn = 0;
let isPrinting = false;

function item(row) {
  const link = withAttributes({ href: linkTo({ row: row.id }) }, make("a", "", make("bdi", "path", harmless(row.path))));
  const texts = make("div", "", make("p", "", row.summary), make("p", "reply", row.reply), fields(row), evidence(row), ...problems(row), remarks(row));
  const what = make("div", "what", link, tags(row), drafts.has(row.id) && make("span", "warn", "Your changes are not saved."));
  return withAttributes({ "data-key": row.id }, make("li", "", what, texts));
}

function drawList({ rows, total, uncompared, refusal = "" }, start) {
  const { noun } = byId("results").dataset;
  const counted = (number) => `${number ? count(number) : "No"} ${noun}${number === 1 ? "" : "s"}`;
  const say = (id, text) => patch(byId(id), [text && new Text(text)]);
  const chosen = filterWords(view);
  const span = rows.length < total ? `${count(start + 1)}–${count(start + rows.length)} of ` : "";
  say("found", `${span}${counted(total)}${chosen && `: ${chosen}`}`);
  say("uncompared", uncompared && `Left out: ${counted(uncompared)} with no value to compare.`);
  say("unprinted", span && `This printout has only ${span}${counted(total)}. The page's Print button prints them all.`);
  say("refused", refusal);
  byId("clear").hidden = !chosen;
  byId("taking").hidden = !total;
  byId("why").hidden = Boolean(total || refusal || !chosen);
  for (const reason of byId("why").querySelectorAll("[data-if]")) reason.hidden = reason.dataset.if === "q" ? !view.q : !isNarrowed({ ...view, q: "" });
  // Only a live update spares the row that is being read. Another search starts afresh.
  if (listedKey !== listKey(view)) byId("rows").replaceChildren();
  [listed, listedKey] = [rows, listKey(view)];
  patch(byId("rows"), rows.map(item));
  byId("pager").hidden = !span;
  byId("previous").disabled = !start;
  byId("next").disabled = start + rows.length >= total;
}

async function refreshList() {
  const [turn, key] = [++listTurn, listKey(view)];
  let page;
  try {
    page = await source.find(view, firstOnPage(), PAGE_ROWS);
  } catch (error) {
    if (error.status !== 422) throw error;
    page = { rows: [], total: 0, refusal: error.message };
  }
  // An overtaken answer is still better than the rows of another search.
  if (key !== listKey(view) || (key === listedKey && (turn !== listTurn || isPrinting))) return;
  // A page can empty, as a running job's rows stop matching a filter.
  if (view.page && !page.rows.length) return go({ page: Math.ceil(page.total / PAGE_ROWS), show: "rows" }, { replace: true });
  drawList(page, firstOnPage());
}

function showLinks() {
  for (const link of document.querySelectorAll("[data-format]")) link.href = route + asQuery({ ...filtersOf(view), format: link.dataset.format });
  const further = byId("look-further");
  if (further) further.href = further.dataset.page + linkTo({ present: "true" });
}

for (const [id, step] of [["previous", -1], ["next", 1]]) {
  const turn = () => go({ page: Number(view.page || 1) + step, show: isAsking({ ...view, page: "", show: "" }) ? "" : "rows" });
  byId(id).addEventListener("click", () => turn().then(() => byId("found").scrollIntoView()));
}

followers.push((before) => {
  showLinks();
  if (listKey(before) !== listKey(view)) return update(refreshList);
});

showLinks();
if (route) keepFresh(refreshList);
else refreshList();
