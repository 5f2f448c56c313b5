"use strict";
// The view: the filters, the total, the page and the open row. Only the address holds it, so Back, reload and a link
// show the same.

const NARROWING = ["q", "label", "state", "changed", "where"];
const followers = [];
let view = viewIn(location.search);

// Read a view from a query string. A value that this job does not offer, as in a link to another job, is ignored.
function viewIn(search) {
  const given = new URLSearchParams(search);
  const offered = (name) => ([...byId(name).options].some((option) => option.value === given.get(name)) ? given.get(name) : "");
  const number = (name) => (/^[1-9]\d{0,14}$/.test(given.get(name)) ? given.get(name) : "");
  return {
    // The server decides this one, as it wrote the page for the job or for its whole folder.
    present: new URLSearchParams(byId("to-summary").search).get("present") ?? "",
    q: (given.get("q") ?? "").slice(0, byId("q").maxLength).trim(),
    label: offered("label"),
    state: offered("state"),
    changed: given.get("changed") === "true" ? "true" : "",
    where: [...new Set(given.getAll("where").filter(Boolean))],
    order: offered("order"),
    total: offered("total"),
    by: offered("by"),
    show: given.get("show") === "rows" ? "rows" : "",
    page: number("page").slice(0, 9).replace(/^1$/, ""),
    row: number("row"),
  };
}

const pairsOf = (values) => Object.entries(values).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
const asQuery = (values) => `?${new URLSearchParams(pairsOf(values).filter(([, value]) => value))}`;
const linkTo = (changes) => asQuery({ ...view, ...changes });
const isNarrowed = (shownView) => NARROWING.some((name) => shownView[name].length);
const isAsking = (shownView) => asQuery({ ...shownView, present: "", row: "" }) !== "?";

// The overview gives way to any question, so that its answer is at the top, with no scrolling to wait for.
function showPart() {
  byId("overview").hidden = isAsking(view);
  byId("to-summary").setAttribute("aria-current", !isAsking(view));
  byId("to-rows").setAttribute("aria-current", isAsking(view));
}

function follow(search) {
  const before = view;
  view = viewIn(search);
  showPart();
  return Promise.all(followers.map((follower) => follower(before)));
}

function go(changes, { replace = false } = {}) {
  const [search, wasAsking] = [linkTo(changes), isAsking(view)];
  try {
    history[replace || search === linkTo({}) ? "replaceState" : "pushState"](null, "", location.href.split(/[?#]/)[0] + search.replace(/^\?$/, ""));
  } catch {
    // A mail program's preview has no history to write to.
  }
  const followed = follow(search);
  if (wasAsking !== isAsking(view)) scrollTo(0, 0);
  return followed;
}

addEventListener("popstate", () => follow(location.search));

// These are real links, so that they can be copied or opened in a new tab.
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="?"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const wanted = viewIn(link.search);
  go(link.closest("#rows") ? { row: wanted.row } : wanted);
  // A link that has gone from the page would leave the keyboard nowhere.
  if (!wanted.row && !link.closest(".bar")) byId("to-rows").focus();
});

showPart();
