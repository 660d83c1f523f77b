// Line and bar charts.

const CHART = { width: 340, height: 200, left: 44, right: 328, top: 14, bottom: 168 };

function evenTicks(most) {
  const unit = 10 ** Math.floor(Math.log10((most || 1) / 4));
  const step = [1, 2, 5, 10].map((times) => times * unit).find((step) => most / step <= 5);
  return Array.from({ length: 1 + Math.max(1, Math.ceil(most / step - 1e-9)) }, (_, place) => place * step);
}

function logTicks(least, most) {
  const base = most / least > 100 ? 10 : 2;
  const [first, last] = [Math.floor, Math.ceil].map((round, end) => round(Math.log([least, most][end]) / Math.log(base)));
  const step = Math.max(1, Math.ceil((last - first) / 6));
  return Array.from({ length: 1 + Math.max(1, Math.ceil((last - first) / step)) }, (_, place) => base ** (first + place * step));
}

function scale(ticks, from, to, warp = (value) => value) {
  const [low, high] = [warp(ticks[0]), warp(ticks.at(-1))];
  return (value) => from + ((warp(value) - low) / (high - low)) * (to - from);
}

function frame(title, ticks, y, caption, ...marks) {
  const rule = (tick) => [
    svg("line", { class: "grid", x1: CHART.left, x2: CHART.right, y1: y(tick), y2: y(tick) }),
    svg("text", { x: CHART.left - 5, y: y(tick) + 4, "text-anchor": "end" }, compact(tick)),
  ];
  const attributes = { viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": title };
  return svg("svg", attributes, ticks.map(rule), below((CHART.left + CHART.right) / 2, caption, 29), marks);
}

const below = (x, text, gap = 14) => svg("text", { x, y: CHART.bottom + gap, "text-anchor": "middle" }, text);

// `named` maps each curve's name to its [update, value] points. The legend shows the values under
// the pointer.
function lineChart(title, named, isLog = false) {
  const isDrawable = ([, value]) => value != null && (value > 0 || !isLog);
  const curves = Object.entries(named)
    .map(([name, points]) => ({ name, points: points.filter(isDrawable) }))
    .filter(({ points }) => points.length > 0);
  if (curves.length === 0) return null;
  const all = curves.flatMap(({ points }) => points);
  const extreme = (choose, column) => all.reduce((best, point) => choose(best, point[column]), all[0][column]);
  const yTicks = isLog ? logTicks(extreme(Math.min, 1), extreme(Math.max, 1)) : evenTicks(extreme(Math.max, 1));
  const last = extreme(Math.max, 0);
  const x = scale([0, last], CHART.left, CHART.right);
  const y = scale(yTicks, CHART.bottom, CHART.top, isLog ? Math.log : undefined);
  const dots = curves.map((_, number) => svg("circle", { class: `dot series-${number}`, r: 3 }));
  const labels = curves.map((_, number) => html("span", { class: `series-${number}` }));
  const pointAt = (update) =>
    curves.forEach(({ name, points }, number) => {
      const [at, value] = points.reduce((best, next) => (Math.abs(next[0] - update) < Math.abs(best[0] - update) ? next : best));
      fill(dots[number], { cx: x(at), cy: y(value) }, []);
      labels[number].textContent = `${name} ${compact(value)} at ${whole(at)}`;
    });
  const line = ({ points }, number) =>
    svg("polyline", { class: `curve series-${number}`, points: points.map(([at, value]) => `${x(at)},${y(value)}`).join(" ") });
  const xLabels = evenTicks(last).filter((tick) => tick <= last && Number.isInteger(tick));
  const chart = frame(title, yTicks, y, "update", xLabels.map((tick) => below(x(tick), compact(tick))), curves.map(line), dots);
  chart.onpointermove = ({ offsetX }) =>
    pointAt((last * ((offsetX * CHART.width) / chart.clientWidth - CHART.left)) / (CHART.right - CHART.left));
  chart.onpointerleave = () => pointAt(last);
  pointAt(last);
  return card(title, chart, html("div", { class: "legend" }, labels));
}

function barChart(title, caption, bars) {
  const ticks = evenTicks(Math.max(...bars.map(({ value }) => value)));
  const [y, width] = [scale(ticks, CHART.bottom, CHART.top), (CHART.right - CHART.left) / bars.length];
  const bar = ({ label, value, detail }, place) => {
    const middle = CHART.left + (place + 0.5) * width;
    const box = { class: "bar series-0", x: middle - 0.35 * width, y: y(value), width: 0.7 * width, height: y(0) - y(value) };
    const above = svg("text", { x: middle, y: y(value) - 4, "text-anchor": "middle" }, value.toFixed(1));
    return [svg("rect", box, svg("title", {}, detail)), above, below(middle, label)];
  };
  return card(title, frame(title, ticks, y, caption, bars.map(bar)));
}
