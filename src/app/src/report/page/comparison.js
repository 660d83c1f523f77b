// Compares the trainings of variants and seeds: their curves, and a sweep's settings against the dev
// score.

/** Returns a colour for each index, such that neighbours differ most. */
function seriesColour(index) {
  const hue = (255 + 137.5 * index) % 360;
  return `light-dark(oklch(0.55 0.17 ${hue}), oklch(0.78 0.13 ${hue}))`;
}

/** Returns the dev curve by which all `trainings` can be compared. */
function devMeasure(trainings) {
  const haveBleu = trainings.every((training) => training.curves.dev_bleu.length > 0);
  if (haveBleu) return { curve: "dev_bleu", title: "Dev BLEU", isLog: false };
  return { curve: "dev_perplexity", title: "Dev perplexity", isLog: true };
}

/** Returns the attributes of a mark of one training, which `highlight` finds by its index. */
function markOf(index, className) {
  return { class: className, style: `color: ${seriesColour(index)}`, "data-training": index };
}

/** Fades all marks within `section` but those of one training, or none if `index` is null. */
function highlight(section, index) {
  for (const mark of section.querySelectorAll("[data-training]")) {
    mark.classList.toggle("faded", index != null && mark.dataset.training !== index);
  }
}

/** Draws one curve of every training in one chart, or returns null if none has it. */
function overlayChart(trainings, { curve, title, isLog }) {
  const allPoints = trainings.flatMap((training) => training.curves[curve]);
  if (allPoints.length === 0) return null;
  const lastUpdate = Math.max(...allPoints.map(([update]) => update));
  const { ticks, y } = yAxis(allPoints.map(([, value]) => value), isLog);
  const x = scale([0, lastUpdate], CHART.left, CHART.right);

  const marks = [];
  for (const [index, { label, curves }] of trainings.entries()) {
    if (curves[curve].length === 0) continue;
    const corners = curves[curve].map(([update, value]) => `${x(update)},${y(value)}`);
    const [update, value] = curves[curve].at(-1);
    const line = { ...markOf(index, "curve"), points: corners.join(" ") };
    const end = { ...markOf(index, "dot"), cx: x(update), cy: y(value), r: 2.5 };
    marks.push(svg("polyline", line, svg("title", {}, label)), svg("circle", end));
  }
  const xLabels = updateTicks(lastUpdate).map((tick) => labelBelowPlot(x(tick), compact(tick)));
  return panel(title, chartFrame(title, ticks, y, "update", xLabels, marks));
}

/** Returns the values that a sweep gives one setting: by size if all are numbers. */
function valuesOf(setting, points) {
  const values = [...new Set(points.map((point) => point.settings[setting]))];
  if (values.every((value) => Number.isFinite(Number(value)))) values.sort((a, b) => a - b);
  return values;
}

/** Plots one setting against each point's last dev score. An unfinished training is a ring. */
function sweepChart(setting, trainings, measure) {
  const points = [];
  for (const [index, training] of trainings.entries()) {
    const last = training.curves[measure.curve].at(-1);
    if (last && setting in training.settings) points.push({ ...training, index, last });
  }
  if (points.length === 0) return null;
  const values = valuesOf(setting, points);
  const spacing = (CHART.right - CHART.left) / values.length;
  const x = (value) => CHART.left + (values.indexOf(value) + 0.5) * spacing;
  const { ticks, y } = yAxis(points.map((point) => point.last[1]), measure.isLog);

  const marks = values.map((value) => labelBelowPlot(x(value), value));
  for (const value of values) {
    const column = points.filter((point) => point.settings[setting] === value);
    // The points of one value stand side by side, so that equal scores do not hide each other.
    const gap = Math.min(9, (0.7 * spacing) / column.length);
    for (const [place, { index, label, is_finished, last }] of column.entries()) {
      const [update, score] = last;
      const cx = x(value) + (place - (column.length - 1) / 2) * gap;
      const circle = { ...markOf(index, is_finished ? "dot" : "ring"), cx, cy: y(score), r: 3.5 };
      const tooltip = `${label}: ${score.toFixed(2)} at update ${withCommas(update)}`;
      marks.push(svg("circle", circle, svg("title", {}, tooltip)));
    }
  }
  const title = `${measure.title} by ${setting.split(".").at(-1)}`;
  return panel(title, chartFrame(title, ticks, y, setting, marks));
}

/** Lists the trainings in their colours: those that came furthest first, and then the best. */
function trainingLegend(trainings, measure) {
  const entries = trainings.map((training, index) => {
    const [update, score] = training.curves[measure.curve].at(-1) ?? [0, null];
    return { ...training, index, update, score };
  });
  const sign = measure.curve === "dev_bleu" ? -1 : 1;
  const reach = (entry) => (entry.is_finished ? Number.MAX_SAFE_INTEGER : entry.update);
  entries.sort((a, b) => reach(b) - reach(a) || sign * (a.score - b.score));
  const rows = entries.map(({ index, label, is_finished, update, score }) => [
    html("span", { ...markOf(index, "key"), tabindex: 0 }, `${is_finished ? "●" : "○"} ${label}`),
    withCommas(update),
    score?.toFixed(2) ?? "",
  ]);
  return panel(null, table(["", "Updates", measure.title], rows));
}

function comparisonSection({ trainings }) {
  const measure = devMeasure(trainings);
  const loss = { curve: "nll", title: "Training loss, unsmoothed", isLog: false };
  const settings = new Set(trainings.flatMap((training) => Object.keys(training.settings)));
  const sweepCharts = [...settings].map((setting) => sweepChart(setting, trainings, measure));
  const section = html(
    "div",
    { class: "row stack" },
    row(overlayChart(trainings, measure), overlayChart(trainings, loss)),
    sweepCharts.length > 0 && row(sweepCharts),
    trainingLegend(trainings, measure),
  );
  const follow = (event) => highlight(section, event.target.dataset?.training);
  section.addEventListener("pointerover", follow);
  section.addEventListener("focusin", follow);
  section.addEventListener("pointerleave", () => highlight(section, null));

  const hasUnfinished = trainings.some((training) => !training.is_finished);
  const remark = "A ring is a training that stopped short, as successive halving stops most.";
  return [section, hasUnfinished && note(remark)];
}
