// Attention as in the paper's appendix, with a line from each token to those that it attends to,
// and as heat maps.

const KINDS = { cross: "decoder to source", encoder: "source to itself", decoder: "decoder to its past" };
const LINES = { width: 360, margin: 115, rowHeight: 20, leastPercent: 3 };

const headColour = (head, opacity = 1) => `oklch(0.63 0.17 ${(255 + (head - 1) * 137.5) % 360} / ${opacity})`;

function choice(title, options) {
  const select = html("select", { name: title }, options.map(([value, text]) => html("option", { value }, text)));
  return [select, html("label", {}, html("small", {}, title), select)];
}

function heatMap({ head, weights }, keys) {
  const canvas = html("canvas", { width: keys.length, height: weights.length });
  const pen = canvas.getContext("2d");
  weights.forEach((percents, query) =>
    percents.forEach((percent, key) => {
      pen.fillStyle = headColour(head, percent / 100);
      pen.fillRect(key, query, 1, 1);
    }),
  );
  return canvas;
}

// Pointing at a token on the left, or moving the focus to it, leaves only its lines.
function linesView(maps, [queries, keys]) {
  const { width, margin, rowHeight, leastPercent } = LINES;
  const height = rowHeight * Math.max(queries.length, keys.length);
  const y = (tokens, place) => ((place + 0.5) * height) / tokens.length;
  const line = (head, query, key, percent) => {
    const ends = { x1: margin + 6, y1: y(queries, query), x2: width - margin - 6, y2: y(keys, key) };
    return svg("line", { ...ends, "stroke-width": 2, stroke: headColour(head, percent / 100) });
  };
  const strongLines = ({ head, weights }, query) => {
    // Spread over a long sentence, even the strongest weight is small.
    const least = Math.min(leastPercent, Math.max(1, ...weights[query]));
    return weights[query].map((percent, key) => percent >= least && line(head, query, key, percent));
  };
  const fans = queries.map((_, query) => svg("g", {}, maps.map((map) => strongLines(map, query))));
  const left = queries.map((token, place) =>
    svg("text", { x: margin, y: y(queries, place) + 4, "text-anchor": "end", tabindex: 0 }, token),
  );
  const isolate = (chosen) =>
    fans.forEach((fan, query) => {
      fan.style.display = chosen === null || chosen === query ? "" : "none";
      left[query].classList.toggle("chosen", chosen === query);
    });
  left.forEach((label, query) => {
    label.onpointerenter = label.onfocus = () => isolate(query);
    label.onpointerleave = label.onblur = () => isolate(null);
  });
  const right = keys.map((token, place) => svg("text", { x: width - margin, y: y(keys, place) + 4 }, token));
  return svg("svg", { class: "lines", viewBox: `0 0 ${width} ${height}` }, fans, left, right);
}

function attentionView(sentences) {
  const numbers = (field, maps = sentences[0].maps) => [...new Set(maps.map((map) => map[field]))];
  const [sentence, kind, layer] = [
    choice("Sentence", sentences.map(({ id, source }, place) => [place, `${id}: ${source}`])),
    choice("Attention", Object.entries(KINDS)),
    choice("Layer", numbers("layer").map((number) => [number, number])),
  ];
  const boxes = numbers("head").map(() => html("input", { type: "checkbox", checked: "" }));
  const labels = boxes.map((box, place) => html("label", {}, box, `Head ${place + 1}`, html("canvas")));
  const lines = html("div");
  const draw = () => {
    const { maps, tokens } = sentences[sentence[0].value];
    const ofKind = maps.filter((map) => map.kind === kind[0].value);
    // The encoder and the decoder may differ in depth.
    const depth = numbers("layer", ofKind).length;
    [...layer[0].options].forEach((option) => (option.disabled = option.index >= depth));
    layer[0].selectedIndex = Math.min(layer[0].selectedIndex, depth - 1);
    const shown = ofKind.filter((map) => map.layer === Number(layer[0].value));
    shown.forEach((map, place) => labels[place].lastChild.replaceWith(heatMap(map, tokens[map.kind][1])));
    lines.replaceChildren(linesView(shown.filter((_, place) => boxes[place].checked), tokens[kind[0].value]));
  };
  const help = html("small", {}, "A map has a row for each token on the left. Point at a token to see only its lines.");
  const controls = html("div", { class: "controls" }, sentence[1], kind[1], layer[1]);
  const view = card(null, controls, row(lines, html("div", {}, html("div", { class: "heads" }, labels), help)));
  view.onchange = draw;
  layer[0].selectedIndex = layer[0].length - 1;
  draw();
  return view;
}
