"use strict";
// Where the rows come from: the file's own data in a report, and the API on a live page.

const route = byId("results").dataset.route;
// By row, what a person has changed and not saved. It is still there when the row is opened again.
const drafts = new Map();
const fold = (text) => text.normalize("NFKC").toUpperCase().replaceAll("İ", "I");

// Sort as the server does: a row without the value comes last either way, and equal ones stay as submitted.
function sorted(rows, order) {
  const [sign, name] = order.startsWith("-") ? [-1, order.slice(1)] : [1, order];
  if (!name) return rows;
  const valueOf = (row) => (name === "label" ? (row.labels?.[0] ?? null) : row[name]);
  return rows.toSorted((first, second) => {
    const [a, b] = [valueOf(first), valueOf(second)];
    return a === null || b === null ? (a === null) - (b === null) : sign * ((a > b) - (a < b));
  });
}

function fromFile() {
  const [keys, ...lists] = JSON.parse(byId("data").textContent);
  const rows = lists.map((list) => {
    const row = {};
    keys.forEach((key, place) => (row[key] = list[place]));
    return row;
  });
  const spansOf = (row) => Object.values(row.fields ?? {}).flat().map((value) => value?.text);
  const textOf = (row) => (row.text ??= fold([row.path, row.labels?.[0], row.summary, row.reply, row.error, ...spansOf(row)].join("\n")));
  const inOrder = {};
  return {
    find({ q, label, state, changed, order }, start, limit) {
      if (state === "review") order ||= byId("results").dataset.reviewOrder;
      const terms = fold(q).split(/\s+/).filter(Boolean);
      const matches = (inOrder[order] ??= sorted(rows, order)).filter(
        (row) =>
          (!label || row.labels?.includes(label)) &&
          (!state || (state === "review" ? row.review : row.state === state)) &&
          (!changed || row.change !== "unchanged") &&
          terms.every((term) => textOf(row).includes(term)),
      );
      return { rows: matches.slice(start, start + limit), total: matches.length };
    },
    row(id) {
      const match = rows.find((row) => row.id === Number(id));
      if (!match) throw Object.assign(new Error("This report has no such row."), { status: 404 });
      return match;
    },
  };
}

const fromServer = {
  async find({ q, label, state, changed, order }, offset, limit) {
    const wanted = { q, label, changed, order, offset, limit, display: true, ...(state === "review" ? { review: true } : { state }) };
    const { body, total } = await ask(route + asQuery(wanted));
    return { rows: body, total };
  },
  row: async (id) => (await ask(`${route}/${id}?display=true`)).body,
};

const source = route ? fromServer : fromFile();
// On a live page, a failure is shown and tried again.
const update = (refresh) => (route ? attempt(refresh) : refresh());
