// Draws attention in two ways: as in the paper's appendix, with a line from each token to those
// that it attends to, and as a heat map for each head.

const ATTENTION_KINDS = {
  cross: "decoder to source",
  encoder: "source to itself",
  decoder: "decoder to its past",
};
/** The layout of the view with lines, in SVG units. The tokens stand in the margins. */
const LINES = { width: 360, margin: 115, rowHeight: 20 };
/** A smaller weight gets no line. */
const FAINTEST_PERCENT = 3;

/** Gives each head its own hue. Steps of the golden angle keep any number of heads apart. */
function headColour(head, percent) {
  const hue = (255 + (head - 1) * 137.5) % 360;
  return `oklch(0.63 0.17 ${hue} / ${percent / 100})`;
}

/** Returns a drop-down list of `[value, text]` pairs. */
function dropDown(name, options) {
  return html(
    "select",
    { name },
    options.map(([value, text]) => html("option", { value }, text)),
  );
}

/** Returns a picture of one head, with a row of pixels for each query and a column for each key. */
function heatMap({ head, weights }, keys) {
  const canvas = html("canvas", { width: keys.length, height: weights.length });
  const context = canvas.getContext("2d");
  for (const [query, percents] of weights.entries()) {
    for (const [key, percent] of percents.entries()) {
      context.fillStyle = headColour(head, percent);
      context.fillRect(key, query, 1, 1);
    }
  }
  return canvas;
}

/** Returns the group of lines from one query to its keys. `keyY` gives the height of a key. */
function linesOfQuery(maps, query, queryY, keyY) {
  const lines = [];
  for (const { head, weights } of maps) {
    // Spread over a long sentence, even the strongest weight is small, and it should still show.
    const faintest = Math.min(FAINTEST_PERCENT, Math.max(1, ...weights[query]));
    for (const [key, percent] of weights[query].entries()) {
      if (percent < faintest) continue;
      const ends = {
        x1: LINES.margin + 6,
        y1: queryY,
        x2: LINES.width - LINES.margin - 6,
        y2: keyY(key),
      };
      lines.push(svg("line", { ...ends, "stroke-width": 2, stroke: headColour(head, percent) }));
    }
  }
  return svg("g", {}, lines);
}

/** Draws queries on the left and keys on the right. Pointing at a query shows only its lines. */
function linesView(maps, queries, keys) {
  const { width, margin, rowHeight } = LINES;
  const height = rowHeight * Math.max(queries.length, keys.length);
  const queryY = (index) => ((index + 0.5) * height) / queries.length;
  const keyY = (index) => ((index + 0.5) * height) / keys.length;

  const groups = queries.map((_, query) => linesOfQuery(maps, query, queryY(query), keyY));
  const queryLabels = queries.map((token, index) =>
    svg("text", { x: margin, y: queryY(index) + 4, "text-anchor": "end", tabindex: 0 }, token),
  );
  const keyLabels = keys.map((token, index) =>
    svg("text", { x: width - margin, y: keyY(index) + 4 }, token),
  );

  /** Hides the lines of all queries but `chosen`. With null, it shows them all. */
  function showOnly(chosen) {
    for (const [query, group] of groups.entries()) {
      group.style.display = chosen === null || chosen === query ? "" : "none";
      queryLabels[query].classList.toggle("chosen", chosen === query);
    }
  }
  for (const [query, label] of queryLabels.entries()) {
    label.onpointerenter = label.onfocus = () => showOnly(query);
    label.onpointerleave = label.onblur = () => showOnly(null);
  }
  return svg(
    "svg",
    { class: "lines", viewBox: `0 0 ${width} ${height}` },
    groups,
    queryLabels,
    keyLabels,
  );
}

function distinctValues(maps, field) {
  return [...new Set(maps.map((map) => map[field]))];
}

/** Disables the layers beyond `depth`, since the encoder and the decoder may differ in depth. */
function limitLayers(layerList, depth) {
  for (const option of layerList.options) {
    option.disabled = option.index >= depth;
  }
  layerList.selectedIndex = Math.min(layerList.selectedIndex, depth - 1);
}

/** Returns both views, with controls for the sentence, the kind of attention, the layer and the heads. */
function attentionView(sentences) {
  const layers = distinctValues(sentences[0].maps, "layer");
  const heads = distinctValues(sentences[0].maps, "head");
  const sentenceOptions = sentences.map(({ id, source }, index) => [index, `${id}: ${source}`]);
  const layerOptions = layers.map((layer) => [layer, layer]);

  const sentenceList = dropDown("Sentence", sentenceOptions);
  const kindList = dropDown("Attention", Object.entries(ATTENTION_KINDS));
  const layerList = dropDown("Layer", layerOptions);
  layerList.selectedIndex = layers.length - 1;
  const checkboxes = heads.map(() => html("input", { type: "checkbox", checked: "" }));
  const headLabels = checkboxes.map((checkbox, index) =>
    html("label", {}, checkbox, `Head ${index + 1}`, html("canvas")),
  );
  const lines = html("div");

  function draw() {
    const sentence = sentences[sentenceList.value];
    const [queries, keys] = sentence.tokens[kindList.value];
    const mapsOfKind = sentence.maps.filter((map) => map.kind === kindList.value);
    limitLayers(layerList, distinctValues(mapsOfKind, "layer").length);
    const maps = mapsOfKind.filter((map) => map.layer === Number(layerList.value));
    for (const [index, map] of maps.entries()) {
      headLabels[index].lastChild.replaceWith(heatMap(map, keys));
    }
    const checkedMaps = maps.filter((_, index) => checkboxes[index].checked);
    lines.replaceChildren(linesView(checkedMaps, queries, keys));
  }

  const controls = [sentenceList, kindList, layerList].map((list) =>
    html("label", {}, small(list.name), list),
  );
  const help = small(
    "A map has a row for each token on the left. Point at a token to see only its lines.",
  );
  const heatMaps = html("div", {}, html("div", { class: "heads" }, headLabels), help);
  const view = panel(null, html("div", { class: "controls" }, controls), row(lines, heatMaps));
  view.onchange = draw;
  draw();
  return view;
}
