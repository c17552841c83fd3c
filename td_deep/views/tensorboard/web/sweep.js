// The left of the tab: what happened in the whole sweep, as a table and a map, and its branches.
import { figure } from "./chart.js";
import { make, note, spoken, swatch, table } from "./elements.js";

const MOST_ROWS_BEFORE_MAP = 8;

function band(className, counts) {
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  let done = 0;
  const stops = counts.map(([word, count]) => `var(--${word}) ${done}% ${(done += (100 * count) / total)}%`);
  const node = make("span", { className });
  if (stops.length) node.style.background = `linear-gradient(to right, ${stops})`;
  return node;
}

const bands = ([outcomes, verdicts]) => [band("outcomes", outcomes), band("verdicts", verdicts)];

function drawMap({ row_keys, column_keys, rows, columns, cells }, choose) {
  const head = column_keys.map((key, level) =>
    make("tr", {}, make("th", { colSpan: row_keys.length, className: "key across" }, key),
      columns.map((values) => make("th", { className: "column" }, make("span", {}, values[level])))));
  head.push(make("tr", {}, row_keys.map((key) => make("th", { className: "key" }, key))));
  const slots = rows.map(() => columns.map(() => make("td")));
  for (const { id, place: [row, column], label, words, count, shares, edges } of cells) {
    const cell = make("button", { className: "cell", title: `${label}\n${words}`, ariaLabel: `${label}: ${words}` },
      bands(shares), make("span", { className: "count" }, count || "–"));
    [cell.dataset.id, cell.onclick] = [id, () => choose(id)];
    slots[row][column].append(cell);
    slots[row][column].classList.add(...edges.map((side) => `edge-${side}`));
  }
  const body = rows.map((values, row) => make("tr", {}, values.map((value) => make("th", {}, value)), slots[row]));
  const className = columns.length > 12 ? "map dense narrow" : rows.length > 24 ? "map dense" : "map";
  const theory = cells.some(({ edges }) => edges.length) ? " The outline is where exact theory says that the method diverges; elsewhere it says stable, or has no word." : "";
  return [
    make("div", { className: "wide" }, make("table", { className }, make("thead", {}, head), make("tbody", {}, body))),
    note(`A cell is one condition: how many blew up, divided by outcome, over a strip for the outlook.${theory}`),
  ];
}

function drawTotals(title, counts, meanings) {
  return make("p", { className: "totals" }, make("b", {}, title), counts.map(([word, count]) =>
    make("span", { className: "total", title: meanings[word] }, swatch(word), `${count.toLocaleString("en")} ${spoken(word)}`)));
}

export function drawGrid(grid, choose) {
  for (const [word, color] of Object.entries(grid.colors)) document.documentElement.style.setProperty(`--${word}`, color);
  const cells = new Map(grid.cells.map((cell) => [cell.id, cell]));
  const rows = grid.listed.map((id) => ({
    id, name: cells.get(id).label, mark: make("span", { className: "bar" }, bands(cells.get(id).shares)),
  }));
  const listed = rows.length ? [table("conditions", "condition", rows, grid.table, choose), note(grid.legend)] : [];
  const hasMap = grid.column_keys.length || (grid.row_keys[0] !== "condition" && grid.cells.some(({ edges }) => edges.length));
  const map = hasMap ? drawMap(grid, choose) : [];
  const words = new Set(grid.totals.flat().map(([word]) => word));
  return [
    make("h1", {}, grid.headline),
    grid.warnings.map((text) => make("p", { className: "warning" }, text)),
    drawTotals("Outcome", grid.totals[0], grid.meanings),
    drawTotals("Outlook", grid.totals[1], grid.meanings),
    grid.follow_up && make("p", { className: "follow-up" }, grid.follow_up),
    rows.length > MOST_ROWS_BEFORE_MAP ? [map, listed] : [listed, map],
    grid.peaks && figure(grid.peaks, { width: 640, height: 220 }),
    make("details", { id: "terms" }, make("summary", {}, "Terms"),
      [...words].map((word) => make("p", { className: "note" }, make("b", {}, spoken(word)), `: ${grid.meanings[word]}`))),
  ];
}

export function drawBranches(families) {
  return families.map((family) => make("div", { className: "family" },
    make("h2", {}, family.title),
    note(family.note),
    family.chart && figure(family.chart, { width: 600, height: 220 }),
    table("members", "run", family.members.map(({ name, color }) => ({ name, mark: color && swatch(color) })), family.table)));
}
