// A line chart that crops nothing. Where a run overflowed, its line stops and a cross marks the step.
import { make, spoken, swatch } from "./elements.js";

const LEFT = 46, RIGHT = 16, TOP = 14, BOTTOM = 20;
const TITLES = { value_ratio: "|value| / bound", peak_ratio: "peak |value| / bound so far" };

function svg(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function ticks(low, high, least, count) {
  const rough = Math.max((high - low) / count, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find((multiple) => multiple * unit >= rough);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, index) => (first + index) * gap);
}

function short(value) {
  const plain = value === 0 || (Math.abs(value) >= 1e-3 && Math.abs(value) < 1e6);
  const rounded = Number(value.toPrecision(6));
  return plain ? rounded.toLocaleString("en", { maximumSignificantDigits: 6 }) : rounded.toExponential().replace("+", "");
}

function place(value, log) {
  if (typeof value === "string") return value === "inf" ? Infinity : -Infinity;
  if (value === null || (log && value <= 0)) return NaN;
  return log ? Math.log10(value) : value;
}

// The ranges that hold all of these charts, so that twins are drawn on the same axes.
function ranges(charts, log) {
  const lines = charts.flatMap((chart) => chart.lines);
  const values = [...lines.flatMap((line) => line.values), ...charts.flatMap((chart) => chart.guides.map(([, value]) => value))];
  const finite = values.map((value) => place(value, log)).filter(Number.isFinite);
  let [low, high] = [Math.min, Math.max].map((pick) => finite.reduce((a, b) => pick(a, b), finite[0] ?? 0));
  if (log) [low, high] = [Math.floor(low), Math.ceil(high)];
  if (high - low <= 1e-9 * Math.abs(high)) [low, high] = [low - (log ? 1 : Math.abs(low) || 1), high + (log ? 1 : Math.abs(high) || 1)];
  return { low, high, last: Math.max(1, ...lines.map((line) => line.steps.at(-1) ?? 0)) };
}

function draw({ lines, band, guides, moments, log }, { low, high, last }, width, height) {
  const x = (step) => LEFT + ((width - LEFT - RIGHT) * step) / last;
  const y = (value) => TOP + ((height - TOP - BOTTOM) * (high - Math.min(Math.max(value, low), high))) / (high - low);
  const level = (value, kind) => svg("line", { x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value), class: kind });
  const path = (steps, values, isDrawn = Number.isFinite) =>
    values.flatMap((value, at) => (isDrawn(place(value, log)) ? [`${x(steps[at])},${y(place(value, log))}`] : []));

  const chart = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" });
  for (const tick of ticks(low, high, log ? 1 : 0, 5)) {
    chart.append(level(tick, "rule"), svg("text", { x: LEFT - 5, y: y(tick) + 4, "text-anchor": "end" }, short(log ? 10 ** tick : tick)));
  }
  for (const tick of ticks(0, last, 1, width / 70)) {
    chart.append(svg("text", { x: Math.min(x(tick), width - 22), y: height - 5, "text-anchor": "middle", class: "step" }, short(tick)));
  }
  if (band) {
    const [below, above] = [band.low, band.high].map((edge) => path(band.steps, edge, (value) => !Number.isNaN(value)));
    chart.append(svg("polygon", { points: [...below, ...above.reverse()].join(" "), class: "band" }));
  }
  let overflowed = false;
  for (const { steps, values, color, label } of [...lines].reverse()) {
    const points = path(steps, values), kind = points.length === 1 ? "dot" : label ? "named" : "seed";
    const line = svg("polyline", { points: [points[0], ...points].join(" "), class: label === "parent" ? `${kind} parent` : kind });
    line.style.stroke = `var(--${color === "in_range" ? "calm" : color})`;
    chart.append(line);
    const at = values.findIndex((value) => typeof value === "string");
    if (at < 0) continue;
    const cross = svg("text", { x: x(steps[at]), y: y(place(values[at], log)) + 5, "text-anchor": "middle", class: "overflow" }, "×");
    cross.style.fill = line.style.stroke;
    chart.append(cross);
    overflowed = true;
  }
  if (band) chart.append(svg("polyline", { points: path(band.steps, band.values).join(" "), class: "median" }));
  for (const [name, value] of guides) {
    const at = { x: width - RIGHT, y: y(place(value, log)) + (name === "bound" ? 12 : -3), "text-anchor": "end", class: "guide" };
    chart.append(level(place(value, log), name === "bound" ? "guide" : "guide dashed"), svg("text", at, name));
  }
  moments.forEach(([name, step], index) => {
    const late = x(step) > width - 120, at = { x: x(step) + (late ? -4 : 4), y: 10 + 12 * index, "text-anchor": late ? "end" : "start" };
    chart.append(svg("line", { x1: x(step), x2: x(step), y1: 2, y2: height - BOTTOM, class: "guide dashed" }),
      svg("text", { ...at, class: "guide moment" }, `${name} at ${short(step)}`));
  });
  return { chart, overflowed, stepAt: (across) => ((across * width - LEFT) * last) / (width - LEFT - RIGHT) };
}

function nearest(steps, step) {
  return steps.reduce((best, each, at) => (Math.abs(each - step) < Math.abs(steps[best] - step) ? at : best), 0);
}

export function figure(data, { width, height, peers = [data], onStep }) {
  const { chart, overflowed, stepAt } = draw(data, ranges(peers, data.log), width, height);
  const title = (data.statistic ?? "") + (TITLES[data.name] ?? spoken(data.name));
  chart.ariaLabel = `${title} by step`;
  const caption = make("figcaption", { title: data.meaning }, make("b", {}, title), " by step", overflowed && "; × is overflow");
  const named = data.lines.filter((line) => line.texts?.length);
  if (!named.length) return make("figure", {}, caption, chart);

  const reading = make("p", { className: "reading" });
  const read = (step) => reading.replaceChildren(...named.map(({ steps, texts, color, label }) => {
    const at = nearest(steps, step);
    return make("span", {}, swatch(color), `${label}: ${texts[at]} at ${steps[at].toLocaleString("en")}`);
  }));
  const pointedAt = (event) => {
    const box = chart.getBoundingClientRect();
    return stepAt((event.clientX - box.left) / box.width);
  };
  read(Math.max(...named.map(({ steps }) => steps.at(-1))));
  chart.onmousemove = (event) => read(pointedAt(event));
  if (onStep) chart.onclick = (event) => onStep(named[0].steps[nearest(named[0].steps, pointedAt(event))]);
  return make("figure", {}, caption, chart, reading);
}
