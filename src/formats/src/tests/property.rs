//! Properties that hold for every format, tested with seeded random texts and damage.

use pipe_hash::Random;

use super::containers::{CONTAINERS, gzip};
use super::reader::{TestReader, assert_says, summarize};
use super::writers::{BINARY_FORMATS, Pair, TEXT_FORMATS, resaved, tsv};

/// Makes distinct pairs, each sentence with up to five of the `fragments` in its middle.
fn random_pairs(random: &mut Random, count: usize, fragments: &[&str]) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for row in 0..count {
        let english = format!("Good {row}{}.", random_text(random, fragments));
        let german = format!("Grüße {row}{}.", random_text(random, fragments));
        pairs.push([english, german]);
    }
    pairs
}

fn random_text(random: &mut Random, fragments: &[&str]) -> String {
    let mut text = String::new();
    for _ in 0..random.below(6) {
        text += *random.pick(fragments);
    }
    text
}

fn summaries(pairs: &[Pair]) -> Vec<String> {
    pairs.iter().map(|pair| pair.join("|")).collect()
}

/// Returns the source's and the target's file, once as plain lines and once as SGML.
fn aligned_files(pairs: &[Pair]) -> [[Vec<u8>; 2]; 2] {
    let file = |side: usize, before: &str, after: &str| {
        let lines = pairs
            .iter()
            .map(|pair| format!("{before}{}{after}\n", pair[side]));
        lines.collect::<String>().into_bytes()
    };
    let plain = [0, 1].map(|side| file(side, "", ""));
    let sgml = [0, 1].map(|side| file(side, "<seg id=\"1\">", "</seg>"));
    [plain, sgml]
}

/// Packs a file in each container: alone, with gzip around it, and with gzip inside it.
fn in_every_container(bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut files = Vec::new();
    for pack in CONTAINERS {
        files.extend([pack(bytes), gzip(&pack(bytes)), pack(&gzip(bytes))]);
    }
    files
}

#[test]
fn any_text_comes_back_from_every_format() {
    let fragments = [
        "a", " ", "\"", "\"\"", ",", ";", "\t", "|", "'", "<", "&", "&amp;", "\\", "}", "]",
        "\u{2028}", "\u{85}", "😀",
    ];
    let reader = TestReader::new();
    for seed in 0..60 {
        let count = 1 + seed as usize % 12;
        let pairs = random_pairs(&mut Random::keyed(&[seed]), count, &fragments);
        let expected = summaries(&pairs);
        for (name, write) in TEXT_FORMATS.iter().chain(BINARY_FORMATS) {
            assert_eq!(reader.rows(write(&pairs)), expected, "{name}, seed {seed}");
        }
        for [source, target] in aligned_files(&pairs) {
            let rows = reader.rows_of(&[("a", source), ("b", target)]);
            assert_eq!(rows, expected, "seed {seed}");
        }
    }
}

#[test]
fn every_format_reads_the_same_in_every_container_and_encoding() {
    let fragments = ["„", "é", "€", " ", ",", "\""];
    let pairs = random_pairs(&mut Random::keyed(&[1]), 8, &fragments);
    let expected = summaries(&pairs);
    let reader = TestReader::new();
    for (name, write) in TEXT_FORMATS.iter().chain(BINARY_FORMATS) {
        for (number, bytes) in in_every_container(&write(&pairs)).iter().enumerate() {
            assert_eq!(reader.rows(bytes), expected, "{name}, container {number}");
        }
    }
    for (name, write) in TEXT_FORMATS {
        for (number, bytes) in resaved(&write(&pairs)).iter().enumerate() {
            assert_eq!(reader.rows(bytes), expected, "{name}, encoding {number}");
        }
    }
    for [source, target] in aligned_files(&pairs) {
        let variants = [in_every_container(&target), resaved(&target)].concat();
        for (number, target) in variants.iter().enumerate() {
            let rows = reader.rows_of(&[("a", &source), ("b", target)]);
            assert_eq!(rows, expected, "variant {number}");
        }
    }
}

/// Replaces the second byte of a `sentence` in a file.
fn corrupt(mut file: Vec<u8>, sentence: &str, byte: u8) -> Vec<u8> {
    let start = memchr::memmem::find(&file, sentence.as_bytes()).unwrap();
    file[start + 1] = byte;
    file
}

#[test]
fn one_bad_byte_costs_its_row_in_every_text_format() {
    let pairs = random_pairs(&mut Random::keyed(&[2]), 1500, &["word ", "more "]);
    let reader = TestReader::new();
    for (row, byte) in [(0, 0xe9), (700, 0xff), (1499, 0xc3)] {
        let sentence = &pairs[row][0];
        let mut expected = summaries(&pairs);
        expected[row] = "invalid_utf8".to_owned();
        for (name, write) in TEXT_FORMATS {
            let file = corrupt(write(&pairs), sentence, byte);
            assert_eq!(reader.rows(file), expected, "{name}");
        }
        for [source, target] in aligned_files(&pairs) {
            // Apart from this byte, the source's file is pure ASCII.
            let files = [("a", corrupt(source, sentence, byte)), ("b", target)];
            assert_eq!(reader.rows_of(&files), expected);
            let error = TestReader::new().for_scoring().error_of(&files);
            assert_says(&error, &[&format!("a:{}", row + 1), "not UTF-8"]);
        }
    }
}

/// Damage may merge a record with its neighbour, or hide it from the parser, but spreads no
/// further.
#[test]
fn damage_is_refused_or_costs_only_the_rows_that_it_touches() {
    let mut random = Random::keyed(&[3]);
    let pairs = random_pairs(&mut random, 30, &["a", " ", ","]);
    let undamaged = summaries(&pairs);
    let mut files_read = 0;
    for (name, write) in TEXT_FORMATS {
        for _ in 0..150 {
            let mut bytes = write(&pairs);
            let offset = bytes.len() / 3 + random.below(bytes.len() / 2);
            bytes[offset] = *random.pick(b"\"\"\n\t,;<>&{}[]\\\0\xff");
            let Ok(rows) = TestReader::new().read(&[("file", &bytes)]) else {
                continue;
            };
            let rows = summarize(&rows);
            let intact = rows.iter().filter(|row| undamaged.contains(row)).count();
            assert!(
                intact >= 28 && rows.len() >= 29,
                "{name}: {intact} of {}\n{}",
                rows.len(),
                String::from_utf8_lossy(&bytes)
            );
            files_read += 1;
        }
    }
    assert!(files_read > 600, "only {files_read} files were read");
}

/// Overwrites one to four bytes of a file, and in every third `round` also cuts it short.
fn damage(file: &[u8], round: usize, random: &mut Random) -> Vec<u8> {
    let mut bytes = file.to_vec();
    for _ in 0..1 + round % 4 {
        let offset = random.below(bytes.len());
        bytes[offset] = random.bits() as u8;
    }
    if round.is_multiple_of(3) {
        bytes.truncate(random.below(bytes.len()));
    }
    bytes
}

#[test]
fn no_damage_makes_a_reader_panic_and_a_cut_container_is_refused() {
    let mut random = Random::keyed(&[4]);
    let pairs = random_pairs(&mut random, 10, &["a", " ", "\"", "ß"]);
    let formats = TEXT_FORMATS.iter().chain(BINARY_FORMATS);
    let containers: Vec<_> = CONTAINERS.iter().map(|pack| pack(&tsv(&pairs))).collect();
    let mut files: Vec<_> = formats.map(|(_, write)| write(&pairs)).collect();
    files.extend(containers.clone());
    files.extend(aligned_files(&pairs).map(|[_, target]| target));

    for file in &files {
        for round in 0..120 {
            let damaged = damage(file, round, &mut random);
            let alone = TestReader::new().read(&[("file", &damaged)]);
            let as_one_side = TestReader::new().read(&[("file", &damaged), ("file", file)]);
            for error in [alone.err(), as_one_side.err()].into_iter().flatten() {
                assert!(error.message.contains("file"), "{error:?}");
            }
        }
    }
    for container in containers {
        // A tar file ends in padding, so it is cut within its text.
        let within_text = memchr::memmem::find(&container, b"Good 5");
        let cut = within_text.unwrap_or(container.len() * 3 / 4);
        let error = TestReader::new().error(&container[..cut]);
        assert_says(&error, &["cannot read file", "cut short"]);
    }
}
