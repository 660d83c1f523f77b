//! Estimates the size of a corpus from the start of each file, or from what the pipeline says of it.

use pipe_contract::{Cost, Estimate, EstimateRequest};
use pipe_formats::{NO_TARGET, Source, Volume};
use pipe_text::grammar::Split;

use super::named_set::{NamedSet, split_name};
use super::settings::Corpus;
use crate::estimate::{FileSize, TextSize, host_cost, text_seconds};

// These were measured on two cores; see "A corpus of WMT's size" in `docs/performance.md`.
const TEXT_BYTES_PER_SECOND: f64 = 85e6;
const ARCHIVE_BYTES_PER_SECOND: f64 = 80e6;
const TABLE_BYTES_PER_TEXT_BYTE: f64 = 0.55;
const SYNTHETIC_PAIR_BYTES: f64 = 90.0;

pub fn estimate(corpus: &Corpus, request: &EstimateRequest) -> Estimate {
    let size_of = |split| -> Option<TextSize> {
        corpus
            .sets(split)
            .map(|set| set_size(corpus, set, request))
            .sum()
    };
    let train = size_of(Split::Train);
    let mut estimate = Estimate::default();
    let mut sizes = Vec::new();
    for split in [Split::Train, Split::Dev, Split::Test] {
        let mut size = if split == Split::Train {
            train
        } else {
            size_of(split)
        };
        let held_out: usize = corpus
            .sets(split)
            .filter_map(|named| named.settings.hold_out)
            .sum();
        if held_out > 0 {
            size = [size, train.map(|train| train.limited_to(held_out as f64))]
                .into_iter()
                .sum();
        }
        if let Some(size) = size {
            estimate = estimate.with_output(split_name(split), size);
        }
        sizes.push(size);
    }
    if let Some(total) = sizes.into_iter().sum() {
        estimate.cost = cost(corpus, request, total);
    }
    estimate
}

fn cost(corpus: &Corpus, request: &EstimateRequest, text: TextSize) -> Cost {
    // An archive is unpacked from its start, however little of it is wanted.
    let archives = corpus
        .all_sets()
        .filter(|named| named.settings.members().is_some())
        .flat_map(|named| files(named, request));
    let archive_bytes: f64 = archives
        .flatten()
        .filter_map(|file| file.bytes)
        .map(|bytes| bytes as f64)
        .sum();
    let seconds = text_seconds(request, text.bytes / TEXT_BYTES_PER_SECOND)
        + archive_bytes / ARCHIVE_BYTES_PER_SECOND;
    // The chunks in flight have a bounded size, and finding duplicates takes a hash of every pair.
    let memory_bytes = (4.0 * text.bytes).min(100e6) + 50.0 * text.pairs;
    host_cost(
        seconds,
        TABLE_BYTES_PER_TEXT_BYTE * text.bytes,
        memory_bytes,
    )
}

fn set_size(corpus: &Corpus, named: NamedSet, request: &EstimateRequest) -> Option<TextSize> {
    let set = named.settings;
    let whole = if set.hold_out.is_some() {
        TextSize::default()
    } else if let Some(pairs) = set.synthetic {
        TextSize {
            pairs: pairs as f64,
            bytes: pairs as f64 * SYNTHETIC_PAIR_BYTES,
        }
    } else if set.step.is_some() {
        let inputs = named.step_inputs();
        inputs
            .iter()
            .map(|input| request.input(&input.name, TextSize::measure))
            .sum::<Option<_>>()?
    } else {
        size_of_files(corpus, named, request)?
    };
    let after_skip = whole.limited_to(whole.pairs - set.skip.unwrap_or(0) as f64);
    Some(
        set.limit
            .map_or(after_skip, |limit| after_skip.limited_to(limit as f64)),
    )
}

/// Returns the downloads and the user's own files that a set reads. One of which nothing is known is unset.
fn files(named: NamedSet, request: &EstimateRequest) -> Vec<Option<FileSize>> {
    let mut files: Vec<_> = named
        .settings
        .downloads()
        .iter()
        .map(|name| request.input(name, FileSize::measure))
        .collect();
    if let Some(paths) = named
        .local_files()
        .first()
        .and_then(|file| request.local_files.get(&file.setting))
    {
        files.extend(paths.iter().map(|path| FileSize::measure(path).ok()));
    }
    files
}

fn size_of_files(corpus: &Corpus, named: NamedSet, request: &EstimateRequest) -> Option<TextSize> {
    let volumes: Option<Vec<_>> = files(named, request)
        .into_iter()
        .map(|file| volume(&file?))
        .collect();
    let bytes = volumes
        .as_ref()
        .map(|volumes| volumes.iter().map(|volume| volume.bytes).sum::<f64>());
    if let Some(pairs) = named
        .settings
        .expected_pairs
        .filter(|_| named.settings.members().is_some() || bytes.is_none())
    {
        // The members cannot hold more than their archive does.
        let expected = TextSize {
            pairs: pairs as f64,
            bytes: pairs as f64 * TextSize::USUAL_PAIR_BYTES,
        };
        return Some(
            expected.limited_to(
                bytes.map_or(f64::MAX, |bytes| 2.0 * bytes) / TextSize::USUAL_PAIR_BYTES,
            ),
        );
    }
    let volumes = volumes?;
    let mut pairs = 0.0;
    for volume in &volumes {
        let has_one_side_a_line =
            corpus.target != NO_TARGET && (volume.has_markup || volumes.len() % 2 == 0);
        pairs += match volume.lines {
            Some(lines) if has_one_side_a_line => lines / 2.0,
            Some(lines) => lines,
            None => volume.bytes / TextSize::USUAL_PAIR_BYTES,
        };
    }
    Some(TextSize {
        pairs,
        bytes: bytes?,
    })
}

fn volume(file: &FileSize) -> Option<Volume> {
    match &file.path {
        Some(path) => Source::new(path, "", true, 0)
            .and_then(|source| source.volume())
            .ok(),
        None => file.bytes.map(Volume::of_compressed),
    }
}
