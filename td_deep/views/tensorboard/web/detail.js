// The right of the tab: one condition beside its twin, and then one seed.
import { figure } from "./chart.js";
import { make, note, swatch, table } from "./elements.js";

export function drawCondition({ label, twins, twin, panels, seeds, table: columns, config }, choose) {
  const menu = make("select", { onchange: () => choose("twin", menu.value) },
    twins.map(([id, change]) => make("option", { value: id, selected: id === twin }, change)));
  const size = { width: panels.length > 1 ? 280 : 560, height: 150 };
  const charts = panels[0].charts.map((_, level) => {
    const peers = panels.map((panel) => panel.charts[level]);
    return peers.map((chart) => (chart ? figure(chart, { ...size, peers: peers.filter(Boolean) }) : make("div")));
  });
  const rows = seeds.map(({ id, name, color }) => ({ id, name, mark: swatch(color) }));
  return [
    make("header", {}, make("h2", {}, label), twin && make("label", {}, "beside ", menu)),
    make("div", { className: panels.length > 1 ? "panels twins" : "panels" },
      panels.map(({ title, words }) => make("div", { className: "words" },
        title && make("h3", {}, title), make("p", {}, make("b", {}, words[0]), ` ${words.slice(1).join(" ")}`))),
      charts),
    rows.length > 1 && note("Each seed is in its outcome's color, and the median is in its band from the 10th to the 90th percentile."),
    rows.length > 0 && [
      table("seeds", "seed", rows, columns, (id) => choose("run", id)),
      note("Choose a seed for all its curves, and the command that branches it."),
    ],
    make("details", { id: "config" }, make("summary", {}, "Config"), make("pre", { className: "config" }, config)),
  ];
}

export function drawRun({ title, error, charts, branch, explain }) {
  const command = make("pre", { className: "command" });
  const branchAt = (step) => {
    const at = Math.min(step, branch.followed_to);
    const longer = at < branch.steps ? "" : ` steps=${at < branch.followed_to ? branch.followed_to : 2 * at}`;
    command.textContent = `${branch.command} ${at}${longer}`;
  };
  if (branch) branchAt(branch.at);
  return [
    make("h2", {}, title),
    error && make("pre", { className: "error" }, error),
    explain && [make("pre", { className: "explain" }, explain), note("This finds why it blew up, and what to change.")],
    branch && [command, note("Add the settings to change, such as target=hard. Click a curve to choose another step.")],
    charts.map((chart) => figure(chart, { width: 560, height: 170, onStep: branch && branchAt })),
  ];
}
