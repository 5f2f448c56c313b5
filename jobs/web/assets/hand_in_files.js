"use strict";
// Choosing and dropping files and folders. Each choice adds to those before it.

const MOST_FILES = Number(form.dataset.mostFiles);
const MOST_LISTED = 8;
// Each has a `title`, and `files`, which are pairs of a path and a File.
let picks = [];
// The drops whose folders are still being listed. Handing in waits for them.
let listing = Promise.resolve();

const chosenFiles = () => picks.flatMap((pick) => pick.files);
const filesWords = (number) => `${number.toLocaleString("en")} file${number === 1 ? "" : "s"}`;

function drawPicks() {
  const items = picks.map((pick) => {
    const remove = withAttributes({ type: "button", "aria-label": `Remove ${pick.title}` }, make("button", "link", "Remove"));
    remove.addEventListener("click", () => {
      picks = picks.filter((other) => other !== pick);
      byId("choose-files").focus();
      drawPicks();
    });
    const size = pick.files[0][0] !== pick.title && make("span", "quiet", filesWords(pick.files.length));
    return make("li", "", make("bdi", "path", pick.title), size, remove);
  });
  byId("chosen").replaceChildren(...items);
  return describeFiles();
}

function addFiles(files) {
  // A file that is chosen again replaces itself. Another of the same name does not, as it may be from another folder.
  const keyOfFile = ([path, file]) => `${file.size} ${file.lastModified} ${path}`;
  const fresh = new Set(files.map(keyOfFile));
  for (const pick of picks) pick.files = pick.files.filter((file) => !fresh.has(keyOfFile(file)));
  const [folders, loose] = [new Map(), []];
  for (const file of files.sort(([a], [b]) => (a > b) - (a < b))) {
    const folder = file[0].slice(0, file[0].indexOf("/") + 1);
    if (folder && !folders.has(folder)) folders.set(folder, []);
    (folders.get(folder) ?? loose).push(file);
  }
  const singles = loose.length > MOST_LISTED ? [[`${loose[0][0]} and others`, loose]] : loose.map((file) => [file[0], [file]]);
  picks = [...picks, ...[...folders, ...singles].map(([title, files]) => ({ title, files }))].filter((pick) => pick.files.length);
  return drawPicks();
}

// List what was dropped. It stops once there are too many files, as it may be a whole drive.
async function listEntry(entry, found) {
  if (found.length > MOST_FILES) return;
  if (entry.isFile) return found.push([entry.fullPath.slice(1), await new Promise((resolve, reject) => entry.file(resolve, reject))]);
  const reader = entry.createReader();
  // A browser gives a folder's entries a hundred at a time.
  for (let some; (some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length && found.length <= MOST_FILES; ) {
    await Promise.all(some.filter((inner) => inner.isFile).map((inner) => listEntry(inner, found)));
    for (const inner of some) if (!inner.isFile) await listEntry(inner, found);
  }
}

async function addDropped(dropped) {
  const found = [];
  byId("about-files").textContent = "Looking through what you dropped…";
  try {
    for (const one of dropped) one instanceof File ? found.push([one.name, one]) : await listEntry(one, found);
  } catch {
    await describeFiles();
    return showErrors([{ box: "files", message: "Some of what you dropped could not be opened, so none of it was added. Try the buttons above." }], byId("drop"));
  }
  await addFiles(found);
  if (!found.length) showErrors([{ box: "files", message: "There are no files in what you dropped." }], byId("drop"));
}

for (const kind of ["files", "folder"]) {
  const input = byId(`picked-${kind}`);
  byId(`choose-${kind}`).addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    addFiles([...input.files].map((file) => [file.webkitRelativePath || file.name, file]));
    input.value = "";
  });
}

// The whole page takes a drop. One that missed the box would otherwise replace the page with the file.
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    form.classList.toggle("dragging", name === "dragover");
    if (name !== "drop" || byId("boxes").disabled) return;
    const dropped = [...event.dataTransfer.items].filter((item) => item.kind === "file").map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
    listing = listing.then(() => addDropped(dropped));
  });
}
