use pipe_messages::words;

pub fn markdown_text(text: &str) -> String {
    let escaped = |mark: char| {
        "\\`*_[]<>|&~$#!"
            .contains(mark)
            .then_some('\\')
            .into_iter()
            .chain([mark])
    };
    words::printable(text).chars().flat_map(escaped).collect()
}

/// The first row is the header.
pub fn markdown_table(cells: &[Vec<String>]) -> String {
    let line = |row: &Vec<String>| {
        format!(
            "| {} |",
            row.iter()
                .map(|cell| markdown_text(cell))
                .collect::<Vec<_>>()
                .join(" | ")
        )
    };
    let mut lines: Vec<_> = cells.iter().map(line).collect();
    lines.insert(1, line(&vec!["---".to_owned(); cells[0].len()]));
    lines.join("\n")
}
