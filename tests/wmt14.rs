//! Small archives with the names and members of WMT14's, made of real text from `../shared/data`.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use pipe_hash::Digest;

use crate::harness::{Reply, Server, archive, gzip, shared};

/// Returns some lines of a file in `../shared/data`.
pub fn data_lines(path: &str, range: Range<usize>) -> Vec<u8> {
    let bytes = fs::read(shared("data").join(path)).unwrap();
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    let wanted: Vec<_> = lines.skip(range.start).take(range.len()).collect();
    wanted.concat()
}

/// A server that stands in for the host of WMT14's archives.
pub struct Wmt14Server {
    /// The settings that point a WMT14 pipeline at this server, without `--set`.
    pub settings: String,
}

impl Wmt14Server {
    /// Serves the archives for English and `target`, which is `de` or `fr`.
    pub fn start(target: &str) -> Self {
        let archives = if target == "de" {
            german_archives()
        } else {
            french_archives()
        };
        let served = archives.clone();
        let server = Server::start(move |request, _| {
            let name = request.path.trim_start_matches('/');
            Reply::file(&served[name], request)
        });

        let mut settings = Vec::new();
        for (name, bytes) in archives {
            let url = format!("{}/{name}", server.url);
            let sha256 = Digest::of(bytes);
            settings.push(format!(
                "download.files.{name}={{url='{url}',sha256='{sha256}'}}"
            ));
        }
        Self {
            settings: settings.join(" "),
        }
    }
}

/// A parallel text in `../shared/data`, whose lines are shared out among the archives.
struct Text {
    /// The path of its files, without the language.
    stem: &'static str,
    target: &'static str,
}

impl Text {
    fn side(&self, language: &str, lines: Range<usize>) -> Vec<u8> {
        data_lines(&format!("{}.{language}", self.stem), lines)
    }

    /// Packs some lines as the members `NAME.de-en.de` and `NAME.de-en.en`, or those for French.
    fn archive(&self, name: &str, lines: Range<usize>) -> Vec<u8> {
        let target = self.target;
        let source_member = format!("{name}.{target}-en.en");
        let target_member = format!("{name}.{target}-en.{target}");
        archive(&[
            (&target_member, self.side(target, lines.clone())),
            (&source_member, self.side("en", lines)),
        ])
    }
}

fn german_archives() -> BTreeMap<&'static str, Vec<u8>> {
    let text = Text {
        stem: "europarl-20k/train",
        target: "de",
    };
    let europarl = text.archive("training/europarl-v7", 0..12_000);
    let commoncrawl = text.archive("./commoncrawl", 12_000..17_000);
    let news_commentary = text.archive("training/news-commentary-v9", 17_000..20_000);
    BTreeMap::from([
        ("europarl", europarl),
        ("commoncrawl", commoncrawl),
        ("news_commentary", news_commentary),
        ("dev", dev_archive("de")),
    ])
}

fn french_archives() -> BTreeMap<&'static str, Vec<u8>> {
    let text = Text {
        stem: "news-commentary-5k/nc-5k",
        target: "fr",
    };
    let europarl = text.archive("training/europarl-v7", 0..2400);
    let commoncrawl = text.archive("./commoncrawl", 2400..3400);
    let news_commentary = text.archive("training/news-commentary-v9", 3400..4000);
    let un = text.archive("un/undoc.2000", 4000..4400);
    let giga_english = gzip(&text.side("en", 4400..4800));
    let giga_french = gzip(&text.side("fr", 4400..4800));
    let giga = archive(&[
        ("giga-fren.release2.fixed.en.gz", giga_english),
        ("giga-fren.release2.fixed.fr.gz", giga_french),
    ]);
    BTreeMap::from([
        ("europarl", europarl),
        ("commoncrawl", commoncrawl),
        ("news_commentary", news_commentary),
        ("un", un),
        ("giga", giga),
        ("dev", dev_archive("fr")),
    ])
}

/// Packs the first lines of newstest2013 and newstest2014.
fn dev_archive(target: &str) -> Vec<u8> {
    let files = [
        (format!("newstest2014-{target}en-ref.en.sgm"), 12),
        (format!("newstest2014-{target}en-src.{target}.sgm"), 12),
        ("newstest2013.en".to_owned(), 10),
        (format!("newstest2013.{target}"), 10),
    ];
    let names = files.each_ref().map(|(file, _)| format!("dev/{file}"));
    let mut members = Vec::new();
    for (name, (file, count)) in names.iter().zip(&files) {
        let text = data_lines(&format!("newstest/{file}"), 0..*count);
        members.push((name.as_str(), text));
    }
    archive(&members)
}
