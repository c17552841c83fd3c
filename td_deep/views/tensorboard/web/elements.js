// What the tab's parts are built from. Text from a results folder is only ever added as text, never as markup.

export function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const spoken = (word) => word.replaceAll("_", " ");
export const note = (text) => text && make("p", { className: "note" }, text);

// A color is an outcome, a verdict, or series-N.
export function swatch(color) {
  const node = make("span", { className: "swatch" });
  node.style.background = `var(--${color})`;
  return node;
}

// Wraps only at these spaces: by default those after a comma, as in a list of counts.
const unbroken = (text, spaces = /(?<=,)( )/) => text.split(spaces).map((part) => (part === " " ? part : make("span", {}, part)));

// A row for each name. Columns are [title, cells]; with `choose`, a row can be chosen by mouse or keyboard.
export function table(className, heading, rows, columns, choose) {
  const kind = (title) => (["outcome", "outlook"].includes(title) ? title : "number");
  const head = make("tr", {}, make("th", {}, heading), columns.map(([title]) => make("th", { className: kind(title) }, unbroken(title, /( )/))));
  const body = rows.map(({ id, name, mark }, index) => {
    const row = make("tr", {}, make("td", { className: "name" }, make("div", {}, mark, choose ? make("button", {}, name) : name)),
      columns.map(([title, cells]) => make("td", { className: kind(title) }, unbroken(cells[index]))));
    if (choose) [row.dataset.id, row.onclick] = [id, () => choose(id)];
    return row;
  });
  return make("div", { className: "wide" }, make("table", { className: `rows ${className}` }, make("thead", {}, head), make("tbody", {}, body)));
}
