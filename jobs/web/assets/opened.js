"use strict";
// The open row: its answers, the way to its neighbours and to the next doubtful row, and the keys.

const dialog = byId("opened");
const hasText = Boolean(byId("text"));
const canEdit = Boolean(byId("form"));
const MOST_SCORES = 10;
const MOST_FETCHED = 1000;
const MOST_PASSED = MOST_FETCHED - 2;
// The doubtful rows that were looked at and left as they are, so that "next" does not come back to them at once.
const passed = new Set();
let opened = null;
let placeInList = -1;
let rowTurn = 0;

function tell(message, tone = "") {
  byId("told").className = `notice ${tone}`;
  byId("told").textContent = message;
}

function finder(span, words) {
  return hasText && Number.isInteger(span?.start) && withAttributes({ type: "button", "data-start": span.start }, make("button", "link", words));
}

function scores(row) {
  const best = [...shares(row)].sort(([, a], [, b]) => b - a).slice(0, MOST_SCORES);
  const lines = best.map(([label, share]) => make("div", "choice", make("bdi", "", label), ...shareBar(share)));
  return best.length && make("div", "scores", make("h3", "", "The model's scores"), ...lines);
}

function passages(row) {
  const spans = (row.summary_sentences ?? []).flatMap((sentence) => sentence.evidence);
  const buttons = spans.map((span, place) => finder(span, [`passage ${place + 1}`, onPage(span)].filter(Boolean).join(", ")));
  return buttons.some(Boolean) && make("p", "passages tags", make("span", "quiet", "Evidence:"), ...buttons);
}

function drawRow(row) {
  opened = row;
  const place = listed.findIndex((other) => other.id === row?.id);
  if (place >= 0) placeInList = place;
  patch(byId("opened-path"), [row && make("bdi", "", harmless(row.path))]);
  patch(byId("about"), row ? [tags(row), ...problems(row)] : []);
  const inForm = canEdit && showForm(row);
  const summary = row?.summary && make("div", "summary", make("h3", "", "Summary"), make("p", "", row.summary));
  const reply = row?.reply && make("div", "", make("h3", "", "Reply"), make("p", "reply", row.reply));
  const withFinder = (field) => [...fieldValue(field), " ", finder(field, "show")];
  patch(byId("answers"), row && !inForm ? [scores(row), fields(row, withFinder), summary, reply] : []);
  patch(byId("beside"), row ? [passages(row), evidence(row), overruled(row), remarks(row)] : []);
  if (hasText) showText(row);
}

async function refreshRow() {
  const [turn, id] = [++rowTurn, view.row];
  if (!id) return;
  try {
    const row = await source.row(id);
    if (id === view.row && (turn === rowTurn || !opened)) drawRow(row);
  } catch (error) {
    if (error.status !== 404) throw error;
    if (id !== view.row) return;
    drawRow(null);
    tell(error.message, "bad");
  }
}

function openRow(before) {
  if (before.row === view.row) return;
  drawRow(null);
  placeInList = -1;
  tell("");
  if (!view.row) {
    dialog.close();
    if (canEdit) refreshNow();
    byId("rows").querySelector(`[data-key="${before.row}"] a`)?.focus();
    return;
  }
  if (!dialog.open) dialog.showModal();
  byId("opened-path").focus();
  for (const pane of dialog.querySelectorAll(".panes, .panes > *")) pane.scrollTop = 0;
  return update(refreshRow);
}

// Return a row's place in the whole list, or -1. Rows that stand as submitted have rising ids, so they are bisected.
async function placeOf(id) {
  let [low, high] = [0, Infinity];
  for (let start = 0; low < high; start = Math.max(low, Math.floor((low + high - MOST_FETCHED) / 2))) {
    const { rows, total } = await source.find(view, start, MOST_FETCHED);
    const place = rows.findIndex((row) => row.id === id);
    if (place >= 0) return start + place;
    if (!rows.length || rows.some((row, at) => at && row.id < rows[at - 1].id)) break;
    [low, high] = id < rows[0].id ? [low, start] : id > rows.at(-1).id ? [start + rows.length, Math.min(high, total)] : [0, 0];
  }
  return -1;
}

async function toNeighbour(step) {
  const [from, onPage] = [view.row, listed.findIndex((other) => other.id === Number(view.row))];
  let wanted = 0;
  if (onPage >= 0) wanted = firstOnPage() + onPage + step;
  // A row that has left the list has given its place to the next.
  else if (placeInList >= 0) wanted = firstOnPage() + placeInList + Math.min(0, step);
  else if (from) {
    const place = await placeOf(Number(from));
    if (place < 0) return from === view.row && tell("This row is not on the page of the list behind it. Close it to choose another.");
    wanted = place + step;
  } else wanted = firstOnPage();
  const [row] = wanted < 0 ? [] : listed[wanted - firstOnPage()] ? [listed[wanted - firstOnPage()]] : (await source.find(view, wanted, 1)).rows;
  if (from !== view.row) return;
  if (!row) return tell(`This is the ${step > 0 ? "last" : "first"} row of the list.`);
  await go({ row: row.id, page: Math.floor(wanted / PAGE_ROWS) + 1 });
}

// Open the least confident row that is left within the search and the filters. The message begins with `done`.
async function toDoubtful(done = "") {
  const [from, wanted] = [view.row, { ...view, state: "review", order: "confidence" }];
  if (passed.size >= MOST_PASSED) passed.clear();
  if (from) passed.add(Number(from));
  const { rows, total } = await source.find(wanted, 0, passed.size + 1);
  if (from !== view.row) return;
  let row = rows.find((other) => !passed.has(other.id));
  if (!row) {
    passed.clear();
    row = rows.find((other) => other.id !== Number(from));
  }
  if (row) await go({ row: row.id });
  const among = filterWords({ ...view, state: "" });
  const left = row ? `${count(total)} left to review` : `Nothing ${total ? "else " : ""}is left to review`;
  const message = `${done} ${left}${among && `: ${among}`}.`.trim();
  if (view.row) tell(message, done && "good");
  else byId("found").textContent = message;
}

// Each row that is opened is a step in the history, and holds how many rows came before it.
let rowsBefore = -1;
let isUnwinding = false;

function countRows(before) {
  // `closeRow` has gone back to the first row's step, which now becomes the list's. Nothing on the page changes.
  if (isUnwinding && history.state?.rowsBefore === 0) {
    [isUnwinding, view] = [false, before];
    return go({}, { replace: true });
  }
  rowsBefore = !view.row ? -1 : (history.state?.rowsBefore ?? rowsBefore + (before.row !== view.row));
  try {
    if (view.row) history.replaceState({ rowsBefore }, "");
  } catch {
    rowsBefore = -1; // A mail program's preview has no history to write to.
  }
}

// Closing takes those steps out of the history, so that Back does not open them again.
function closeRow() {
  const steps = Math.min(rowsBefore, history.length - 1);
  go({ row: "" }, { replace: true });
  isUnwinding = steps > 0;
  if (isUnwinding) history.go(-steps);
}

const orTell = (action) => () => action().catch((error) => tell(error.message, "bad"));
const actions = {
  "row-before": orTell(() => toNeighbour(-1)),
  "row-after": orTell(() => toNeighbour(1)),
  "row-doubtful": orTell(toDoubtful),
  "row-close": closeRow,
};
for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
dialog.addEventListener("close", () => view.row && !dialog.open && closeRow());
// A button that was clicked would keep the focus, and take the Enter that is meant to save.
dialog.addEventListener("click", ({ target, detail }) => {
  if (detail && dialog.open && target.closest("button, summary")) byId("opened-path").focus({ preventScroll: true });
});

const keys = { j: actions["row-after"], k: actions["row-before"], n: actions["row-doubtful"] };
if (hasText) keys.m = showNextMark;

// A filter's menu keeps the focus after a choice. It gets only the letters that spell one of its options.
let spelled = "";
let hasChosen = false;
document.addEventListener("focusin", () => ([spelled, hasChosen] = ["", false]));
document.addEventListener("change", () => (hasChosen = !spelled));

function isTyping({ target, key }) {
  if (dialog.open || !target.matches("select")) return target.matches("textarea, select, input:not([type=radio], [type=checkbox])");
  const letters = spelled + key.toLowerCase();
  const isSpelling = key.length === 1 && [...target.options].some((option) => option.text.toLowerCase().startsWith(letters));
  spelled = isSpelling ? letters : "";
  return isSpelling && !(hasChosen && letters.length === 1);
}

// Under a Korean or Russian layout a key has another letter, but the same place.
const letterOf = ({ key, code }) => (/^[ -~]$/.test(key) ? key.toLowerCase() : (/^(?:Key|Digit)(.)$/.exec(code)?.[1].toLowerCase() ?? key));

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const letter = letterOf(event);
  let action = dialog.open ? keys[letter] : { n: keys.n, j: keys.j, "/": () => byId("q").focus() }[letter];
  if (isTyping(event)) action = dialog.open && letter === "Escape" && (() => byId("opened-path").focus());
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not confirm one unseen row after another.
  if (!event.repeat || "jk".includes(letter)) action();
});

followers.unshift(countRows);
followers.push(openRow);
addEventListener("DOMContentLoaded", () => {
  countRows({ row: "" });
  openRow({ row: "" });
  if (route) keepFresh(refreshRow);
});
