//! Recognises translators' text formats that are not read, and that could pass for sentences.

/// Says what a text is, if it starts like a file of subtitles, gettext or Wordfast.
pub fn describe(head: &str) -> Option<&'static str> {
    let lines = head.lines().map(str::trim).filter(|line| !line.is_empty());
    let first_lines: Vec<&str> = lines.clone().take(2).collect();
    match first_lines[..] {
        [first, ..] if first.starts_with("WEBVTT") && head.contains("-->") => {
            Some("a file of WebVTT subtitles")
        }
        ["[Script Info]", ..] => Some("a file of ASS or SSA subtitles"),
        [first, ..] if is_cue_time(first) => Some("a file of subtitles"),
        [first, second] if starts_with_frames(first) && starts_with_frames(second) => {
            Some("a file of MicroDVD subtitles")
        }
        [number, time] if number.parse::<u32>().is_ok() && is_cue_time(time) => {
            Some("a file of SRT subtitles")
        }
        [first, ..] if first.starts_with('%') && first.contains("\t%Wordfast") => {
            Some("a Wordfast translation memory")
        }
        _ if is_gettext(lines) => Some("a gettext PO file"),
        _ => None,
    }
}

/// Recognises `00:00:01,000 --> 00:00:02,000`, and SubViewer's `0:00:01.000,0:00:02.000`.
fn is_cue_time(line: &str) -> bool {
    if let Some((start, rest)) = line.split_once("-->") {
        let end = rest.split_whitespace().next().unwrap_or_default();
        return is_time(start.trim()) && is_time(end);
    }
    let times = line.split_once(',');
    times.is_some_and(|(start, end)| is_time(start) && is_time(end))
}

fn is_time(text: &str) -> bool {
    let mut fields = text.split([':', ',', '.']);
    let has_fraction = text.contains([',', '.']);
    text.contains(':') && has_fraction && fields.all(|field| field.parse::<u32>().is_ok())
}

/// Recognises `{0}{25}Hello`.
fn starts_with_frames(line: &str) -> bool {
    let is_frame = |field: &str| {
        let number = field.strip_prefix('{');
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let fields: Vec<&str> = line.splitn(3, '}').collect();
    matches!(fields[..], [start, end, _] if is_frame(start) && is_frame(end))
}

fn is_gettext<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let mut entries = lines.filter(|line| !line.starts_with('#'));
    let starts_entry = |line: &str| line.starts_with("msgid \"") || line.starts_with("msgctxt \"");
    entries.next().is_some_and(starts_entry) && entries.any(|line| line.starts_with("msgstr"))
}
