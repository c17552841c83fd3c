// A line chart that crops nothing. Overflow is drawn along the edge, and named there.

const WIDTH = 460, HEIGHT = 190, LEFT = 52, RIGHT = 14, TOP = 18, BOTTOM = 22;

function svg(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function ticks(low, high, least) {
  const rough = Math.max((high - low) / 5, least);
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

export function drawChart({ steps, lines, guides, log }, colorOf, onStep) {
  const place = (value) => {
    if (typeof value === "string") return value === "inf" ? Infinity : -Infinity;
    if (value === null || (log && value <= 0)) return NaN;
    return log ? Math.log10(value) : value;
  };
  const placed = lines.map((line) => line.values.map(place));
  const finite = [...placed.flat(), ...guides.map(([, value]) => place(value))].filter(Number.isFinite);
  let [low, high] = [Math.min, Math.max].map((pick) => finite.reduce((a, b) => pick(a, b), finite[0] ?? 0));
  if (log) [low, high] = [Math.floor(low), Math.ceil(high)];
  if (high - low <= 1e-9 * Math.abs(high)) [low, high] = [low - (log ? 1 : Math.abs(low) || 1), high + (log ? 1 : Math.abs(high) || 1)];
  const x = (step) => LEFT + ((WIDTH - LEFT - RIGHT) * step) / (steps.at(-1) || 1);
  const y = (value) => TOP + ((HEIGHT - TOP - BOTTOM) * (high - Math.min(Math.max(value, low), high))) / (high - low);
  const level = (value, kind) => svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value), class: kind });

  const chart = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" });
  for (const tick of ticks(low, high, log ? 1 : 0)) {
    const label = short(log ? 10 ** tick : tick);
    chart.append(level(tick, "rule"), svg("text", { x: LEFT - 5, y: y(tick) + 4, "text-anchor": "end" }, label));
  }
  for (const tick of ticks(0, steps.at(-1) || 1, 1)) {
    chart.append(svg("text", { x: x(tick), y: HEIGHT - 6, "text-anchor": "middle" }, short(tick)));
  }
  placed.map((values, index) => [values, lines[index]]).reverse().forEach(([values, line]) => {
    const points = values.flatMap((value, at) => (Number.isNaN(value) ? [] : [`${x(steps[at])},${y(value)}`]));
    const drawn = points.length === 1 ? [...points, ...points] : points;
    chart.append(svg("polyline", { points: drawn.join(" "), stroke: colorOf(line.verdict), class: points.length === 1 ? "dot" : "" }));
  });
  for (const [name, value] of guides) {
    const at = { x: WIDTH - RIGHT - (name === "bound" ? 60 : 0), y: y(place(value)) - 3, "text-anchor": "end" };
    chart.append(level(place(value), name), svg("text", at, name));
  }
  if (placed.flat().some((value) => Math.abs(value) === Infinity)) {
    chart.append(svg("text", { x: WIDTH - RIGHT, y: 11, "text-anchor": "end" }, "along the edge: overflow"));
  }

  const { texts } = lines[0];
  if (!texts || !onStep) return chart;
  const reading = svg("text", { x: LEFT, y: 11, class: "reading" });
  const read = (at) => (reading.textContent = `step ${steps[at].toLocaleString("en")}: ${texts[at]}`);
  const nearest = (event) => {
    const { left, width } = chart.getBoundingClientRect();
    const gaps = steps.map((step) => Math.abs(x(step) - ((event.clientX - left) * WIDTH) / width));
    return gaps.indexOf(Math.min(...gaps));
  };
  chart.append(reading);
  read(steps.length - 1);
  chart.onmousemove = (event) => read(nearest(event));
  chart.onclick = (event) => onStep(steps[nearest(event)]);
  return chart;
}
