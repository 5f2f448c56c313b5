"use strict";
// How a row's answers look, in the list and when it is open.

const count = (number) => number.toLocaleString("en");
const percent = (share) => `${Math.round(100 * share)}%`;
const onPage = ({ page }) => (page ? `page ${page}` : "");

// Escape control characters, so that none can hide in a name or reverse it.
const harmless = (name) =>
  name.replace(/[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);

// A field's answer is one value, null, or a list of values.
const valuesOf = (answer) => [answer ?? []].flat();

// The server sends `shown` and `confidence_text`, so that a page writes a value as the commands do.
const valueText = (answer) => valuesOf(answer).map((value) => value.shown).join("; ");

const whereFound = (field) =>
  [field.text && field.text !== valueText(field) && `“${field.text}”`, onPage(field)].filter(Boolean).join(", ");

function fieldValue(field) {
  if (!field) return [make("span", "quiet", "not found")];
  return [make("bdi", "", valueText(field)), " ", make("bdi", "quiet", whereFound(field))];
}

function fields(row, valueOf = fieldValue) {
  const pairs = Object.entries(row.fields ?? {});
  const lines = (answer) => (answer?.length ? answer.map((value) => make("div", "", ...valueOf(value))) : valueOf(valuesOf(answer)[0]));
  const cells = pairs.flatMap(([name, answer]) => [make("dt", "", name), make("dd", "", ...lines(answer))]);
  return pairs.length && make("dl", "fields facts", ...cells);
}

// A quoted sentence is its own evidence, so it needs only its page.
function whereQuoted(sentences) {
  const quoted = sentences.filter((sentence) => sentence.quoted);
  const pages = [...new Set(quoted.flatMap((sentence) => sentence.evidence.map(onPage)))].filter(Boolean).join(" and ");
  return quoted.length && `${quoted.length < sentences.length ? "Partly quoted" : "Quoted"}${pages && ` from ${pages}`}.`;
}

function evidence(row) {
  const passages = (row.summary_sentences ?? []).filter((sentence) => !sentence.quoted).flatMap((sentence) => sentence.evidence);
  const quotes = passages.map((passage) => make("blockquote", "", make("p", "", passage.text), make("p", "quiet", onPage(passage))));
  return quotes.length && make("details", "", make("summary", "quiet", "Evidence"), ...quotes);
}

function tags(row) {
  const parts = (row.labels ?? []).map((label) => make("bdi", "label", label));
  if (row.confidence_text) parts.splice(1, 0, make("span", "quiet", row.confidence_text));
  if (row.by_person?.length) parts.push(make("span", "badge person", "by a person"));
  if (row.state !== "succeeded") parts.push(make("span", `badge ${row.state}`, row.state));
  if (row.change && row.change !== "unchanged") parts.push(make("span", "badge change", row.change));
  return parts.length && make("span", "tags", ...parts);
}

const answerName = (name) => name.replace(/^fields\./, "");

function remarks(row) {
  const ways = { full_read: "", person: "", second_opinion: "", learned: "Labelled with what was learned from corrections." };
  const parts = [
    row.by_person?.length && `Given or confirmed by a person: ${row.by_person.map(answerName).join(", ")}.`,
    row.first_answers && "The second model gave its opinion.",
    row.answered_by && (ways[row.answered_by] ?? `Labelled by ${row.answered_by.replace("+", " and ")}.`),
    row.read_share > 0 && row.read_share < 1 && `The first ${percent(Math.min(0.99, Math.max(0.01, row.read_share)))} was read.`,
    whereQuoted(row.summary_sentences ?? []),
    row.note,
  ];
  return make("p", "remarks quiet", parts.filter(Boolean).join(" "));
}

const problems = (row) => [make("p", `error ${row.state === "failed" ? "bad" : "quiet"}`, row.error), make("p", "warn", row.review)];

// Return each label's share of the model's scores, which are logarithms.
function shares(row) {
  const scores = Object.entries(row.scores ?? {});
  const best = Math.max(...scores.map(([, score]) => score));
  const sum = scores.reduce((total, [, score]) => total + Math.exp(score - best), 0);
  return new Map(scores.map(([label, score]) => [label, Math.exp(score - best) / sum]));
}

const shareBar = (share) =>
  share === undefined ? [] : [withAttributes({ value: share, "aria-hidden": true }, make("progress")), make("span", "share quiet", percent(share))];

// Show what each model said, where a person, learning or a second opinion said otherwise.
function overruled(row) {
  const parts = [said(row, row.model_answers, "The model had said"), said(row, row.first_answers, "The first model had said")].filter(Boolean);
  return parts.length && make("div", "", ...parts);
}

function said(row, model, heading) {
  if (!model) return null;
  const labelsOf = (answers) => (answers.labels ?? [answers.label]).filter(Boolean).join(", ");
  const sureness = model.confidence_text ? ` (${model.confidence_text})` : "";
  const pairs = [
    labelsOf(model) && labelsOf(model) !== labelsOf(row) && ["label", labelsOf(model) + sureness],
    model.summary && model.summary !== row.summary && ["summary", model.summary],
    ...Object.entries(model.fields ?? {}).map(
      ([name, field]) => valueText(field) !== valueText(row.fields?.[name]) && [name, valueText(field) || "not found"],
    ),
  ].filter(Boolean);
  const cells = pairs.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", make("bdi", "", value))]);
  return pairs.length && make("div", "overruled", make("h3", "", heading), make("dl", "fields facts", ...cells));
}
