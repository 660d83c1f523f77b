//! Finds in a text what a model must not touch: tags, placeholders, addresses and emoji.

use std::ops::Range;
use std::sync::LazyLock;

use linkify::{LinkFinder, LinkKind};
use regex::{Captures, Regex};

use crate::document::{Inline, Syntax};

static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        <(?<slash>/)?(?<tag>[A-Za-z0-9][A-Za-z0-9:._-]*)(?:\s[^<>]*?)?(?<empty>/)?>
        # Comments, and the statements of templates. These must keep their order.
        | (?<statement><!--.*?--> | \{%.*?%\} | <%[^=].*?%> | <\?php.*?\?>)
        | <%=.*?%> | <\?=.*?\?> | &(?:[A-Za-z]{2,8}|\#[0-9]{1,7}|\#x[0-9A-Fa-f]{1,6});
        # Braces, up to three deep, as in {name}, {{name}}, ${HOME} and ICU's plurals.
        | [$%]?\{(?:[^{}] | \{(?:[^{}] | \{[^{}]*\})*\})*\}
        # The formats of printf, as in %d, %1$s, %.2f and %(name)s.
        | (?<printf>%(?:[0-9]+\$|\([A-Za-z0-9_]+\))?[-+0]?[0-9]*(?:\.[0-9]+)?(?:ll?|z)?[sdiufxXeEgc@])
        | www\.[^\s<>]*[^\s<>.,;:!?)]
        | (?<emoji>
            \p{Regional_Indicator}{2}
            | [0-9\#*]\x{fe0f}?\x{20e3}
            | [\p{Extended_Pictographic}--[©®™]]
              (?:[\x{fe0f}\p{Emoji_Modifier}\x{e0020}-\x{e007f}] | \x{200d}\p{Extended_Pictographic})*
        )";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Something in a text that must be copied.
pub struct Protected {
    pub bytes: Range<usize>,
    kind: Kind,
}

enum Kind {
    Open(String),
    Close(String),
    Standalone,
    Placeholder,
}

/// Returns all that must be copied, in order.
pub fn find(text: &str) -> Vec<Protected> {
    let mut found = Vec::new();
    for captures in PATTERN.captures_iter(text) {
        let bytes = captures.get_match().range();
        // In "a 50%ige Lösung", the sign belongs to the number.
        let follows_digit = text[..bytes.start].ends_with(|last: char| last.is_ascii_digit());
        if !(follows_digit && captures.name("printf").is_some()) {
            found.push(Protected {
                bytes,
                kind: kind_of(&captures),
            });
        }
    }
    for link in LinkFinder::new()
        .kinds(&[LinkKind::Url, LinkKind::Email])
        .links(text)
    {
        found.push(Protected {
            bytes: link.start()..link.end(),
            kind: Kind::Placeholder,
        });
    }
    found.sort_by_key(|protected| protected.bytes.start);
    // A URL may stand in a tag, and a placeholder in a URL. Such a pair is copied as one.
    found.dedup_by(|next, earlier| {
        let overlaps = next.bytes.start < earlier.bytes.end;
        if overlaps {
            earlier.bytes.end = earlier.bytes.end.max(next.bytes.end);
        }
        overlaps
    });
    found
}

fn kind_of(captures: &Captures) -> Kind {
    let has = |group| captures.name(group).is_some();
    match captures.name("tag").map(|name| name.as_str().to_owned()) {
        Some(name) if has("slash") => Kind::Close(name),
        Some(name) if !has("empty") => Kind::Open(name),
        Some(_) => Kind::Standalone,
        None if has("emoji") || has("statement") => Kind::Standalone,
        None => Kind::Placeholder,
    }
}

/// Cuts a text into what the model reads and what is copied.
pub fn split(text: &str, syntax: Syntax) -> Vec<Inline> {
    let mut inlines = Vec::new();
    let mut position = 0;
    for Protected { bytes, kind } in find(text) {
        inlines.push(Inline::Text(text[position..bytes.start].to_owned()));
        position = bytes.end;
        let markup = syntax.escape(&text[bytes]).into_owned();
        // The name keeps a tag that is only quoted from closing a real one.
        let quoted = |name| format!("quoted {name}");
        inlines.push(match kind {
            Kind::Open(name) => Inline::Open {
                name: quoted(name),
                markup,
            },
            Kind::Close(name) => Inline::Close {
                name: quoted(name),
                markup,
            },
            Kind::Standalone => Inline::Standalone(markup),
            Kind::Placeholder => Inline::Placeholder(markup),
        });
    }
    inlines.push(Inline::Text(text[position..].to_owned()));
    inlines.retain(|inline| *inline != Inline::Text(String::new()));
    inlines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<&str> {
        find(text).into_iter().map(|one| &text[one.bytes]).collect()
    }

    #[test]
    fn each_kind_is_found_whole() {
        let tags = [
            "<b>",
            "</b>",
            "<br/>",
            "<a href='https://a.example/x'>",
            "<!-- a -->",
        ];
        let placeholders = [
            "{name}",
            "{}",
            "{0:.2f}",
            "{{ a.b }}",
            "${HOME}",
            "%d",
            "%1$s",
            "%(a)s",
            "%.2f",
        ];
        let templates = [
            "{n, plural, one {# file} other {{n} files}}",
            "{% if a %}",
            "<%= a.b %>",
            "&nbsp;",
        ];
        let addresses = [
            "https://a.example/b?c=%20d&e={f}",
            "www.a.example",
            "a.b@c.example",
        ];
        let emoji = ["😀", "👍🏽", "👨‍👩‍👧", "🇩🇪", "❤️", "1️⃣"];
        for item in [&tags[..], &placeholders, &templates, &addresses, &emoji].concat() {
            assert_eq!(found(&format!("See {item}, now.")), [item]);
        }
    }

    #[test]
    fn ordinary_text_has_none() {
        assert_eq!(
            found("A 50%ige cut: 5 % of x < y and y > z. © 2024, #1 R&D; a@b"),
            [""; 0]
        );
    }
}
