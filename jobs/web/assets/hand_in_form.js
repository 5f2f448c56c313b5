"use strict";
// The boxes of the page that hands files in. The server alone judges what they hold.

const form = byId("hand-in");
const LISTS = ["labels", "fields"];
const partOf = (row, name) => row.querySelector(`[data-part="${name}"]`);
const valueOf = (control) => (control.type === "checkbox" ? control.checked : "number" in control.dataset ? Number(control.value) : control.value);
let hasTables = false;

function setValue(control, value) {
  if (control.type === "checkbox") return (control.checked = value);
  const text = String(value ?? control.querySelector("[selected]")?.value ?? "");
  // An earlier job may have a value that the list does not offer.
  if (control.options && ![...control.options].some((option) => option.value === text)) control.add(new Option(text));
  control.value = text;
}

function addRow(list, values = {}) {
  const row = byId(`${list}-row`).content.firstElementChild.cloneNode(true);
  for (const [name, value] of Object.entries(values)) setValue(partOf(row, name), value);
  if (values.labels) row.querySelector("details").open = true;
  byId(list).append(row);
  return row;
}

// Show only the boxes that have a meaning. The others keep what was typed, but are not sent.
function showBoxes() {
  const show = (root, states) => {
    for (const [name, isShown] of Object.entries(states)) root.querySelector(`[data-when="${name}"]`).hidden = !isShown;
  };
  const named = (list) => [...byId(list).children].filter((row) => partOf(row, "name").value.trim());
  const labels = named("labels").length > 0;
  const dates = named("fields").some((row) => partOf(row, "type").value === "date");
  show(form, { tables: hasTables, rows: byId("by-rows").checked, summary: form.elements.summarize.checked, labels, dates });
  for (const row of byId("fields").children) {
    const type = partOf(row, "type").value;
    show(row, { choices: type === "choices", many: !["choices", "yes-no"].includes(type), only: labels || partOf(row, "labels").value });
  }
}

function readForm({ withHidden = false } = {}) {
  const read = (root, selector, nameOf) =>
    Object.fromEntries([...root.querySelectorAll(selector)].filter((control) => withHidden || !control.closest("[hidden]")).map((control) => [nameOf(control), valueOf(control)]));
  const lists = LISTS.map((list) => [list, [...byId(list).children].map((row) => read(row, "[data-part]", (control) => control.dataset.part))]);
  return { ...read(form, "[name]", (control) => control.name), ...Object.fromEntries(lists) };
}

// The columns of a table belong to the files, so they stay as they are.
function fillForm({ rows, id_column, ...values }) {
  for (const control of form.querySelectorAll("[name]")) if (control.name in values) setValue(control, values[control.name]);
  for (const list of LISTS) {
    byId(list).replaceChildren();
    for (const row of values[list]) addRow(list, row);
  }
  showErrors([]);
  showBoxes();
}

function clearError(place) {
  place.replaceChildren();
  place.parentNode.querySelector(`[aria-describedby="${place.id}"]`)?.removeAttribute("aria-invalid");
}

// Show each error beside its box, and return the first control that has one.
let errorCount = 0;
function showErrors(errors, within = form) {
  within.querySelectorAll("[data-error]").forEach(clearError);
  for (const { box, message, cause } of errors) {
    const [name, row] = box.split(".");
    const own = row ? byId(name).children[row]?.querySelector("[data-error]") : form.querySelector(`[data-error="${name}"]`);
    const place = own && !own.closest("[hidden]") ? own : form.querySelector('[data-error=""]');
    place.id ||= `error-${++errorCount}`;
    place.append(make("p", "", message), cause ? make("details", "", make("summary", "", "For whoever runs the server"), cause) : "");
    withAttributes({ "aria-invalid": true, "aria-describedby": place.id }, place.parentNode.querySelector("input, select, textarea, button"));
  }
  return within.querySelector("[aria-invalid]");
}

form.addEventListener("input", ({ target }) => {
  for (const place of form.querySelectorAll("[data-error]:not(:empty)")) if (place.parentNode.contains(target)) clearError(place);
  showBoxes();
});
form.addEventListener("click", ({ target }) => {
  if (target.dataset.add) partOf(addRow(target.dataset.add), "name").focus();
  else if ("remove" in target.dataset) {
    const row = target.closest("li");
    (row.nextElementSibling?.querySelector("input") ?? row.parentNode.parentNode.querySelector("[data-add]")).focus();
    row.remove();
  }
  showBoxes();
});

const rowAfter = (row) => row.nextElementSibling ?? addRow(row.parentNode.id);

// Enter in a box would hand in a form that is half filled in. In a list, it goes on to the next row.
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || !event.target.matches("input, select")) return;
  if (event.target.matches("input")) event.preventDefault();
  if (event.target.matches("li input:not([type])")) partOf(rowAfter(event.target.closest("li")), "name").focus();
  showBoxes();
});

// Lines that are pasted, as from a spreadsheet, become rows. A second column holds the descriptions.
form.addEventListener("paste", (event) => {
  const lines = event.clipboardData.getData("text").split(/\r?\n/).filter((line) => line.trim());
  if (event.target.dataset?.part !== "name" || lines.length < 2) return;
  event.preventDefault();
  const first = event.target.closest("li");
  const rows = lines.map((line) => line.split("\t")).map(([name, ...rest]) => addRow(first.parentNode.id, { name, description: rest.join(" ") }));
  first.after(...rows);
  partOf(rows.at(-1), "name").focus();
  if (!partOf(first, "name").value && !partOf(first, "description").value) first.remove();
  showBoxes();
});

addRow("labels");
addRow("labels");
addRow("fields");
showBoxes();

if (byId("copy-job")) {
  const earlier = JSON.parse(byId("earlier-forms").textContent);
  let before = null;
  byId("copy-job").addEventListener("click", () => {
    const job = earlier[byId("earlier-job").selectedIndex];
    before ??= readForm({ withHidden: true });
    fillForm(job.form);
    byId("put-back").hidden = false;
    byId("copied").textContent = `The boxes below now ask what job ${job.id} asked. You can change them.`;
  });
  byId("put-back").addEventListener("click", () => {
    fillForm(before);
    [before, byId("put-back").hidden, byId("copied").textContent] = [null, true, ""];
    byId("copy-job").focus();
  });
  if ("atOnce" in byId("copy-job").dataset) byId("copy-job").click();
}
