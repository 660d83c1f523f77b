//! Puts a report's JSON, the style and the scripts into one file.

const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    include_str!("page/elements.js"),
    include_str!("page/format.js"),
    include_str!("page/charts.js"),
    include_str!("page/comparison.js"),
    include_str!("page/graph.js"),
    include_str!("page/attention.js"),
    include_str!("page/tables.js"),
    include_str!("page/sections.js"),
);

/// Returns the page that draws `json`.
///
/// A user's text cannot become markup. It stands only in the JSON, where every `<` is escaped so
/// that nothing can end the element early, and the scripts add it to the page only as text nodes.
pub fn page(json: &str) -> String {
    let json = json.replace('<', "\\u003c");
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>pipe report</title>
<style>{STYLE}</style>
<noscript>This page draws itself with JavaScript.</noscript>
<script type="application/json" id="report">{json}</script>
<script type="module">{SCRIPT}</script>
</html>
"#
    )
}
