"use strict";
// Confirming and correcting the open row. A control that the person has changed is never overwritten.

const form = byId("form");
const choices = [...form.querySelectorAll("[name=label]")];
// By the name that `by_person` has for each. All values are as a person types them.
const controls = new Map([...form.querySelectorAll("[data-answer]")].map((control) => [control.dataset.answer, control]));
let isSaving = false;

function stored(row, name) {
  if (name === "label") return choices.filter((one) => row.labels?.includes(one.value)).map((one) => one.value).join(";");
  return name === "summary" ? (row.summary ?? "") : valueText(row.fields?.[answerName(name)]).replace(/[\r\n]+/g, " ");
}

const chosenLabels = () => choices.filter((one) => one.checked).map((one) => one.value);

// Whether the row has answers to correct.
function showForm(row) {
  form.hidden = byId("saving").hidden = row?.state !== "succeeded";
  if (form.hidden) return false;
  const draft = drafts.get(row.id) ?? {};
  for (const [name, control] of controls) {
    if (name === "label") continue;
    const value = draft[name] ?? stored(row, name);
    if (control.value !== value) control.value = value;
    const found = row.fields?.[answerName(name)];
    if (name !== "summary") patch(control.nextElementSibling, [found && make("bdi", "", whereFound(found)), new Text(" "), finder(found, "show")]);
  }
  const ofLabels = shares(row);
  for (const choice of choices) {
    choice.checked = (draft.label ?? row.labels ?? []).includes(choice.value);
    patch(choice.parentNode.lastElementChild, shareBar(ofLabels.get(choice.value)));
  }
  for (const [name, control] of controls) control.classList.toggle("edited", name in draft);
  const isEdited = drafts.has(row.id);
  patch(byId("save").firstElementChild, [new Text(isEdited ? "Save" : "Confirm")]);
  byId("discard").hidden = !isEdited;
  byId("undo").hidden = isEdited || !row.by_person?.length;
  return true;
}

function noteEdit({ target }) {
  const name = target.closest("[data-answer]").dataset.answer;
  const draft = { ...drafts.get(opened.id), [name]: name === "label" ? chosenLabels() : target.value };
  if ((name === "label" ? draft.label.join(";") : draft[name]) === stored(opened, name)) delete draft[name];
  if (Object.keys(draft).length) drafts.set(opened.id, draft);
  else drafts.delete(opened.id);
  showForm(opened);
}

function editOf(row, { label, summary, ...ofFields }) {
  const fields = Object.fromEntries(Object.entries(ofFields).map(([name, value]) => [answerName(name), value]));
  // Of several labels the first is the row's own, so those that it had keep their order.
  const labels = label && [...new Set([...(row.labels ?? []).filter((one) => label.includes(one)), ...label])];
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
    saved = (await ask(`${route}/${id}/correction`, edit)).body;
    // What was typed while this was on its way is still to be saved.
    if (drafts.get(id) === draft) drafts.delete(id);
    const changes = saved.changes.filter((one) => one.before !== one.after).map(changeWords).join(", ");
    const done = `${verb} ${harmless(path)}${changes && `: ${changes}`}.`;
    if (view.row !== String(id)) return;
    rowTurn++; // a refresh that set out before this would bring back the old answers
    drawRow(saved.row);
    if (edit.undo || saved.row.review || drafts.has(id)) tell(`${done}${saved.row.review && !edit.undo ? " It is still to review." : ""}`, "good");
    else await toDoubtful(done);
  } catch (error) {
    const outcome = saved ? "was saved" : error.status ? "was not saved" : "may not have been saved";
    tell(`${harmless(path)} ${outcome}. ${error.message}`, "bad");
  } finally {
    isSaving = false;
    form.removeAttribute("aria-disabled");
  }
}

function save() {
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
byId("discard").addEventListener("click", () => {
  drafts.delete(opened.id);
  showForm(opened);
});
// The second click of a double click would confirm the next row unseen.
byId("save").addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
document.addEventListener("keydown", (event) => {
  if (!dialog.open || event.key !== "Enter" || event.isComposing) return;
  const hasOwnUse = event.target.matches("a, button, summary, textarea") && !(event.ctrlKey || event.metaKey);
  if (hasOwnUse && !event.repeat) return;
  if (!event.target.matches("textarea") || !hasOwnUse) event.preventDefault();
  if (!event.repeat) save();
});
addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

Object.assign(keys, {
  u: pressed("undo"),
  l: () => (choices.find((one) => one.checked) ?? choices[0])?.focus(),
  e: () => [...controls].find(([name]) => name !== "label")?.[1].focus(),
});
choices.slice(0, 9).forEach((choice, place) => (keys[place + 1] = () => form.hidden || choice.click()));
