"use strict";
// Confirming and correcting the open row. A control that the person has changed is never overwritten.

const form = byId("form");
const choices = [...form.querySelectorAll("[name=label]")];
// The form's controls, by each answer's name in `by_person`. All values are as a person types them.
const controls = new Map([...form.querySelectorAll("[data-answer]")].map((control) => [control.dataset.answer, control]));
const PAUSE_MS = 800;
// By row, the stamp of the answers that the person began with. A live update does not move it, as it may go unnoticed.
const seen = new Map();
let isSaving = false;
let pause = null;

// After a save, a second Enter or click would confirm what has only just appeared. Each one starts the pause again.
function setPaused(isPaused) {
  clearTimeout(pause);
  pause = isPaused ? setTimeout(setPaused, PAUSE_MS, false) : null;
  for (const id of ["save", "confirm-label"]) byId(id).setAttribute("aria-disabled", isPaused);
}

function stored(row, name) {
  if (name === "label") return choices.filter((choice) => row.labels?.includes(choice.value)).map((choice) => choice.value).join(";");
  return name === "summary" ? (row.summary ?? "") : valueText(row.fields?.[answerName(name)]).replace(/[\r\n]+/g, " ");
}

const chosenLabels = () => choices.filter((choice) => choice.checked).map((choice) => choice.value);

// Say where each value of a field is. A list's control holds all its values, so each line names its own.
function places(answer) {
  const place = (value) => [value && make("bdi", "", whereFound(value)), new Text(" "), finder(value, "show")];
  if (!Array.isArray(answer)) return place(answer);
  return answer.map((value) => make("span", "place", make("bdi", "", valueText(value)), " ", ...place(value)));
}

// Fill in the form, and return whether the row has answers to correct.
function showForm(row) {
  form.hidden = byId("saving").hidden = row?.state !== "succeeded";
  for (const id of seen.keys()) if (id !== row?.id && !drafts.has(id)) seen.delete(id);
  if (form.hidden) return false;
  if (!seen.has(row.id)) seen.set(row.id, row.stamp);
  const draft = drafts.get(row.id) ?? {};
  for (const [name, control] of controls) {
    if (name === "label") continue;
    const value = draft[name] ?? stored(row, name);
    if (control.value !== value) control.value = value;
    if (name !== "summary") patch(control.nextElementSibling, places(row.fields?.[answerName(name)]));
  }
  const labelShares = shares(row);
  for (const choice of choices) {
    choice.checked = (draft.label ?? row.labels ?? []).includes(choice.value);
    patch(choice.parentNode.lastElementChild, shareBar(labelShares.get(choice.value)));
  }
  for (const [name, control] of controls) control.classList.toggle("edited", name in draft);
  const isEdited = drafts.has(row.id);
  patch(byId("save").firstElementChild, [new Text(isEdited ? "Save" : "Confirm")]);
  byId("discard").hidden = !isEdited;
  byId("undo").hidden = isEdited || !row.by_person?.length;
  byId("redo").hidden = isEdited || !row.undone.length;
  byId("confirm-label").hidden = isEdited || !choices.length || controls.size === 1;
  return true;
}

function noteEdit({ target }) {
  const name = target.closest("[data-answer]").dataset.answer;
  const draft = { ...drafts.get(opened.id), [name]: name === "label" ? chosenLabels() : target.value };
  if ((name === "label" ? draft.label.join(";") : draft[name]) === stored(opened, name)) delete draft[name];
  if (Object.keys(draft).length) drafts.set(opened.id, draft);
  else drafts.delete(opened.id);
  setPaused(false);
  showForm(opened);
}

function editOf(row, { label, summary, ...typedFields }) {
  const fields = Object.fromEntries(Object.entries(typedFields).map(([name, value]) => [answerName(name), value]));
  // The first of several labels is the main one, so those that the row had keep their order.
  const labels = label && [...new Set([...(row.labels ?? []).filter((name) => label.includes(name)), ...label])];
  return { label: labels?.join(";"), summary, fields };
}

function changeWords({ name, before, after }) {
  const brief = (text) => (text ? `“${[...text].length > 40 ? `${[...text].slice(0, 40).join("")}…` : text}”` : "nothing");
  return `${answerName(name)} from ${brief(before)} to ${brief(after)}`;
}

async function send(verb, edit) {
  if (isSaving || form.hidden) return;
  const [{ id, path }, draft] = [opened, drafts.get(opened.id)];
  isSaving = true;
  form.setAttribute("aria-disabled", true);
  let saved;
  try {
    saved = (await ask(`${route}/${id}/correction?display=true`, { ...edit, stamp: seen.get(id) })).body;
    seen.set(id, saved.row.stamp);
    // What was typed while this was on its way is still to be saved.
    if (drafts.get(id) === draft) drafts.delete(id);
    const changes = saved.changes.filter((change) => change.before !== change.after).map(changeWords).join(", ");
    const done = `${verb} ${harmless(path)}${changes && `: ${changes}`}.`;
    if (view.row !== String(id)) return;
    rowTurn++; // A refresh that began before the save would bring back the old answers.
    drawRow(saved.row);
    if (edit.undo || edit.redo) tell(done, "good");
    else if (saved.row.review || drafts.has(id)) tell(`${done}${saved.row.review ? " It is still to review." : ""}`, "good");
    else await toDoubtful(done);
  } catch (error) {
    const outcome = saved ? "was saved" : error.status ? "was not saved" : "may not have been saved";
    const isConflict = error.status === 409 && view.row === String(id);
    if (isConflict) await showPresentAnswers(id);
    tell(`${harmless(path)} ${outcome}. ${error.message}${isConflict ? " Check it, then try again." : ""}`, "bad");
  } finally {
    if (saved) setPaused(true);
    isSaving = false;
    form.removeAttribute("aria-disabled");
  }
}

async function showPresentAnswers(id) {
  await update(refreshRow);
  if (opened?.id === id) seen.set(id, opened.stamp);
  setPaused(true);
}

function save() {
  if (pause) return setPaused(true);
  const draft = drafts.get(opened?.id);
  if (draft?.label?.length === 0) return tell("Choose at least one label.", "bad");
  return draft ? send("Saved", editOf(opened, draft)) : send("Confirmed", { confirm: true });
}

function pressed(id) {
  return () => !form.hidden && !byId(id).hidden && byId(id).click();
}

form.addEventListener("input", noteEdit);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  save();
});
byId("undo").addEventListener("click", () => send("Undid the corrections of", { undo: true }));
byId("redo").addEventListener("click", () => send("Brought back the corrections of", { redo: true }));
byId("confirm-label").addEventListener("click", () => {
  if (pause) setPaused(true);
  else send("Confirmed the label of", { label: opened.labels.join(";") });
});
// Typing replaces a value. Added to the end of a sum, digits would make another valid sum.
form.addEventListener("focusin", ({ target }) => target.matches("input[data-answer]") && target.select());
byId("discard").addEventListener("click", () => {
  drafts.delete(opened.id);
  showForm(opened);
});
document.addEventListener("keydown", (event) => {
  if (!["Enter", "c", "Control", "Meta"].includes(letterOf(event))) setPaused(false);
  if (!dialog.open || event.key !== "Enter" || event.isComposing) return;
  const takesEnter = event.target.matches("a, button, summary, textarea") && !(event.ctrlKey || event.metaKey);
  if (takesEnter && !event.repeat) return;
  if (!event.target.matches("textarea") || !takesEnter) event.preventDefault();
  if (!event.repeat) save();
});
addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

Object.assign(keys, {
  u: pressed("undo"),
  r: pressed("redo"),
  c: pressed("confirm-label"),
  l: () => (choices.find((choice) => choice.checked) ?? choices[0])?.focus(),
  e: () => [...controls].find(([name]) => name !== "label")?.[1].focus(),
});
choices.slice(0, 9).forEach((choice, place) => (keys[place + 1] = () => form.hidden || choice.click()));
