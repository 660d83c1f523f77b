// Writes numbers and the names of metrics for a person to read.

const METRIC_TITLES = {
  bleu: "BLEU",
  "bleu-paper": "BLEU-paper",
  chrf: "chrF",
  "chrf++": "chrF++",
  ter: "TER",
  brackets: "F1",
  dev_perplexity: "Dev perplexity",
};

/** Writes 12345 as "12,345". */
function withCommas(number) {
  return number.toLocaleString("en");
}

/** Writes 12345 as "12.3K". */
function compact(number) {
  return number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
}

function duration(seconds) {
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

function fileSize(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  const amount = Number((bytes / 1000 ** power).toPrecision(3));
  return `${amount} ${units[power]}`;
}
