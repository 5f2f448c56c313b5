"use strict";
// Where the rows come from: the file's own data in a report, and the API on a live page.

const route = byId("results").dataset.route;
const kinds = JSON.parse(byId("results").dataset.kinds);
// By row, what a person has changed and not saved. It is still there when the row is opened again.
const drafts = new Map();

// Split a condition such as `due>=2027-01-01`. A field's name may itself hold an operator.
function partsOf(condition) {
  const names = [...Object.keys(kinds).sort((a, b) => b.length - a.length), /^[^=!<>~]*/.exec(condition)[0]];
  for (const name of names.filter((known) => condition.startsWith(known))) {
    const [, test, value] = /^\s*(!=|!~|<=|>=|[=<>~])\s*(.*)$/s.exec(condition.slice(name.length)) ?? [];
    if (test) return { name: name.trim(), test, value: value.replace(/^"(.*)"$/s, "$1") };
  }
  return {};
}

function fromFile() {
  const [keys, ...batches] = JSON.parse(byId("data").textContent);
  const { orders, values } = JSON.parse(byId("lookups").textContent);
  const rows = batches.flat().map((list, place) => {
    const row = { place };
    keys.forEach((key, column) => (row[key] = list[column]));
    return row;
  });
  const PLAIN = { ς: "σ", ø: "o", ł: "l", đ: "d", æ: "ae", œ: "oe", "’": "'" };
  const fold = (text) =>
    text.normalize("NFKD").toUpperCase().toLowerCase().replace(/[\u0300-\u036f]/g, "").replace(/[ςøłđæœ’]/g, (letter) => PLAIN[letter]).normalize("NFC");
  const spansOf = (row) => Object.values(row.fields ?? {}).flatMap(valuesOf).flatMap(({ text, shown }) => [text, shown, shown.replaceAll(",", "")]);
  const textOf = (row) => (row.text ??= fold([row.path, ...(row.labels ?? []), row.summary, row.reply, row.error, ...spansOf(row)].join("\n")));
  const TESTS = { "=": (a, b) => a === b, "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b, "~": (a, b) => a.includes(b) };
  const OWN = { label: (row) => row.labels?.slice(0, 1) ?? [], change: (row) => valuesOf(row.change) };

  // Only the plain forms that the page's own controls and links write are understood.
  function testOf(condition) {
    const { name, test = "", value } = partsOf(condition);
    const keysOf = Object.hasOwn(values, name) ? (row) => valuesOf(values[name][row.place]) : Object.hasOwn(OWN, name) && OWN[name];
    const [isNumber, isDate, isNegated] = [["money", "number"].includes(kinds[name]), kinds[name] === "date", test.startsWith("!")];
    const isPlain = !value || (isNumber ? !isNaN(value) : !isDate || /^\d{4}(-\d\d){0,2}$/.test(value));
    if (!keysOf || !isPlain || (test.endsWith("~") && isNumber)) {
      throw Object.assign(new Error(`A report cannot filter by “${condition}”. Clear it, and use the boxes above.`), { status: 422 });
    }
    if (!value) return (row) => keysOf(row).length > 0 === isNegated;
    const keyOf = isNumber ? Number : isDate ? (key) => key.slice(0, value.length) : (key) => fold(key).replace(/\s+/g, kinds[name] === "id" ? "" : " ");
    const [meets, meant] = [TESTS[test.replace("!", "")], keyOf(value)];
    return (row) => keysOf(row).some((key) => meets(keyOf(key), meant)) !== isNegated;
  }

  return {
    find({ q, label, state, changed, where, order }, start, limit) {
      if (state === "review") order ||= byId("results").dataset.reviewOrder;
      const [terms, tests] = [fold(q).split(/\s+/).filter(Boolean), where.map(testOf)];
      const matches = (Object.hasOwn(orders, order) ? orders[order].map((place) => rows[place]) : rows).filter(
        (row) =>
          (!label || row.labels?.includes(label)) &&
          (!state || (state === "review" ? row.review : row.state === state)) &&
          (!changed || row.change !== "unchanged") &&
          tests.every((meets) => meets(row)) &&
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

// Return a view's filters as the routes take them.
const filtersOf = ({ present, q, label, state, changed, where, order }) => ({
  present, q, label, changed, where, order, ...(state === "review" ? { review: true } : { state }),
});

const fromServer = {
  async find(wanted, offset, limit) {
    const { body, total, headers } = await ask(route + asQuery({ ...filtersOf(wanted), offset, limit, display: true }));
    return { rows: body, total, uncompared: Number(headers.get("X-Uncompared")) };
  },
  row: async (id) => (await ask(`${route}/${id}?display=true`)).body,
};

const source = route ? fromServer : fromFile();
// On a live page, a failure is shown and tried again.
const update = (refresh) => (route ? attempt(refresh) : refresh());
