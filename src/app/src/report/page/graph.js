// Draws the steps one below the other, with an arc from each to those that read it.

function stepRow({ name, status, summary, seconds, bytes, resumed }) {
  const footnoteMark = resumed ? "*" : "";
  const cost = seconds == null ? "" : `${duration(seconds)}${footnoteMark}, ${fileSize(bytes)}`;
  const badge = html("span", { class: status === "done" ? "status done" : "status" }, status);
  return html(
    "div",
    { class: "step" },
    strong(name),
    badge,
    faint(summary),
    html("span", {}, cost),
  );
}

/** Replaces the contents of `margin` by a dot beside each row, and the arcs between the dots. */
function drawArcs(margin, steps, rows) {
  const x = margin.clientWidth - 10;
  const y = (index) => rows[index].offsetTop + 11;
  const arcs = [];
  const dots = [];
  for (const [reader, step] of steps.entries()) {
    for (const source of step.reads) {
      // The more rows an arc spans, the further out it bends, so that arcs do not overlap.
      const span = reader - source;
      const bend = x - (1.3 * x * span) / (span + 2);
      const path = `M${x},${y(source)} C${bend},${y(source)} ${bend},${y(reader)} ${x},${y(reader)}`;
      arcs.push(svg("path", { class: "curve", d: path }));
    }
    dots.push(svg("circle", { class: "dot", cx: x, cy: y(reader), r: 4 }));
  }
  margin.replaceChildren(...arcs, ...dots);
}

function stepGraph(steps) {
  const rows = steps.map(stepRow);
  const margin = svg("svg", { "aria-hidden": true });
  const graph = html("div", { class: "graph" }, margin, rows);
  // The rows' heights depend on how their text wraps.
  new ResizeObserver(() => drawArcs(margin, steps, rows)).observe(graph);
  const anyResumed = steps.some((step) => step.resumed);
  return panel(null, graph, anyResumed && small("* Only the time since it resumed."));
}
