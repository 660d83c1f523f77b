// Builds elements. A string always becomes a text node, never markup.

/** Sets attributes and appends children, which may be nested arrays. Null and false are skipped. */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  const present = children.flat(Infinity).filter((child) => child != null && child !== false);
  element.append(...present);
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const faint = (text) => html("span", { class: "faint" }, text);
const note = (text) => html("p", { class: "faint" }, text);
const small = (...children) => html("small", {}, children);
const strong = (text) => html("strong", {}, text);

/** Sets panels side by side, as far as the window's width allows. */
function row(...panels) {
  return html("div", { class: "row" }, panels);
}

/** Returns a framed box, with a heading unless `title` is null. */
function panel(title, ...children) {
  return html("div", { class: "panel" }, title && html("h3", {}, title), children);
}

function tableRow(cellTag, cells) {
  return html(
    "tr",
    {},
    cells.map((cell) => html(cellTag, {}, cell)),
  );
}

function table(headings, rows) {
  const header = tableRow("th", headings);
  const body = rows.map((cells) => tableRow("td", cells));
  return html("div", { class: "scrolls" }, html("table", {}, header, body));
}
