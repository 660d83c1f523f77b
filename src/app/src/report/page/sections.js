// The page, from top to bottom.

const report = JSON.parse(document.getElementById("report").textContent);
const missing = (step) => note(`Nothing to show: the store has no output of ${step} with these settings.`);

function headline({ results, published, flops }) {
  const tile = (title, value, remark) => card(null, html("small", {}, title), html("strong", {}, value), html("small", {}, remark));
  const scores = Object.keys(TITLES).filter((metric) => results[metric] != null);
  const tiles = scores.map((metric) => tile(TITLES[metric], results[metric].toFixed(2), published[metric] && `published: ${published[metric]}`));
  if (results.parameters) tiles.push(tile("Parameters", compact(results.parameters), `${whole(results.updates)} updates`));
  if (flops) tiles.push(tile("Training FLOPs", flops.toExponential(1).replace("+", ""), "in matrix products"));
  return html("div", { class: "row tiles" }, tiles);
}

function training({ curves }) {
  if (!curves) return missing("train");
  const perplexity = curves.nll.map(([update, nll]) => [update, nll == null ? null : Math.exp(nll)]);
  return row(
    lineChart("Loss", { smoothed: curves.loss, unsmoothed: curves.nll }),
    lineChart("Perplexity", { train: perplexity, dev: curves.dev_perplexity }, true),
    lineChart("Learning rate", { rate: curves.learning_rate }),
    lineChart("Dev BLEU, greedy", { dev: curves.dev_bleu }),
  );
}

function cleaning({ corpus, batch }) {
  const title = "What cleaning dropped";
  if (!corpus) return card(title, missing("corpus"));
  const unfit = batch?.dropped ?? 0;
  const unknown = batch?.unknown_label ?? 0;
  const reasons = { ...corpus.reasons, too_many_subwords: unfit - unknown, unknown_label: unknown };
  const dropped = Object.entries(reasons).filter(([, count]) => count > 0);
  const kept = [["train", corpus.train - unfit], ["dev", corpus.dev], ["test", corpus.test]];
  const all = corpus.train + corpus.dev + corpus.test + corpus.dropped;
  const line = (verb) => ([name, count]) => [`${verb} ${name.replaceAll("_", " ")}`, whole(count), `${((100 * count) / all).toFixed(2)}%`];
  const rows = [...kept.map(line("kept for")), ...dropped.map(line("dropped:"))];
  return card(title, table(["", "Pairs", "Share"], rows), dropped.length === 0 && note("Nothing was dropped."));
}

function byLength({ quality }) {
  if (!quality) return card("Score by length", missing("decode"));
  const bar = ({ from, to, sentences, score }) => ({
    label: from === to ? from : `${from}–${to}`,
    value: score,
    detail: `${whole(sentences)} sentences`,
  });
  return barChart(`${TITLES[quality.metric]} by length`, "words in the source", quality.by_length.map(bar));
}

function examples({ quality }) {
  if (!quality) return missing("decode");
  const entry = (term, text) => [html("dt", {}, term), html("dd", { dir: "auto" }, text)];
  const example = ({ id, score, source, hypothesis, reference }) => {
    const label = faint(`${TITLES[quality.metric]} ${score.toFixed(1)}`);
    return html("dl", {}, entry(`id ${id}`, label), entry("source", source), entry("output", hypothesis), entry("reference", reference));
  };
  return row(card("Best", quality.best.map(example)), card("Worst", quality.worst.map(example)));
}

function paperTables({ paper }) {
  const cost = "The paper puts training at 3.3e18 FLOPs for base and 2.3e19 for big, from its hours and its GPUs' speed.";
  const left = html("div", { class: "row stack" }, translationTable(paper), parsingTable(paper));
  return [row(left, ablationTable(paper)), note(`Ours are the results that this store has of the paper's pipelines. ${cost}`)];
}

const sections = [
  ["Steps", graph(report.steps)],
  ["Training", training(report)],
  ["Data and scores", row(cleaning(report), byLength(report))],
  ["Sentences", examples(report)],
  ["Attention", report.attention?.length ? attentionView(report.attention) : missing("decode, or its model,")],
  ["Variants", report.variants.length > 1 && variantTable(report.variants)],
  ["The paper", paperTables(report)],
].filter(([, content]) => content);

const anchor = (title) => title.toLowerCase().replaceAll(" ", "-");
const signatures = Object.entries(report.signatures ?? {}).map(([metric, text]) => html("p", {}, html("small", {}, `${TITLES[metric]}: ${text}`)));
document.title = [report.name, report.member].filter(Boolean).join(": ");
fill(document.body, {}, [
  html("h1", {}, document.title),
  [report.description, report.changes.length > 0 && `With ${report.changes.join(" ")}`, report.notice].filter(Boolean).map(note),
  html("nav", {}, sections.map(([title]) => html("a", { href: `#${anchor(title)}` }, title))),
  headline(report),
  sections.map(([title, content]) => html("section", { id: anchor(title) }, html("h2", {}, title), content)),
  html("footer", {}, signatures, html("small", {}, `pipe ${report.version}`)),
]);
