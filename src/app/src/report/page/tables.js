// Draws the paper's tables with our figures beside its own, and the table of the pipeline's
// variants.

function ourFigure(variant, metric, decimals = 2) {
  return variant?.ours[metric]?.toFixed(decimals) ?? faint("no result");
}

/** Writes a figure as the paper prints it, or nothing if the paper has none. */
function paperFigure(figure, decimals = 1) {
  return figure?.toLocaleString("en", { minimumFractionDigits: decimals }) ?? "";
}

/** Returns two cells: the paper's figure and ours. */
function bothFigures(variant, metric, decimals) {
  return [paperFigure(variant?.published[metric], decimals), ourFigure(variant, metric)];
}

function translationTable({ translators, pipelines }) {
  const rows = [];
  for (const [name, german, french] of translators) {
    rows.push([name, paperFigure(german), "", paperFigure(french), ""]);
  }
  for (const [name, suffix] of [
    ["Transformer base", ""],
    ["Transformer big", "-big"],
  ]) {
    const german = bothFigures(pipelines[`wmt14-en-de${suffix}`][0], "bleu-paper");
    const french = bothFigures(pipelines[`wmt14-en-fr${suffix}`][0], "bleu-paper");
    rows.push([strong(name), ...german, ...french]);
  }
  const headings = ["", "German, paper", "ours", "French, paper", "ours"];
  return panel("Table 2: BLEU-paper on newstest2014", table(headings, rows));
}

function ablationTable({ pipelines }) {
  const rows = [];
  for (const variant of pipelines["wmt14-ablations"]) {
    const perplexity = bothFigures(variant, "dev_perplexity", 2);
    const bleu = bothFigures(variant, "bleu-paper");
    rows.push([variant.name, ...perplexity, ...bleu]);
  }
  const headings = ["wmt14-ablations", "Perplexity, paper", "ours", "BLEU, paper", "ours"];
  return panel("Table 3: variations, on newstest2013", table(headings, rows));
}

function parsingTable({ parsers, pipelines }) {
  const rows = [];
  for (const [name, training, score] of parsers) {
    rows.push([name, training, paperFigure(score), ""]);
  }
  for (const [training, name] of [
    ["WSJ only", "wsj-parsing"],
    ["semi-supervised", "wsj-parsing-semi"],
  ]) {
    rows.push([strong("Transformer"), training, ...bothFigures(pipelines[name][0], "brackets")]);
  }
  return panel("Table 4: F1 on WSJ section 23", table(["", "Training", "paper", "ours"], rows));
}

function variantTable({ variants, extra_metrics }) {
  const isMeasured = (metric) => variants.some((variant) => variant.ours[metric] != null);
  const metrics = Object.keys(METRIC_TITLES).filter(isMeasured);
  const rows = [];
  for (const variant of variants) {
    const parameters = variant.ours.parameters;
    const size = parameters ? compact(parameters) : faint("no result");
    const figures = metrics.map((metric) => ourFigure(variant, metric));
    const extras = extra_metrics.map((metric) => ourFigure(variant, metric, 4));
    rows.push([variant.name, size, ...figures, ...extras]);
  }
  const titles = metrics.map((metric) => METRIC_TITLES[metric]);
  const headings = ["", "Parameters", ...titles, ...extra_metrics];
  const advice = small(
    "One seed each. ",
    html("code", {}, "pipe compare"),
    " says which differences are more than chance.",
  );
  return panel(null, table(headings, rows), advice);
}
