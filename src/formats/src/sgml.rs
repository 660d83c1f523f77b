//! WMT's SGML. It is not XML: `&` stands bare, and the official tools keep entities as they are written.

use pipe_messages::{Error, Result};

use crate::Line;

pub fn is_sgml(head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head).to_lowercase();
    let head = head.trim_start_matches('\u{feff}').trim_start();
    head.starts_with('<')
        && ["<srcset", "<refset", "<tstset", "<seg id="]
            .iter()
            .any(|root| head.contains(root))
}

/// The text of each `<seg>`, numbered by the line where it starts.
pub struct Sgml<I> {
    lines: I,
    name: String,
    /// What is left of the line in hand.
    rest: Line,
}

impl<I: Iterator<Item = Result<Line>>> Sgml<I> {
    pub fn new(lines: I, name: &str) -> Self {
        Self {
            lines,
            name: name.to_owned(),
            rest: Line {
                number: 0,
                text: String::new(),
                intact: true,
            },
        }
    }

    fn read(&mut self) -> Result<Option<Line>> {
        while !self.pass_opening_tag() {
            let Some(line) = self.lines.next() else {
                return Ok(None);
            };
            self.rest = line?;
        }
        let mut segment = Line {
            text: String::new(),
            ..self.rest
        };
        loop {
            let lower = self.rest.text.to_ascii_lowercase();
            let end = lower.find("</seg>");
            if opening_tag(&lower[..end.unwrap_or(lower.len())]).is_some() {
                break;
            }
            segment
                .text
                .push_str(&self.rest.text[..end.unwrap_or(lower.len())]);
            segment.intact &= self.rest.intact;
            if let Some(end) = end {
                self.rest.text.drain(..end);
                return Ok(Some(Line {
                    text: segment.text.trim_ascii().to_owned(),
                    ..segment
                }));
            }
            let Some(line) = self.lines.next() else { break };
            segment.text.push(' ');
            self.rest = line?;
        }
        Err(Error::usage(format!(
            "{}:{}: this <seg> is never closed",
            self.name, segment.number
        ))
        .remedy("add </seg>"))
    }

    fn pass_opening_tag(&mut self) -> bool {
        opening_tag(&self.rest.text.to_ascii_lowercase())
            .map(|end| self.rest.text.drain(..end))
            .is_some()
    }
}

/// Where the first opening tag ends.
fn opening_tag(lower: &str) -> Option<usize> {
    let (start, _) = lower
        .match_indices("<seg")
        .find(|(start, _)| lower[start + 4..].starts_with([' ', '\t', '>']))?;
    Some(start + lower[start..].find('>')? + 1)
}

impl<I: Iterator<Item = Result<Line>>> Iterator for Sgml<I> {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Result<Line>> {
        self.read().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Lines;

    fn segments(text: &str) -> Result<Vec<(u64, String)>> {
        Sgml::new(Lines::new(text.as_bytes(), "f"), "f")
            .map(|line| line.map(|line| (line.number, line.text)))
            .collect()
    }

    #[test]
    fn finds_segments_wherever_the_lines_break() {
        let text = "<srcset>\n<seg id=\"1\">AT&T < 3</seg><SEG> b </SEG>\n<p>\n<seg id=\"3\">c\nd</seg>\n<seg></seg>";
        let expected = [(2, "AT&T < 3"), (2, "b"), (4, "c d"), (6, "")]
            .map(|(line, text)| (line, text.to_owned()));
        assert_eq!(segments(text).unwrap(), expected);
    }

    #[test]
    fn an_open_segment_does_not_swallow_the_next() {
        for text in ["<srcset>\n<seg>a\n<seg>b</seg>", "<srcset>\n<seg>a"] {
            assert_eq!(
                segments(text).unwrap_err().message,
                "f:2: this <seg> is never closed"
            );
        }
    }
}
