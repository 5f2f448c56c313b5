"use strict";
// The controls that ask of the rows. They write the view, and show it.

const CHOSEN = ["q", "label", "state", "order", "total", "by"];
const TEST_WORDS = { "=": "is", "!=": "is not", "<": "below", "<=": "up to", ">": "above", ">=": "from", "~": "contains", "!~": "lacks" };
const DATE_WORDS = { "=": "in", "!=": "not in", "<": "before", ">": "after" };
const fieldControls = [...document.querySelectorAll("#by-field :is(input, select)")];
// These came with the address, and no control can show them. They stay until the filters are cleared.
let otherConditions = [];

function conditionWords(condition) {
  const { name, test, value } = partsOf(condition);
  if (!test) return condition;
  if (!value) return `${name} ${test === "=" ? "not found" : "found"}`;
  if (!Object.hasOwn(kinds, name) && name.endsWith("_currency") && test === "=") return `${name.replace(/_currency$/, "")} in ${value}`;
  return `${name} ${(kinds[name] === "date" && DATE_WORDS[test]) || TEST_WORDS[test]} ${value}`;
}

function filterWords({ q, label, state, changed, where }) {
  const words = [q && `“${q}”`, label, state === "review" ? "to review" : state, changed && "only what changed"];
  return [...words, ...where.map(conditionWords)].filter(Boolean).join(", ");
}

function conditionsIn(control) {
  const value = control.value.trim();
  return value ? `${control.dataset.start ?? ""}${value}`.split("\n") : [];
}

function showFilters() {
  const show = (control, value) => control.value.trim() !== value && (control.value = value);
  for (const name of CHOSEN) show(byId(name), view[name]);
  if (byId("total").selectedIndex < 0) byId("total").selectedIndex = 0;
  byId("changed").checked = Boolean(view.changed);
  for (const control of fieldControls) {
    const { start } = control.dataset;
    const isChosen = ({ value }) => value && value.split("\n").every((condition) => view.where.includes(condition));
    if (start) show(control, view.where.find((condition) => condition.startsWith(start))?.slice(start.length) ?? "");
    else show(control, [...control.options].find(isChosen)?.value ?? "");
  }
  const shown = fieldControls.flatMap(conditionsIn);
  otherConditions = view.where.filter((condition) => !shown.includes(condition));
}

// A live page's currencies arrive after the address has been read.
function showCurrency(list) {
  list.value = [...list.options].find(({ value }) => view.where.includes(value))?.value ?? "";
  otherConditions = otherConditions.filter((condition) => condition !== list.value);
}

// Keep the controls of one field from contradicting each other.
function settle(control) {
  const group = control.closest("[role=group]");
  const [list, boxes] = [group.querySelector("select"), [...group.querySelectorAll("input")]];
  if (!list) return;
  if (!("currency" in list.dataset)) {
    for (const other of control === list ? boxes : [list]) other.value = "";
  } else if (!list.value && list.length > 2) {
    // Sums in different currencies cannot be held against one limit.
    if (control === list) for (const box of boxes) box.value = "";
    else if (control.value) list.selectedIndex = 1;
  }
}

// The letters of one search are one step in the history.
let typing;
let isSameSearch = false;
function applyFilters(isTyping) {
  clearTimeout(typing);
  const changes = Object.fromEntries(CHOSEN.map((name) => [name, byId(name).value.trim()]));
  changes.changed = byId("changed").checked ? "true" : "";
  const where = [...new Set([...otherConditions, ...fieldControls.flatMap(conditionsIn)])];
  changes.where = [...view.where.filter((condition) => where.includes(condition)), ...where.filter((condition) => !view.where.includes(condition))];
  if (!byId("total").selectedIndex && !view.total) changes.total = "";
  if (linkTo(changes) === linkTo({})) return;
  // Taking the last filter away must not put the overview between a person and the rows.
  const show = isAsking({ ...view, ...changes, show: "", page: "" }) ? "" : "rows";
  go({ ...changes, show, page: "" }, { replace: isTyping && isSameSearch });
  isSameSearch = isTyping;
}

function endTyping(event) {
  event.preventDefault();
  applyFilters(true);
  isSameSearch = false;
}

for (const form of ["search", "filters", "totalling"].map(byId)) {
  form.addEventListener("input", ({ target }) => {
    clearTimeout(typing);
    if (fieldControls.includes(target)) settle(target);
    if (target.matches("select, [type=checkbox]")) applyFilters(false);
    else typing = setTimeout(applyFilters, route ? 300 : 100, true);
  });
  form.addEventListener("submit", endTyping);
  form.addEventListener("focusout", (event) => event.target.matches("input") && endTyping(event));
}

followers.push((before) => {
  isSameSearch = false;
  if (asQuery({ ...before, row: "" }) !== linkTo({ row: "" })) showFilters();
});
showFilters();
