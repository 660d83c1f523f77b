// Draws the page from top to bottom. The report's fields are those of `Report` in ../mod.rs.

function missing(step) {
  return note(`Nothing to show: the store has no output of ${step} with these settings.`);
}

function tile(title, value, remark) {
  return panel(null, small(title), strong(value), small(remark));
}

function headline({ results, published, flops, extra_metrics }) {
  const tiles = [];
  for (const [metric, title] of Object.entries(METRIC_TITLES)) {
    if (results[metric] == null) continue;
    const remark = published[metric] && `published: ${published[metric]}`;
    tiles.push(tile(title, results[metric].toFixed(2), remark));
  }
  for (const metric of extra_metrics) {
    tiles.push(tile(metric, results[metric].toFixed(4), "your own metric"));
  }
  if (results.parameters) {
    tiles.push(
      tile("Parameters", compact(results.parameters), `${withCommas(results.updates)} updates`),
    );
  }
  if (flops) {
    tiles.push(tile("Training FLOPs", flops.toExponential(1).replace("+", ""), "in matmuls"));
  }
  return html("div", { class: "row tiles" }, tiles);
}

function trainingCharts({ curves }) {
  if (!curves) return missing("train");
  const perplexity = curves.nll.map(([update, nll]) => [
    update,
    nll == null ? null : Math.exp(nll),
  ]);
  const explanation =
    "The smoothed loss is the one that training lowers: it wants a share of the probability " +
    "(label_smoothing) spread over all tokens, and so never nears zero. The unsmoothed loss is " +
    "the right token's negative log-probability, and perplexity is e to its power.";
  const charts = row(
    lineChart("Loss", { smoothed: curves.loss, unsmoothed: curves.nll }),
    lineChart("Perplexity", { train: perplexity, dev: curves.dev_perplexity }, { isLog: true }),
    lineChart("Learning rate", { rate: curves.learning_rate }),
    lineChart("Dev BLEU, greedy", { dev: curves.dev_bleu }),
  );
  return [charts, note(explanation)];
}

/** Accounts for every pair: those that were kept, and those that `corpus` or `batch` dropped. */
function cleaningTable({ corpus, batch }) {
  const title = "What cleaning dropped";
  if (!corpus) return panel(title, missing("corpus"));
  const droppedByBatch = batch?.dropped ?? 0;
  const unknownLabels = batch?.unknown_label ?? 0;
  const kept = { train: corpus.train - droppedByBatch, dev: corpus.dev, test: corpus.test };
  const reasons = {
    ...corpus.reasons,
    too_many_subwords: droppedByBatch - unknownLabels,
    unknown_label: unknownLabels,
  };
  const dropped = Object.entries(reasons).filter(([, count]) => count > 0);

  const total = corpus.train + corpus.dev + corpus.test + corpus.dropped;
  const cells = (label, count) => [
    label,
    withCommas(count),
    `${((100 * count) / total).toFixed(2)}%`,
  ];
  const rows = [];
  for (const [split, count] of Object.entries(kept)) {
    rows.push(cells(`kept for ${split}`, count));
  }
  for (const [reason, count] of dropped) {
    rows.push(cells(`dropped: ${reason.replaceAll("_", " ")}`, count));
  }
  const remark = dropped.length === 0 && note("Nothing was dropped.");
  return panel(title, table(["", "Pairs", "Share"], rows), remark);
}

function scoreByLength({ quality }) {
  if (!quality) return panel("Score by length", missing("decode"));
  const bars = quality.by_length.map(({ from, to, sentences, score }) => ({
    label: from === to ? from : `${from}–${to}`,
    value: score,
    tooltip: `${withCommas(sentences)} sentences`,
  }));
  return barChart(`${METRIC_TITLES[quality.metric]} by length`, "words in the source", bars);
}

function exampleSentence(metric, { id, score, source, hypothesis, reference }) {
  const entry = (term, text) => [html("dt", {}, term), html("dd", { dir: "auto" }, text)];
  return html(
    "dl",
    {},
    entry(`id ${id}`, faint(`${METRIC_TITLES[metric]} ${score.toFixed(1)}`)),
    entry("source", source),
    entry("output", hypothesis),
    entry("reference", reference),
  );
}

function bestAndWorst({ quality }) {
  if (!quality) return missing("decode");
  const list = (examples) => examples.map((example) => exampleSentence(quality.metric, example));
  return row(panel("Best", list(quality.best)), panel("Worst", list(quality.worst)));
}

function attentionSection({ attention }) {
  return attention?.length ? attentionView(attention) : missing("decode, or its model,");
}

function paperTables({ paper }) {
  const leftColumn = html(
    "div",
    { class: "row stack" },
    translationTable(paper),
    parsingTable(paper),
  );
  const explanation =
    "Ours are the results that this store has of the paper's pipelines. The paper puts training " +
    "at 3.3e18 FLOPs for base and 2.3e19 for big, from its hours and its GPUs' speed.";
  return [row(leftColumn, ablationTable(paper)), note(explanation)];
}

function footer({ signatures, version }) {
  const lines = [];
  for (const [metric, signature] of Object.entries(signatures ?? {})) {
    lines.push(html("p", {}, small(`${METRIC_TITLES[metric]}: ${signature}`)));
  }
  return html("footer", {}, lines, small(`pipe ${version}`));
}

function drawPage(report) {
  const contents = {
    Steps: stepGraph(report.steps),
    Training: trainingCharts(report),
    Comparison: report.comparison && comparisonSection(report.comparison),
    "Data and scores": row(cleaningTable(report), scoreByLength(report)),
    Sentences: bestAndWorst(report),
    Attention: attentionSection(report),
    Variants: report.variants.length > 1 && variantTable(report),
    "The paper": report.paper && paperTables(report),
  };
  const links = [];
  const sections = [];
  for (const [title, content] of Object.entries(contents)) {
    if (!content) continue;
    const id = title.toLowerCase().replaceAll(" ", "-");
    links.push(html("a", { href: `#${id}` }, title));
    sections.push(html("section", { id }, html("h2", {}, title), content));
  }

  const changes = report.changes.length > 0 && `With ${report.changes.join(" ")}`;
  const introduction = [report.description, changes, report.notice].filter(Boolean).map(note);
  document.title = [report.name, report.member].filter(Boolean).join(": ");
  fill(document.body, {}, [
    html("h1", {}, document.title),
    introduction,
    html("nav", {}, links),
    headline(report),
    sections,
    footer(report),
  ]);
}

drawPage(JSON.parse(document.getElementById("report").textContent));
