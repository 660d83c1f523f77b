//! Keeps subscripts and superscripts from the model, which would read `10<sup>6</sup>` as 106.

use crate::document::{Inline, Syntax};
use crate::words::is_word_character;

/// Makes each simple superscript a standalone item, and each word with a subscript a placeholder.
pub fn protect_subscripts(inlines: Vec<Inline>, syntax: Syntax) -> Vec<Inline> {
    let mut joined = Vec::new();
    let mut is_in_formula = false;
    for inline in inlines {
        match inline {
            Inline::Text(text) if is_in_formula => {
                let rest = text.trim_start_matches(is_word_character);
                joined.push(Inline::Placeholder(
                    text[..text.len() - rest.len()].to_owned(),
                ));
                is_in_formula = rest.is_empty();
                if !is_in_formula {
                    joined.push(Inline::Text(rest.to_owned()));
                }
            }
            other => {
                joined.push(other);
                is_in_formula = join_last_element(&mut joined, syntax);
            }
        }
    }
    joined
}

/// Joins the last three items if they are a whole `<sub>` or `<sup>` element. Returns whether it is
/// a subscript.
fn join_last_element(inlines: &mut Vec<Inline>, syntax: Syntax) -> bool {
    let [
        ..,
        Inline::Open { name, markup: open },
        Inline::Text(text),
        Inline::Close {
            name: closed,
            markup: close,
        },
    ] = &inlines[..]
    else {
        return false;
    };
    let is_subscript = name.ends_with("sub");
    let is_superscript = name.ends_with("sup");
    if !(is_subscript || is_superscript) || name != closed || text.contains(' ') {
        return false;
    }
    let mut markup = format!("{open}{}{close}", syntax.escape(text));
    inlines.truncate(inlines.len() - 3);
    if is_superscript {
        inlines.push(Inline::Standalone(markup));
        return false;
    }
    if let Some(Inline::Text(before)) = inlines.last_mut() {
        let word_start = before.trim_end_matches(is_word_character).len();
        markup.insert_str(0, &before.split_off(word_start));
    }
    inlines.push(Inline::Placeholder(markup));
    true
}
