// The Divergence tab: a map of verdicts, then one condition, then one seed.
// Text from a results folder is only ever added as text, never as markup.
import { drawChart } from "./chart.js";

const REFRESH_MS = 5000;
const state = { folder: null, condition: null, run: null, colors: {}, shown: {} };
const parts = {};

function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

const beside = (name) => new URL(name, import.meta.url);

// Redraws a part only if its answer has changed, so that a refresh keeps the reader's place.
async function update(part, id, draw) {
  const { folder } = state;
  const response = await fetch(beside(`${part}?${new URLSearchParams({ folder, id: id ?? "" })}`));
  const text = await response.text();
  if (folder !== state.folder || (id !== null && id !== state[part]) || text === state.shown[part]) return;
  state.shown[part] = text;
  const nodes = response.ok ? draw(JSON.parse(text)) : [make("p", { className: "error" }, text)];
  parts[part].replaceChildren(...nodes.flat().filter((node) => node !== null));
}

async function refresh() {
  await update("grid", null, drawGrid);
  if (state.condition) await update("condition", state.condition, drawCondition);
  if (state.run) await update("run", state.run, drawRun);
}

function clear(...names) {
  for (const part of names) {
    state[part] = state.shown[part] = null;
    parts[part].replaceChildren();
  }
}

async function choose(part, id, node) {
  if (part === "condition") clear("run");
  state[part] = id;
  const within = part === "condition" ? parts.grid : parts.condition;
  within.querySelector(".chosen")?.classList.remove("chosen");
  node.classList.add("chosen");
  await update(part, id, part === "condition" ? drawCondition : drawRun);
  parts[part].scrollIntoView({ block: "start" });
}

function swatch(verdict) {
  const node = make("span", { className: "swatch" });
  node.style.background = state.colors[verdict];
  return node;
}

function drawCell([id, , , label, words, count, counts]) {
  const cell = make("button", { className: "cell", title: `${label}\n${words}`, ariaLabel: `${label}: ${words}` },
    count && make("span", {}, count));
  const total = counts.reduce((sum, [, number]) => sum + number, 0);
  let done = 0;
  const stops = counts.map(([verdict, number]) => {
    const from = done;
    done += (100 * number) / total;
    return `${state.colors[verdict]} ${from}% ${done}%`;
  });
  cell.style.background = stops.length ? `linear-gradient(to right, ${stops})` : "none";
  cell.classList.toggle("chosen", id === state.condition);
  cell.onclick = () => choose("condition", id, cell);
  return cell;
}

function drawMap({ row_keys, column_keys, rows, columns, cells }) {
  if (!column_keys.length) {
    const tiles = cells.map((cell) => make("div", { className: "tile" }, drawCell(cell), cell[3]));
    return make("div", { className: "tiles" }, tiles);
  }
  const head = column_keys.map((key, level) =>
    make("tr", {}, make("th", { colSpan: row_keys.length, className: "key across" }, key),
      columns.map((values) => make("th", { className: "column" }, make("span", {}, values[level])))));
  head.push(make("tr", {}, row_keys.map((key) => make("th", { className: "key" }, key))));
  const slots = rows.map(() => columns.map(() => make("td")));
  for (const cell of cells) slots[cell[1]][cell[2]].append(drawCell(cell));
  const body = rows.map((values, row) => make("tr", {}, values.map((value) => make("th", {}, value)), slots[row]));
  const className = columns.length > 12 ? "map dense narrow" : rows.length > 24 ? "map dense" : "map";
  return make("table", { className }, make("thead", {}, head), make("tbody", {}, body));
}

function drawGrid(grid) {
  state.colors = grid.colors;
  state.condition ??= grid.worst;
  const totals = grid.totals.map(([verdict, count]) =>
    make("span", { className: "total", title: grid.meanings[verdict] }, swatch(verdict), `${count.toLocaleString("en")} ${verdict}`));
  const terms = grid.totals.map(([verdict]) => make("li", {}, make("b", {}, verdict), `: ${grid.meanings[verdict]}`));
  return [
    make("h1", {}, `${grid.problem}: ${grid.headline}`),
    make("p", {}, totals),
    make("p", { className: "note" }, "One cell per condition, divided by its seeds' verdicts, with the count of the worst. Click one."),
    drawMap(grid),
    make("ul", { className: "note" }, terms),
  ];
}

function drawSeed({ id, verdict, cells: [seed, , ...numbers] }) {
  const row = make("tr", { className: id === state.run ? "seed chosen" : "seed" },
    make("td", {}, make("button", {}, String(seed))), make("td", {}, swatch(verdict), verdict),
    numbers.map((number) => make("td", { className: "number" }, number)));
  row.onclick = () => choose("run", id, row);
  return row;
}

function figure(chart, colorOf, onStep) {
  const caption = make("figcaption", {}, make("b", {}, chart.name), ` ${chart.meaning}`);
  return make("figure", {}, caption, drawChart(chart, colorOf, onStep));
}

function drawCondition({ label, words, predicted, chart, columns, seeds, config }) {
  return [
    make("h2", {}, label.replaceAll(",", ", ")),
    make("p", {}, words, predicted === "unknown" ? "" : `. Theory's word: ${predicted}.`),
    chart && figure(chart, (verdict) => (["stable", "running"].includes(verdict) ? "#8A9299" : state.colors[verdict])),
    make("details", {}, make("summary", {}, "Config"), make("pre", { className: "config" }, config)),
    chart && chart.lines.length < seeds.length ? make("p", { className: "note" }, `The first ${chart.lines.length} seeds below are drawn.`) : null,
    make("p", { className: "note" }, "Click a seed for its curves, and the command that branches it."),
    make("table", { className: "seeds" }, make("thead", {}, make("tr", {}, columns.map((name) => make("th", {}, name)))),
      make("tbody", {}, seeds.map(drawSeed))),
  ];
}

function drawRun({ title, error, charts, branch }) {
  const command = make("pre", { className: "command" });
  const branchAt = (step) => branch && (command.textContent = `${branch.before} ${step} ${branch.after}`);
  branchAt(branch?.at);
  const hint = "Add the settings to change, such as target=hard. Click a curve to choose another step.";
  return [
    make("h2", {}, title),
    error ? make("pre", { className: "error" }, error) : null,
    branch ? [command, make("p", { className: "note" }, hint)] : null,
    charts.map((chart) => figure(chart, () => "#1C1C1C", branchAt)),
  ];
}

export async function render() {
  document.head.append(make("link", { rel: "stylesheet", href: beside("tab.css") }));
  for (const id of ["grid", "condition", "run"]) parts[id] = make("section", { id });
  const folders = await (await fetch(beside("folders"))).json();
  const menu = make("select", { hidden: folders.length < 2, ariaLabel: "Results folder" },
    folders.map((name) => make("option", { value: name }, name)));
  menu.onchange = () => {
    clear("condition", "run");
    state.folder = menu.value;
    refresh();
  };
  document.body.append(make("main", {}, menu, parts.grid), make("aside", {}, parts.condition, parts.run));
  state.folder = folders[0];
  for (;;) {
    if (!document.hidden) await refresh().catch(console.warn); // TensorBoard may be stopped for a while
    await new Promise((resume) => setTimeout(resume, REFRESH_MS));
  }
}
