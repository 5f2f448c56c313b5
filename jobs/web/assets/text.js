"use strict";
// The open row's document, with its evidence and fields marked. It is fetched a stretch at a time, as it may be many MB.

const STRETCH_CHARACTERS = 20_000;
const LEAD_CHARACTERS = 2000;
// The characters are code points, as the server's offsets count those and a string's own index does not.
let stretch = null;
let textRow = null;
let textTurn = 0;

function marksOf(row) {
  const passages = (row.summary_sentences ?? []).flatMap((sentence) => sentence.evidence).map((span) => ({ ...span, name: "" }));
  const fieldMarks = Object.entries(row.fields ?? {}).flatMap(([name, answer]) => valuesOf(answer).map((span) => ({ ...span, name })));
  return [...passages, ...fieldMarks].filter(({ start, end }) => Number.isInteger(start) && start < end);
}

// Marks may overlap, so the text is cut wherever one of them, or a page, begins or ends.
function markedText({ start, characters, pageStarts }, marks) {
  const end = start + characters.length;
  const edges = [...marks.flatMap((mark) => [mark.start, mark.end]), ...pageStarts].filter((at) => start < at && at < end);
  const cuts = [...new Set([start, ...edges, end])].sort((a, b) => a - b);
  return cuts.slice(0, -1).flatMap((from, place) => {
    const [to, page] = [cuts[place + 1], pageStarts.lastIndexOf(from) + 1];
    const over = marks.filter((mark) => mark.start <= from && to <= mark.end);
    const names = over.filter((mark) => mark.name && mark.end === to).map((mark) => mark.name);
    const piece = make(over.length ? "mark" : "span", over.some((mark) => mark.name) && "field", characters.slice(from - start, to - start).join(""));
    if (names.length) piece.dataset.names = names.join(", ");
    const heading = page && pageStarts.length > 1 && withAttributes({ "data-key": `page ${page}`, "data-page": page }, make("span", "page"));
    return [heading, withAttributes({ "data-key": from }, piece)];
  });
}

function drawText(note = "") {
  const { start = 0, characters = [], total = 0 } = stretch ?? {};
  const end = start + characters.length;
  patch(byId("text"), stretch ? markedText(stretch, marksOf(textRow)) : []);
  byId("earlier").hidden = !start;
  byId("later").hidden = end >= total;
  const part = characters.length < total ? `Characters ${count(start + 1)}–${count(end)} of ${count(total)}.` : "";
  patch(byId("text-note"), [new Text(note || part)]);
}

// Fetch a part of the text. `join` combines it with the part that is already shown.
async function loadText(offset, limit, join = (fresh) => fresh) {
  const turn = ++textTurn;
  try {
    const { body } = await ask(`${route}/${textRow.id}/text${asQuery({ offset, limit })}`);
    if (turn !== textTurn) return;
    stretch = join({ start: body.start, characters: [...body.text], total: body.total, pageStarts: body.page_starts ?? [] });
    drawText(body.total ? "" : "No text has been read from this file.");
  } catch (error) {
    if (turn !== textTurn) return;
    // What the server refuses it will refuse again. Anything else is tried with the row's next refresh.
    if (!stretch && !(error.status < 500)) textRow = null;
    drawText(error.message);
  }
}

function showText(row) {
  const isSame = row && row.id === textRow?.id && row.state === textRow.state;
  const isMarkedAlike = isSame && JSON.stringify(marksOf(row)) === JSON.stringify(marksOf(textRow));
  const [isOther, start] = [row?.id !== textRow?.id, stretch?.start ?? 0];
  textRow = row;
  if (isSame) return stretch && !isMarkedAlike && drawText();
  if (!isOther) return row && loadText(start, Math.max(STRETCH_CHARACTERS, stretch?.characters.length ?? 0));
  [stretch, textTurn] = [null, textTurn + 1];
  drawText();
  if (row) loadText(0, STRETCH_CHARACTERS);
}

async function showInText(start) {
  const piece = () => byId("text").querySelector(`mark[data-key="${start}"]`);
  if (!piece() && textRow) await loadText(Math.max(0, start - LEAD_CHARACTERS), STRETCH_CHARACTERS);
  byId("text").querySelector(".current")?.classList.remove("current");
  piece()?.classList.add("current");
  piece()?.scrollIntoView({ block: "center" });
}

function showNextMark() {
  const starts = marksOf(textRow ?? {}).map((mark) => mark.start).sort((a, b) => a - b);
  const current = Number(byId("text").querySelector(".current")?.dataset.key ?? -1);
  if (starts.length) showInText(starts.find((start) => start > current) ?? starts[0]);
}

byId("later").addEventListener("click", () => {
  const { start, characters } = stretch;
  loadText(start + characters.length, STRETCH_CHARACTERS, (fresh) => ({ ...fresh, start, characters: characters.concat(fresh.characters) }));
});
byId("earlier").addEventListener("click", () => {
  const { start, characters } = stretch;
  const offset = Math.max(0, start - STRETCH_CHARACTERS);
  loadText(offset, start - offset, (fresh) => ({ ...fresh, characters: fresh.characters.concat(characters) }));
});
byId("opened").addEventListener("click", ({ target }) => {
  const start = target.closest("[data-start]")?.dataset.start;
  if (start) showInText(Number(start));
});
