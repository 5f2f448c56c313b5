"use strict";
// Printing. The button prints every row that is chosen. The browser's own command cannot wait for a server, and should
// not freeze on a huge list unasked, so it prints from the page in view and ends by saying what is left.

const UNASKED_ROWS = 5000;
const FETCHED_ROWS = 1000;

async function printAll() {
  const [wanted, rows] = [view, []];
  for (let page; !page || (page.rows.length && rows.length < page.total); ) {
    page = await source.find(wanted, rows.length, FETCHED_ROWS);
    for (const row of page.rows) rows.push(row);
  }
  if (listKey(wanted) !== listKey(view)) return;
  isPrinting = true;
  drawList({ rows, total: rows.length }, 0);
  print();
}

byId("print").addEventListener("click", () => update(printAll));
addEventListener("beforeprint", () => {
  if (route || isPrinting || byId("refused").textContent) return;
  const start = source.find(view, 0, 0).total > UNASKED_ROWS ? firstOnPage() : 0;
  drawList(source.find(view, start, UNASKED_ROWS), start);
});
addEventListener("afterprint", () => {
  isPrinting = false;
  update(refreshList);
});
