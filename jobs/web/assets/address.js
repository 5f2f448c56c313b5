"use strict";
// The view: the filters, the page and the open row. Only the address holds it, so Back, reload and a link show the same.

const FILTERS = ["q", "label", "state", "changed", "order"];
const NO_FILTERS = Object.fromEntries([...FILTERS, "page"].map((name) => [name, ""]));
const followers = [];
let view = viewIn(location.search);

// Read a view from a query string. A value that this job does not offer, as in a link to another job, is ignored.
function viewIn(search) {
  const given = new URLSearchParams(search);
  const offered = (name) => ([...byId(name).options].some((option) => option.value === given.get(name)) ? given.get(name) : "");
  const number = (name) => (/^[1-9]\d{0,14}$/.test(given.get(name)) ? given.get(name) : "");
  return {
    q: (given.get("q") ?? "").slice(0, byId("q").maxLength).trim(),
    label: offered("label"),
    state: offered("state"),
    changed: given.get("changed") === "true" ? "true" : "",
    order: offered("order"),
    page: number("page").slice(0, 9).replace(/^1$/, ""),
    row: number("row"),
  };
}

const asQuery = (values) => `?${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
const linkTo = (changes) => asQuery({ ...view, ...changes });

function follow(search) {
  const before = view;
  view = viewIn(search);
  return Promise.all(followers.map((follower) => follower(before)));
}

function go(changes, { replace = false } = {}) {
  const search = linkTo(changes);
  try {
    history[replace || search === linkTo({}) ? "replaceState" : "pushState"](null, "", location.href.split(/[?#]/)[0] + search.replace(/^\?$/, ""));
  } catch {
    // A mail program's preview has no history to write to.
  }
  return follow(search);
}

addEventListener("popstate", () => follow(location.search));

// These are real links, so that they can be copied or opened in a new tab.
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="?"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const wanted = viewIn(link.search);
  if (wanted.row) return go({ row: wanted.row });
  go(wanted).then(() => byId("results").scrollIntoView());
});
