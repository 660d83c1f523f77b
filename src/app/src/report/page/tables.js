// The paper's tables with our figures beside its own, and the pipeline's variants.

const ours = (result, metric) => result?.ours[metric]?.toFixed(2) ?? faint("not run");
const printed = (figure, decimals = 1) => figure?.toLocaleString("en", { minimumFractionDigits: decimals }) ?? "";
const both = (result, metric, decimals) => [printed(result?.published[metric], decimals), ours(result, metric)];

function translationTable({ translators, pipelines }) {
  const earlier = translators.map(([name, german, french]) => [name, printed(german), "", printed(french), ""]);
  const transformer = (name, suffix) => [
    html("strong", {}, name),
    ...["de", "fr"].flatMap((language) => both(pipelines[`wmt14-en-${language}${suffix}`][0], "bleu-paper")),
  ];
  const rows = [...earlier, transformer("Transformer base", ""), transformer("Transformer big", "-big")];
  return card("Table 2: BLEU-paper on newstest2014", table(["", "German, paper", "ours", "French, paper", "ours"], rows));
}

function ablationTable({ pipelines }) {
  const line = (result) => [result.name, ...both(result, "dev_perplexity", 2), ...both(result, "bleu-paper")];
  const headings = ["wmt14-ablations", "Perplexity, paper", "ours", "BLEU, paper", "ours"];
  return card("Table 3: variations, on newstest2013", table(headings, pipelines["wmt14-ablations"].map(line)));
}

function parsingTable({ parsers, pipelines }) {
  const transformer = (training, name) => [html("strong", {}, "Transformer"), training, ...both(pipelines[name][0], "brackets")];
  const rows = parsers.map(([name, training, score]) => [name, training, printed(score), ""]);
  rows.push(transformer("WSJ only", "wsj-parsing"), transformer("semi-supervised", "wsj-parsing-semi"));
  return card("Table 4: F1 on WSJ section 23", table(["", "Training", "paper", "ours"], rows));
}

function variantTable(variants) {
  const metrics = Object.keys(TITLES).filter((metric) => variants.some((result) => result.ours[metric] != null));
  const parameters = ({ ours }) => (ours.parameters ? compact(ours.parameters) : faint("not run"));
  const line = (result) => [result.name, parameters(result), ...metrics.map((metric) => ours(result, metric))];
  const shown = table(["", "Parameters", ...metrics.map((metric) => TITLES[metric])], variants.map(line));
  return card(null, shown, html("small", {}, "One seed each. ", html("code", {}, "pipe compare"), " says which differences are more than chance."));
}
