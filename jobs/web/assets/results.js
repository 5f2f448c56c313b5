"use strict";
// Searching, filtering and paging the rows: from the file's own data in a report, and from the API on a live page.
// Users' text reaches the page only as text nodes.

const PAGE_ROWS = 100;
const PRINTED_ROWS = 2000;
const byId = (id) => document.getElementById(id);
const route = byId("results").dataset.route;
const fold = (text) => text.normalize("NFKC").toUpperCase().replaceAll("İ", "I");
const count = (number) => number.toLocaleString("en");
const percent = (share) => `${Math.round(100 * share)}%`;
let offset = 0;
let latest = 0;
let drawn = "";

const choices = () => ({ words: byId("words").value.trim(), label: byId("label").value, state: byId("state").value });

function fromFile() {
  const [keys, ...lists] = JSON.parse(byId("data").textContent);
  const rows = lists.map((list) => {
    const row = {};
    keys.forEach((key, place) => (row[key] = list[place]));
    return row;
  });
  const spansOf = (row) => Object.values(row.fields ?? {}).map((found) => found?.text);
  const textOf = (row) => (row.text ??= fold([row.path, row.labels?.[0], row.summary, row.error, ...spansOf(row)].join("\n")));
  return ({ words, label, state }, start, limit) => {
    const terms = fold(words).split(/\s+/).filter(Boolean);
    const found = rows.filter(
      (row) =>
        (!label || row.labels?.includes(label)) &&
        (!state || (state === "review" ? row.review : row.state === state)) &&
        terms.every((term) => textOf(row).includes(term)),
    );
    return { rows: found.slice(start, start + limit), total: found.length };
  };
}

async function fromServer({ words, label, state }, start, limit) {
  const wanted = { q: words, label, offset: start, limit, ...(state === "review" ? { review: true } : { state }) };
  const response = await ask(`${route}?${new URLSearchParams(Object.entries(wanted).filter(([, value]) => value))}`);
  return { rows: await response.json(), total: Number(response.headers.get("X-Total-Count")) };
}

const find = route ? fromServer : fromFile();

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children.filter(Boolean));
  if (tag === "p") element.dir = "auto";
  return element;
}

// Spelled out, a control character cannot hide in a name or turn it round.
const harmless = (name) =>
  name.replace(/[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, "0")}`);

const onPage = ({ page }) => (page ? `page ${page}` : "");

function fieldValue(found) {
  if (!found) return [make("span", "quiet", "not found")];
  const { value, currency, text } = found;
  let shown = String(value ?? text);
  if (typeof value === "boolean") shown = value ? "yes" : "no";
  if (currency !== undefined) {
    const digits = { minimumFractionDigits: Number.isInteger(value) ? 0 : 2, maximumFractionDigits: 9 };
    shown = `${currency ?? ""} ${value.toLocaleString("en", digits)}`.trim();
  }
  const source = [text && text !== shown && `“${text}”`, onPage(found)].filter(Boolean).join(", ");
  return [make("bdi", "", shown), " ", make("bdi", "quiet", source)];
}

function fields(row) {
  const pairs = Object.entries(row.fields ?? {});
  const cells = pairs.flatMap(([name, found]) => [make("dt", "", name), make("dd", "", ...fieldValue(found))]);
  return pairs.length && make("dl", "facts fields", ...cells);
}

// A quoted sentence is its own evidence, so it needs only its page.
function whereQuoted(sentences) {
  const quoted = sentences.filter((one) => one.quoted);
  const pages = [...new Set(quoted.flatMap((one) => one.evidence.map(onPage)))].filter(Boolean).join(" and ");
  return quoted.length && `${quoted.length < sentences.length ? "Partly quoted" : "Quoted"}${pages && ` from ${pages}`}.`;
}

function evidence(sentences) {
  const passages = sentences.filter((one) => !one.quoted).flatMap((one) => one.evidence);
  const quotes = passages.map((one) => make("blockquote", "", make("p", "", one.text), make("p", "quiet", onPage(one))));
  return quotes.length && make("details", "", make("summary", "quiet", "Evidence"), ...quotes);
}

function item(row) {
  const sentences = row.summary_sentences ?? [];
  const tags = (row.labels ?? []).map((label) => make("bdi", "label", label));
  if (tags.length) tags.splice(1, 0, make("span", "quiet", percent(row.confidence)));
  if (row.state !== "succeeded") tags.push(make("span", `badge ${row.state}`, row.state));
  const remarks = [
    row.answered_by && row.answered_by !== "full_read" && `Labelled by ${row.answered_by.replace("+", " and ")}.`,
    row.read_share > 0 && row.read_share < 1 && `The first ${percent(Math.min(0.99, Math.max(0.01, row.read_share)))} was read.`,
    whereQuoted(sentences),
    row.note,
  ];
  const texts = [
    make("p", "", row.summary),
    fields(row),
    evidence(sentences),
    make("p", row.state === "failed" ? "bad" : "quiet", row.error),
    make("p", "warn", row.review),
    make("p", "quiet", remarks.filter(Boolean).join(" ")),
  ];
  const what = make("div", "what", make("bdi", "path", harmless(row.path)), tags.length && make("span", "tags", ...tags));
  return make("li", "", what, make("div", "", ...texts));
}

function draw({ rows, total }, start) {
  const { words, label, state } = choices();
  const chosen = [words && `“${words}”`, label, state && byId("state").selectedOptions[0].text].filter(Boolean).join(", ");
  const span = rows.length < total ? `${count(start + 1)}–${count(start + rows.length)} of ` : "";
  const found = `${span}${total ? count(total) : "No"} file${total === 1 ? "" : "s"}${chosen && `: ${chosen}`}`;
  if (drawn === (drawn = found + JSON.stringify(rows))) return;
  byId("found").textContent = found;
  byId("rows").replaceChildren(...rows.map(item));
  byId("pager").hidden = !span;
  byId("previous").disabled = !start;
  byId("next").disabled = start + rows.length >= total;
}

async function refresh() {
  const turn = ++latest;
  const page = await find(choices(), offset, PAGE_ROWS);
  if (turn !== latest) return;
  if (offset && !page.rows.length) return goTo(0); // a running job's rows leave a filter
  draw(page, offset);
}

function goTo(start) {
  offset = start;
  return route ? attempt(refresh) : refresh();
}

let typing;
byId("filters").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => goTo(0), route ? 300 : 0);
});
byId("filters").addEventListener("submit", (event) => event.preventDefault());
for (const [id, step] of [["previous", -PAGE_ROWS], ["next", PAGE_ROWS]]) {
  byId(id).addEventListener("click", () => goTo(Math.max(0, offset + step)).then(() => byId("results").scrollIntoView()));
}
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href="#results"]');
  if (!link) return;
  for (const id of ["words", "label", "state"]) byId(id).value = link.dataset[id] ?? "";
  goTo(0);
});

if (route) {
  keepFresh(refresh);
} else {
  addEventListener("beforeprint", () => draw(find(choices(), 0, PRINTED_ROWS), 0));
  addEventListener("afterprint", refresh);
  refresh();
}
