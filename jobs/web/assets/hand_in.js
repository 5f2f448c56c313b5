"use strict";
// Having the form checked, sending the files, and going on to their job.

const KEPT = "What you chose and typed is still here.";
const UNREACHED = `The server does not answer. ${KEPT} Try again in a moment.`;
const HEAD_BYTES = 2 ** 18;
let underWay = null;
let filesTurn = 0;

// Resolve to the server's answer, in which any failure is among `errors`. Only XMLHttpRequest reports its progress.
function post(request, address, body, whenLost = () => UNREACHED) {
  return new Promise((resolve) => {
    const fail = (message, cause) => resolve({ errors: [{ box: "", message, cause }] });
    request.open("POST", new URL(address, location.origin));
    request.responseType = "json";
    request.setRequestHeader("Accept", "application/json");
    if (typeof body === "string") request.setRequestHeader("Content-Type", "application/json");
    request.addEventListener("abort", () => resolve({ errors: [], isStopped: true }));
    request.addEventListener("error", async () => fail(await whenLost()));
    request.addEventListener("load", () => {
      const { status, response } = request;
      if (response && (status < 300 || response.errors)) resolve({ errors: [], ...response });
      else fail(`The server turned this down. ${KEPT} If it happens again, tell whoever runs the server.`, response?.detail ?? `Status ${status}.`);
    });
    request.send(body);
  });
}

async function headOf(file) {
  const bytes = new Uint8Array(await file.slice(0, HEAD_BYTES).arrayBuffer().catch(() => 0));
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

async function check(request, files, typed) {
  const named = files.slice(0, MOST_FILES + 1).map(([name, { size }]) => ({ name, size }));
  const ask = () => post(request, "/hand-in/check", JSON.stringify({ files: named, form: typed }));
  const checked = await ask();
  if (!checked.heads_wanted?.length) return checked;
  for (const place of checked.heads_wanted) named[place].head = await headOf(files[place][1]);
  return ask();
}

async function describeFiles() {
  const [turn, files] = [++filesTurn, chosenFiles()];
  const checked = files.length ? await check(new XMLHttpRequest(), files, null) : { errors: [] };
  if (turn !== filesTurn) return;
  byId("about-files").textContent = checked.about_files ?? "";
  hasTables = checked.has_tables ?? (hasTables && files.length > 0);
  showErrors(checked.errors.map((error) => ({ ...error, box: "files" })), byId("drop"));
  showBoxes();
}

function showStage(words, share) {
  byId("stage").textContent = words;
  if (share === undefined) byId("sent").removeAttribute("value");
  else byId("sent").value = share;
}

// A browser reports a file that has changed since it was chosen as it does a lost connection.
async function whyLost(files, isAllSent) {
  if (isAllSent) return "The connection broke after the files were sent. Look at the list of jobs, in another tab, before you hand them in again.";
  for (const [path, file] of files) {
    if (!(await file.slice(0, 1).arrayBuffer().catch(() => null))) return `“${path}” has been changed or moved since you chose it. Remove it above, or its folder, and choose it again.`;
  }
  return `The files did not all arrive, so none was handed in. ${KEPT} Try again.`;
}

function upload(files, { options, unread }) {
  const [body, namesOnly] = [new FormData(), new Set(unread)];
  const parts = files.map(([path, file], place) => [path, namesOnly.has(place) ? new Blob() : file]);
  body.append("options", JSON.stringify(options));
  for (const [path, content] of parts) body.append("files", content, path);
  let isAllSent = false;
  underWay = new XMLHttpRequest();
  underWay.upload.addEventListener("progress", ({ loaded, total }) => total && showStage(`Sending the files: ${Math.floor((100 * loaded) / total)}%. Keep this page open.`, loaded / total));
  underWay.upload.addEventListener("load", () => {
    // The server makes the job now, whatever this page does.
    [isAllSent, byId("stop").hidden] = [true, true];
    showStage("All is sent. The server is opening the files, which can take some minutes if there are many.");
  });
  showStage("Sending the files: 0%. Keep this page open.", 0);
  return post(underWay, "/api/jobs?display=true", body, () => whyLost(parts, isAllSent));
}

function setBusy(isBusy) {
  byId("boxes").disabled = isBusy;
  byId("send").setAttribute("aria-disabled", isBusy);
  byId("stop").hidden = byId("sent").hidden = !isBusy;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (byId("boxes").disabled) return;
  setBusy(true);
  showErrors([]);
  showStage("Checking…");
  byId("sent").scrollIntoView({ block: "nearest" });
  await listing;
  const files = chosenFiles();
  let answer = await check((underWay = new XMLHttpRequest()), files, readForm());
  if (!answer.errors.length && !answer.isStopped) answer = await upload(files, answer);
  underWay = null;
  setBusy(false);
  if (answer.id) {
    picks = [];
    drawPicks();
    showStage("");
    return location.assign(`/jobs/${answer.id}`);
  }
  const first = showErrors(answer.errors) ?? byId("send");
  showStage(answer.isStopped ? `Stopped, so nothing was handed in. ${KEPT}` : first === byId("send") ? "" : "Nothing was handed in. See what is marked in red.");
  first.focus();
});
byId("stop").addEventListener("click", () => underWay?.abort());
addEventListener("beforeunload", (event) => picks.length && event.preventDefault());
