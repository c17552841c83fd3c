// The Divergence tab: it asks the server for each part, and keeps the reader's choice and place.
import { drawCondition, drawRun } from "./detail.js";
import { make } from "./elements.js";
import { followTheme, onNewAddress, readChoice, writeChoice } from "./host.js";
import { drawBranches, drawGrid } from "./sweep.js";

const REFRESH_MS = 5000, PATIENCE_MS = 30000;
const parts = Object.fromEntries(["grid", "branches", "condition", "run"].map((id) => [id, make("section", { id })]));
const menu = make("select", { id: "folders", hidden: true, ariaLabel: "Results folder", onchange: () => choose("folder", menu.value) });
const status = make("p", { id: "status", className: "warning", hidden: true, role: "alert" });
const shown = {};
let choice = {}, answeredAt = null, latest = 0;

const beside = (name) => new URL(name, import.meta.url);

async function ask(route, query = {}) {
  const response = await fetch(beside(`${route}?${new URLSearchParams(query)}`), { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok && response.status !== 400) throw new Error(response.statusText);
  const text = await response.text();
  return { text, data: response.ok ? JSON.parse(text) : null };
}

// Redraws a part only if its answer has changed, and leaves open what was open.
function show(name, { text, data }, draw) {
  if (text === shown[name]) return;
  shown[name] = text;
  const open = [...parts[name].querySelectorAll("details[open]")].map((node) => node.id);
  parts[name].replaceChildren(...make("div", {}, data ? draw(data) : text && make("p", { className: "error" }, text)).childNodes);
  for (const node of parts[name].querySelectorAll("details")) node.open = open.includes(node.id);
}

function markChosen(condition) {
  for (const node of document.querySelectorAll("[data-id]")) {
    node.classList.toggle("chosen", [condition, choice.run].includes(node.dataset.id));
  }
}

async function update() {
  const turn = ++latest, nothing = { text: "" };
  const { text, data: folders } = await ask("folders");
  if (text !== shown.folders) menu.replaceChildren(...folders.map((name) => make("option", { value: name }, name)));
  [shown.folders, menu.hidden] = [text, folders.length < 2];
  if (!folders.length) return show("grid", { text: "There are no td_deep results here yet." });
  // A folder that appears later must not take the place of the one in view.
  if (!folders.includes(choice.folder)) choice.folder = folders[0];
  const { folder } = choice, twin = choice.twin ?? "";
  const [grid, branches] = await Promise.all([ask("grid", { folder }), ask("branches", { folder })]);
  const id = choice.condition ?? grid.data?.listed[0];
  const [condition, run] = await Promise.all([
    id ? ask("condition", { folder, id, twin }) : nothing,
    choice.run ? ask("run", { folder, id: choice.run, twin }) : nothing,
  ]);
  if (turn !== latest) return;
  menu.value = folder;
  show("grid", grid, (data) => drawGrid(data, (chosen) => choose("condition", chosen)));
  show("branches", grid.data ? branches : nothing, drawBranches);
  show("condition", condition, (data) => drawCondition(data, (key, value) => choose(key, value, id)));
  show("run", run, drawRun);
  markChosen(id);
}

async function refresh() {
  try {
    await update();
    [answeredAt, status.hidden] = [new Date(), true];
  } catch (error) {
    console.warn(error);
    const since = answeredAt ? ` This is how things stood at ${answeredAt.toLocaleTimeString()}.` : "";
    [status.textContent, status.hidden] = [`Stale: TensorBoard does not answer.${since}`, false];
  }
}

async function choose(key, value, condition) {
  const { folder } = choice;
  choice = key === "folder" ? { folder: value } : key === "condition" ? { folder, condition: value } : { ...choice, condition, [key]: value };
  writeChoice(choice);
  await refresh();
  if (key === "run") parts.run.scrollIntoView({ block: "start" });
  else parts.run.parentNode.scrollTop = 0;
}

export async function render() {
  document.head.append(make("link", { rel: "stylesheet", href: beside("tab.css") }));
  document.body.append(make("main", {}, status, menu, parts.grid, parts.branches), make("aside", {}, parts.condition, parts.run));
  followTheme();
  choice = readChoice();
  onNewAddress(() => {
    const asked = readChoice();
    if (asked.folder) choice = asked;
    refresh();
  });
  for (;;) {
    if (!document.hidden || !answeredAt) await refresh();
    await new Promise((resume) => setTimeout(resume, REFRESH_MS));
  }
}
