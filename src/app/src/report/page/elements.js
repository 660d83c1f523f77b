// Elements and numbers. A string becomes a text node, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const faint = (text) => html("span", { class: "faint" }, text);
const note = (text) => html("p", { class: "faint" }, text);
const row = (...cards) => html("div", { class: "row" }, cards);
const card = (title, ...children) => html("div", { class: "card" }, title && html("h3", {}, title), children);

function table(headings, rows) {
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("div", { class: "scrolls" }, html("table", {}, line("th", headings), rows.map((cells) => line("td", cells))));
}

const TITLES = { bleu: "BLEU", "bleu-paper": "BLEU-paper", chrf: "chrF", brackets: "F1", dev_perplexity: "Dev perplexity" };

const whole = (number) => number.toLocaleString("en");
const compact = (number) => number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

function duration(seconds) {
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
