// Draws line charts and bar charts.

/** The size of a chart and the edges of its plot, in SVG units. */
const CHART = { width: 340, height: 200, left: 44, right: 328, top: 14, bottom: 168 };

/** Returns at most six round numbers, evenly spaced from 0 to `largest` or just beyond. */
function linearTicks(largest) {
  const unit = 10 ** Math.floor(Math.log10((largest || 1) / 4));
  const steps = [1, 2, 5, 10].map((factor) => factor * unit);
  const step = steps.find((candidate) => largest / candidate <= 5);
  const intervals = Math.max(1, Math.ceil(largest / step - 1e-9));
  return Array.from({ length: intervals + 1 }, (_, index) => index * step);
}

/** Returns powers of 2, or of 10 for a wide range, that span `smallest` to `largest`. */
function logTicks(smallest, largest) {
  const base = largest / smallest > 100 ? 10 : 2;
  const first = Math.floor(Math.log(smallest) / Math.log(base));
  const last = Math.ceil(Math.log(largest) / Math.log(base));
  const step = Math.max(1, Math.ceil((last - first) / 6));
  const intervals = Math.max(1, Math.ceil((last - first) / step));
  return Array.from({ length: intervals + 1 }, (_, index) => base ** (first + index * step));
}

/** Returns whole, round numbers from 0 to at most `lastUpdate`. */
function updateTicks(lastUpdate) {
  return linearTicks(lastUpdate).filter((tick) => tick <= lastUpdate && Number.isInteger(tick));
}

/** Returns the function that maps the range of `ticks` to the coordinates `from` to `to`. */
function scale(ticks, from, to, transform = (value) => value) {
  const low = transform(ticks[0]);
  const high = transform(ticks.at(-1));
  return (value) => from + ((transform(value) - low) / (high - low)) * (to - from);
}

/** Returns the ticks and the scale of a y axis for `values`. */
function yAxis(values, isLog) {
  const largest = Math.max(...values);
  const ticks = isLog ? logTicks(Math.min(...values), largest) : linearTicks(largest);
  return { ticks, y: scale(ticks, CHART.bottom, CHART.top, isLog ? Math.log : undefined) };
}

function labelBelowPlot(x, text, gap = 14) {
  return svg("text", { x, y: CHART.bottom + gap, "text-anchor": "middle" }, text);
}

function gridLine(tick, y) {
  return [
    svg("line", { class: "grid", x1: CHART.left, x2: CHART.right, y1: y, y2: y }),
    svg("text", { x: CHART.left - 5, y: y + 4, "text-anchor": "end" }, compact(tick)),
  ];
}

/** Returns a chart that has `marks` on a grid, and `caption` under its x axis. */
function chartFrame(title, yTicks, y, caption, ...marks) {
  const attributes = {
    viewBox: `0 0 ${CHART.width} ${CHART.height}`,
    role: "img",
    "aria-label": title,
  };
  const grid = yTicks.map((tick) => gridLine(tick, y(tick)));
  const middle = (CHART.left + CHART.right) / 2;
  return svg("svg", attributes, grid, labelBelowPlot(middle, caption, 29), marks);
}

/** Returns the curves that have something to draw, each with its points as `{ update, value }`. */
function drawableCurves(pointsByName, isLog) {
  const curves = [];
  for (const [name, pairs] of Object.entries(pointsByName)) {
    const points = pairs
      .map(([update, value]) => ({ update, value }))
      .filter(({ value }) => value != null && (value > 0 || !isLog));
    if (points.length > 0) curves.push({ name, points });
  }
  return curves;
}

function nearestPoint(points, update) {
  const distance = (point) => Math.abs(point.update - update);
  return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
}

/**
 * Returns a chart of curves, or null if all are empty. The legend shows the values under the
 * pointer. `pointsByName` maps each curve's name to its `[update, value]` pairs.
 */
function lineChart(title, pointsByName, { isLog = false } = {}) {
  const curves = drawableCurves(pointsByName, isLog);
  if (curves.length === 0) return null;

  const allPoints = curves.flatMap((curve) => curve.points);
  const values = allPoints.map((point) => point.value);
  const lastUpdate = Math.max(...allPoints.map((point) => point.update));
  const { ticks: yTicks, y } = yAxis(values, isLog);
  const xTicks = updateTicks(lastUpdate);
  const x = scale([0, lastUpdate], CHART.left, CHART.right);

  const lines = [];
  const dots = [];
  const legend = [];
  for (const [index, curve] of curves.entries()) {
    const corners = curve.points.map((point) => `${x(point.update)},${y(point.value)}`);
    lines.push(svg("polyline", { class: `curve series-${index}`, points: corners.join(" ") }));
    dots.push(svg("circle", { class: `dot series-${index}`, r: 3 }));
    legend.push(html("span", { class: `series-${index}` }));
  }
  const xLabels = xTicks.map((tick) => labelBelowPlot(x(tick), compact(tick)));
  const chart = chartFrame(title, yTicks, y, "update", xLabels, lines, dots);

  function showValuesAt(update) {
    for (const [index, curve] of curves.entries()) {
      const point = nearestPoint(curve.points, update);
      fill(dots[index], { cx: x(point.update), cy: y(point.value) }, []);
      legend[index].textContent =
        `${curve.name} ${compact(point.value)} at ${withCommas(point.update)}`;
    }
  }
  chart.onpointermove = (event) => {
    const pointerX = (event.offsetX * CHART.width) / chart.clientWidth;
    showValuesAt((lastUpdate * (pointerX - CHART.left)) / (CHART.right - CHART.left));
  };
  chart.onpointerleave = () => showValuesAt(lastUpdate);
  showValuesAt(lastUpdate);
  return panel(title, chart, html("div", { class: "legend" }, legend));
}

/** Returns a chart of `bars`, each a `{ label, value, tooltip }`. */
function barChart(title, caption, bars) {
  const ticks = linearTicks(Math.max(...bars.map((bar) => bar.value)));
  const y = scale(ticks, CHART.bottom, CHART.top);
  const spacing = (CHART.right - CHART.left) / bars.length;
  const marks = [];
  for (const [index, { label, value, tooltip }] of bars.entries()) {
    const middle = CHART.left + (index + 0.5) * spacing;
    const box = {
      class: "bar series-0",
      x: middle - 0.35 * spacing,
      y: y(value),
      width: 0.7 * spacing,
      height: y(0) - y(value),
    };
    marks.push(
      svg("rect", box, svg("title", {}, tooltip)),
      svg("text", { x: middle, y: y(value) - 4, "text-anchor": "middle" }, value.toFixed(1)),
      labelBelowPlot(middle, label),
    );
  }
  return panel(title, chartFrame(title, ticks, y, caption, marks));
}
