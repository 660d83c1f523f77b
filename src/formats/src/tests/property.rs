//! Seeded texts and damage, for every reader.

use pipe_hash::Random;

use super::forms::*;
use super::*;

fn pairs(random: &mut Random, count: usize, marks: &[&str]) -> Vec<Pair> {
    let mut text = |start: &str, row: usize| {
        let middle: String = (0..random.below(6)).map(|_| *random.pick(marks)).collect();
        format!("{start}{row}{middle}.")
    };
    (0..count)
        .map(|row| [text("Good ", row), text("Grüße ", row)])
        .collect()
}

fn expected(pairs: &[Pair]) -> Vec<String> {
    pairs.iter().map(|pair| pair.join("|")).collect()
}

fn sides(pairs: &[Pair], wrap: fn(&str) -> String) -> [(&'static str, Vec<u8>); 2] {
    let side = |side: usize| {
        pairs
            .iter()
            .map(|pair| wrap(&pair[side]))
            .collect::<String>()
            .into_bytes()
    };
    [("a", side(0)), ("b", side(1))]
}

const ALIGNED: [fn(&str) -> String; 2] = [
    |text| format!("{text}\n"),
    |text| format!("<seg id=\"1\">{text}</seg>\n"),
];

#[test]
fn any_text_comes_back_from_every_format() {
    let marks = [
        "a", " ", "\"", "\"\"", ",", ";", "\t", "|", "'", "<", "&", "&amp;", "\\", "}", "]",
        "\u{2028}", "\u{85}", "😀",
    ];
    for seed in 0..60 {
        let pairs = pairs(&mut Random::keyed(&[seed]), 1 + seed as usize % 12, &marks);
        for (name, write) in TEXTS.iter().chain(BINARIES) {
            assert_eq!(
                Trial::new().rows(write(&pairs)),
                expected(&pairs),
                "{name}, seed {seed}"
            );
        }
        for wrap in ALIGNED {
            assert_eq!(
                brief(&Trial::new().read(&sides(&pairs, wrap)).unwrap()),
                expected(&pairs),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn every_format_reads_the_same_in_every_container_and_encoding() {
    let pairs = pairs(
        &mut Random::keyed(&[1]),
        8,
        &["„", "é", "€", " ", ",", "\""],
    );
    let packed = |bytes: &[u8]| -> Vec<_> {
        CONTAINERS
            .iter()
            .flat_map(|pack| [pack(bytes), gzip(&pack(bytes)), pack(&gzip(bytes))])
            .collect()
    };
    for (name, write) in TEXTS.iter().chain(BINARIES) {
        let saved = if TEXTS.iter().any(|(text, _)| text == name) {
            resaved(&write(&pairs))
        } else {
            Vec::new()
        };
        for (number, bytes) in packed(&write(&pairs)).into_iter().chain(saved).enumerate() {
            assert_eq!(
                Trial::new().rows(bytes),
                expected(&pairs),
                "{name}, form {number}"
            );
        }
    }
    for [source, (name, target)] in ALIGNED.map(|wrap| sides(&pairs, wrap)) {
        for (number, bytes) in packed(&target)
            .into_iter()
            .chain(resaved(&target))
            .enumerate()
        {
            assert_eq!(
                brief(&Trial::new().read(&[source.clone(), (name, bytes)]).unwrap()),
                expected(&pairs),
                "{number}"
            );
        }
    }
}

#[test]
fn one_bad_byte_costs_its_row_in_every_text_format() {
    let pairs = pairs(&mut Random::keyed(&[2]), 1500, &["word ", "more "]);
    let spoil = |mut bytes: Vec<u8>, row: usize, bad: u8| {
        let at = memchr::memmem::find(&bytes, pairs[row][0].as_bytes()).unwrap();
        bytes[at + 1] = bad;
        bytes
    };
    for (row, bad) in [(0, 0xe9), (700, 0xff), (1499, 0xc3)] {
        let mut wanted = expected(&pairs);
        wanted[row] = "invalid_utf8".to_owned();
        for (name, write) in TEXTS {
            assert_eq!(
                Trial::new().rows(spoil(write(&pairs), row, bad)),
                wanted,
                "{name}"
            );
        }
        // This side is otherwise pure ASCII.
        for [(name, source), target] in ALIGNED.map(|wrap| sides(&pairs, wrap)) {
            let files = [(name, spoil(source, row, bad)), target];
            assert_eq!(brief(&Trial::new().read(&files).unwrap()), wanted);
            assert_says(
                &Trial {
                    for_scoring: true,
                    ..Trial::new()
                }
                .refusal(&files),
                &[&format!("a:{}", row + 1), "not UTF-8"],
            );
        }
    }
}

/// Damage may merge a record with its neighbour, or hide it from the format itself, but spreads no further.
#[test]
fn damage_is_refused_or_costs_only_the_rows_that_it_touches() {
    let mut random = Random::keyed(&[3]);
    let pairs = pairs(&mut random, 30, &["a", " ", ","]);
    let (clean, mut read) = (expected(&pairs), 0);
    for (name, write) in TEXTS {
        for _ in 0..150 {
            let mut bytes = write(&pairs);
            let at = bytes.len() / 3 + random.below(bytes.len() / 2);
            bytes[at] = *random.pick(b"\"\"\n\t,;<>&{}[]\\\0\xff");
            let Ok(rows) = Trial::new().read(&[("file", &bytes)]) else {
                continue;
            };
            let intact = brief(&rows)
                .iter()
                .filter(|row| clean.contains(row))
                .count();
            assert!(
                intact >= 28 && rows.len() >= 29,
                "{name}: {intact} of {}\n{}",
                rows.len(),
                String::from_utf8_lossy(&bytes)
            );
            read += 1;
        }
    }
    assert!(read > 600, "only {read} files were read");
}

#[test]
fn no_damage_makes_a_reader_panic_and_a_cut_container_is_refused() {
    let mut random = Random::keyed(&[4]);
    let pairs = pairs(&mut random, 10, &["a", " ", "\"", "ß"]);
    let packed: Vec<_> = CONTAINERS
        .iter()
        .map(|pack| pack(&TEXTS[0].1(&pairs)))
        .collect();
    let plain = TEXTS.iter().chain(BINARIES).map(|(_, write)| write(&pairs));
    for whole in plain
        .chain(packed.clone())
        .chain(ALIGNED.map(|wrap| sides(&pairs, wrap)[1].1.clone()))
    {
        for round in 0..120 {
            let mut bytes = whole.clone();
            for _ in 0..1 + round % 4 {
                let at = random.below(bytes.len());
                bytes[at] = random.bits() as u8;
            }
            bytes.truncate(if round % 3 == 0 {
                random.below(bytes.len())
            } else {
                bytes.len()
            });
            let errors = [
                Trial::new().read(&[("file", &bytes)]).err(),
                Trial::new()
                    .read(&[("file", &bytes), ("file", &whole)])
                    .err(),
            ];
            assert!(
                errors
                    .iter()
                    .flatten()
                    .all(|error| error.message.contains("file")),
                "{errors:?}"
            );
        }
    }
    for whole in packed {
        let inside = memchr::memmem::find(&whole, b"Good 5").unwrap_or(whole.len() * 3 / 4);
        assert_says(
            &Trial::new().refusal(&[("file", &whole[..inside])]),
            &["cannot read file", "cut short"],
        );
    }
}
