//! What a column's name says of its role in the table.

use crate::hints::Column;
use crate::language::words;

/// The words for the source's column.
pub const SOURCE: &[&str] = &["source", "src", "input", "original"];
/// The words for the target's column.
pub const TARGET: &[&str] = &[
    "target",
    "tgt",
    "trg",
    "translation",
    "translated",
    "output",
];
/// The words for a column of reference translations.
pub const REFERENCE: &[&str] = &["reference", "references", "ref", "refs"];

const TEXT: &[&str] = &["text", "sentence", "segment", "string", "content"];
const LANGUAGE: &[&str] = &["lang", "language", "locale"];

/// Returns the `de` of the nested field `translation.de`, and any other name as it is.
pub fn innermost(name: &str) -> &str {
    match name.rsplit_once('.') {
        // With a space before it, the dot is more likely punctuation.
        Some((outer, inner)) if !outer.contains(' ') => inner,
        _ => name,
    }
}

/// Returns the index of the column that the user gave by its number or its name.
pub fn position(names: &[&str], column: &Column) -> Option<usize> {
    let wanted = match column {
        Column::Number(number) => return (*number <= names.len()).then(|| number - 1),
        Column::Name(wanted) => wanted,
    };
    if let Some(exact) = names.iter().position(|name| name == wanted) {
        return Some(exact);
    }
    let wanted = wanted.to_lowercase();
    let is_like = |name: &str| name.trim().to_lowercase() == wanted;
    names
        .iter()
        .position(|name| is_like(name) || is_like(innermost(name)))
}

/// Returns whether a name is that of a `role`'s text: `Source text`, `ref_2` or `references.1`.
pub fn names_text_of(name: &str, role: &[&str]) -> bool {
    consists_of(name, role, TEXT)
}

/// Returns whether a name is that of a `role`'s language, such as `src_lang`.
pub fn names_language_of(name: &str, role: &[&str]) -> bool {
    consists_of(name, role, LANGUAGE) && !consists_of(name, role, &[])
}

/// Returns whether a name is that of a column of language pairs, such as `langpair`.
pub fn names_language_pair(name: &str) -> bool {
    let letters: String = words(name).collect();
    matches!(
        letters.to_lowercase().as_str(),
        "lp" | "langpair" | "languagepair"
    )
}

/// Returns whether a name is only a word such as `text`, with no role or language.
pub fn is_plain_text(name: &str) -> bool {
    TEXT.contains(&innermost(name).trim().to_lowercase().as_str())
}

/// Returns whether a name could head a column of any corpus, as `sentence2` or `Target text` could.
pub fn is_generic(name: &str) -> bool {
    let roles = [SOURCE, TARGET, REFERENCE, TEXT];
    roles.iter().any(|role| names_text_of(name, role))
}

/// Returns whether two names differ only in their role, as `src_text` and `tgt_text` do.
pub fn are_counterparts(source: &str, target: &str) -> bool {
    let source = source.to_lowercase();
    let target = target.to_lowercase();
    let roles = [
        ("source", "target"),
        ("src", "tgt"),
        ("src", "trg"),
        ("input", "output"),
    ];
    roles
        .iter()
        .any(|(from, to)| source.contains(from) && source.replace(from, to) == target)
}

/// Returns whether a name has a word of `role`, and otherwise only `qualifiers`, numbers and single
/// letters. A qualifier may be joined to the role, as in `srclang`.
fn consists_of(name: &str, role: &[&str], qualifiers: &[&str]) -> bool {
    let name = name.to_lowercase();
    // The items of a list, such as `references.1`, have the list's role.
    let is_list_item = innermost(&name).parse::<usize>().is_ok();
    let name = if is_list_item {
        &name
    } else {
        innermost(&name)
    };

    let mut has_role = false;
    for word in words(name) {
        let word = word.trim_end_matches(|character: char| character.is_ascii_digit());
        let mut endings = role.iter().filter_map(|role| word.strip_prefix(role));
        if endings.any(|ending| ending.is_empty() || qualifiers.contains(&ending)) {
            has_role = true;
        } else if word.len() > 1 && !qualifiers.contains(&word) {
            return false;
        }
    }
    has_role
}
