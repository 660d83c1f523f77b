// The steps, one below the other, with an arc from each to those that read it.

function stepRow({ name, status, summary, seconds, bytes, resumed }) {
  const cost = seconds == null ? "" : `${duration(seconds)}${resumed ? "*" : ""}, ${size(bytes)}`;
  const state = html("span", { class: status === "done" ? "status done" : "status" }, status);
  return html("div", { class: "step" }, html("strong", {}, name), state, faint(summary), html("span", {}, cost));
}

function graph(steps) {
  const [rows, arcs] = [steps.map(stepRow), svg("svg", { "aria-hidden": true })];
  const box = html("div", { class: "graph" }, arcs, rows);
  const draw = () => {
    const [x, y] = [arcs.clientWidth - 10, (place) => rows[place].offsetTop + 11];
    const arc = (from, to) => {
      const bend = x - (1.3 * x * (to - from)) / (to - from + 2);
      return svg("path", { class: "curve", d: `M${x},${y(from)} C${bend},${y(from)} ${bend},${y(to)} ${x},${y(to)}` });
    };
    const dots = steps.map((_, place) => svg("circle", { class: "dot", cx: x, cy: y(place), r: 4 }));
    arcs.replaceChildren(...steps.flatMap(({ reads }, to) => reads.map((from) => arc(from, to))), ...dots);
  };
  new ResizeObserver(draw).observe(box);
  return card(null, box, steps.some(({ resumed }) => resumed) && html("small", {}, "* Only the time since it resumed."));
}
