//! Reads the SGML of WMT's test sets up to 2020.
//!
//! It is not XML: `&` stands bare, and the official tools keep entities as they are written.

use pipe_messages::{Error, Result};

use crate::lines::Line;

/// Returns whether the start of a text is that of a WMT test set.
pub fn is_sgml(head: &str) -> bool {
    let head = head.to_lowercase();
    let head = head.trim_start_matches('\u{feff}').trim_start();
    let tags = ["<srcset", "<refset", "<tstset", "<seg id="];
    head.starts_with('<') && tags.iter().any(|tag| head.contains(tag))
}

/// An iterator over the text of each `<seg>`, numbered by the line where it starts.
pub struct Sgml<I> {
    lines: I,
    name: String,
    line: Line,
    /// The current line with ASCII in lower case, in which tags are searched for.
    lowercase: String,
    /// How many bytes of the current line have been read.
    position: usize,
}

impl<I: Iterator<Item = Result<Line>>> Sgml<I> {
    /// Starts before the first of `lines`. Errors will call the file `name`.
    pub fn new(lines: I, name: &str) -> Self {
        let line = Line {
            number: 0,
            text: String::new(),
            intact: true,
        };
        Self {
            lines,
            name: name.to_owned(),
            line,
            lowercase: String::new(),
            position: 0,
        }
    }

    fn read(&mut self) -> Result<Option<Line>> {
        loop {
            if let Some(end) = end_of_opening_tag(&self.lowercase[self.position..]) {
                self.position += end;
                return self.read_segment().map(Some);
            }
            if !self.next_line()? {
                return Ok(None);
            }
        }
    }

    /// Moves to the start of the next line, and returns whether there is one.
    fn next_line(&mut self) -> Result<bool> {
        let Some(line) = self.lines.next() else {
            return Ok(false);
        };
        self.line = line?;
        self.lowercase = self.line.text.to_ascii_lowercase();
        self.position = 0;
        Ok(true)
    }

    /// Reads from just after an opening tag to the closing one, which may be on a later line.
    fn read_segment(&mut self) -> Result<Line> {
        let mut segment = Line {
            number: self.line.number,
            text: String::new(),
            intact: true,
        };
        loop {
            let rest = &self.lowercase[self.position..];
            let closing_tag = rest.find("</seg>");
            let length = closing_tag.unwrap_or(rest.len());
            if end_of_opening_tag(&rest[..length]).is_some() {
                return Err(self.never_closed(&segment));
            }
            segment.text += &self.line.text[self.position..][..length];
            segment.intact &= self.line.intact;
            self.position += length;
            if closing_tag.is_some() {
                segment.text = segment.text.trim_ascii().to_owned();
                return Ok(segment);
            }
            if !self.next_line()? {
                return Err(self.never_closed(&segment));
            }
            segment.text.push(' ');
        }
    }

    fn never_closed(&self, segment: &Line) -> Error {
        let problem = format!(
            "{}:{}: this <seg> is never closed",
            self.name, segment.number
        );
        Error::usage(problem).remedy("add </seg>")
    }
}

impl<I: Iterator<Item = Result<Line>>> Iterator for Sgml<I> {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Result<Line>> {
        self.read().transpose()
    }
}

/// Returns the offset just after the first `<seg …>` in a text that is in lower case.
fn end_of_opening_tag(text: &str) -> Option<usize> {
    for (start, name) in text.match_indices("<seg") {
        let after_name = &text[start + name.len()..];
        if after_name.starts_with([' ', '\t', '>']) {
            return Some(start + text[start..].find('>')? + 1);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lines::Lines;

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
