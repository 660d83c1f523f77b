//! Estimates the size of a corpus from the start of each file, or from what the pipeline says of
//! it.

use pipe_contract::{Cost, Estimate, EstimateRequest};
use pipe_formats::{NO_TARGET, Volume};
use pipe_text::grammar::Split;

use super::named_set::{NamedSet, split_name};
use super::settings::Corpus;
use super::sources::named_file;
use crate::estimate::{FileSize, TextSize, host_cost, text_seconds};

// These were measured on two cores; see "A corpus of WMT's size" in `docs/performance.md`.
const TEXT_BYTES_PER_SECOND: f64 = 85e6;
const ARCHIVE_BYTES_PER_SECOND: f64 = 80e6;
const TABLE_BYTES_PER_TEXT_BYTE: f64 = 0.55;
const SYNTHETIC_PAIR_BYTES: f64 = 90.0;

/// Estimates the step. Its cost is unknown if the size of any split is.
pub fn estimate(corpus: &Corpus, request: &EstimateRequest) -> Estimate {
    let mut estimate = Estimate::default();
    let train = split_size(corpus, Split::Train, request);
    let mut sizes = Vec::new();
    for split in [Split::Train, Split::Dev, Split::Test] {
        let own_sets = match split {
            Split::Train => train,
            Split::Dev | Split::Test => split_size(corpus, split, request),
        };
        let held_out = held_out_size(corpus, split, train);
        let size: Option<TextSize> = [own_sets, held_out].into_iter().sum();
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

/// Returns the size of a split, without what it holds out of the training pairs.
fn split_size(corpus: &Corpus, split: Split, request: &EstimateRequest) -> Option<TextSize> {
    let sets = corpus.sets(split);
    sets.map(|set| set_size(corpus, set, request)).sum()
}

/// Returns the size of what a split holds out of the `train` pairs.
fn held_out_size(corpus: &Corpus, split: Split, train: Option<TextSize>) -> Option<TextSize> {
    let sets = corpus.sets(split);
    let pairs: usize = sets.filter_map(|named| named.settings.hold_out).sum();
    if pairs == 0 {
        return Some(TextSize::default());
    }
    Some(train?.limited_to(pairs as f64))
}

fn cost(corpus: &Corpus, request: &EstimateRequest, text: TextSize) -> Cost {
    let reading_seconds = text_seconds(request, text.bytes / TEXT_BYTES_PER_SECOND);
    let unpacking_seconds = archive_bytes(corpus, request) / ARCHIVE_BYTES_PER_SECOND;
    let table_bytes = TABLE_BYTES_PER_TEXT_BYTE * text.bytes;
    // The chunks in flight have a bounded size, and finding duplicates takes a hash of every pair.
    let memory_bytes = (4.0 * text.bytes).min(100e6) + 50.0 * text.pairs;
    let seconds = reading_seconds + unpacking_seconds;
    host_cost(seconds, table_bytes, memory_bytes)
}

/// Counts an archive once for each set that takes members from it, since it is unpacked from its
/// start each time.
fn archive_bytes(corpus: &Corpus, request: &EstimateRequest) -> f64 {
    let mut total = 0.0;
    for named in corpus.all_sets() {
        if named.settings.members().is_none() {
            continue;
        }
        for file in files(named, request).into_iter().flatten() {
            total += file.bytes.unwrap_or(0) as f64;
        }
    }
    total
}

fn set_size(corpus: &Corpus, named: NamedSet, request: &EstimateRequest) -> Option<TextSize> {
    let set = named.settings;
    let mut size = if set.hold_out.is_some() {
        TextSize::default()
    } else if let Some(pairs) = set.synthetic {
        TextSize::of_pairs(pairs as f64, SYNTHETIC_PAIR_BYTES)
    } else if set.step.is_some() {
        size_of_step_outputs(named, request)?
    } else {
        size_of_files(corpus, named, request)?
    };
    if let Some(skip) = set.skip {
        size = size.limited_to(size.pairs - skip as f64);
    }
    if let Some(limit) = set.limit {
        size = size.limited_to(limit as f64);
    }
    Some(size)
}

fn size_of_step_outputs(named: NamedSet, request: &EstimateRequest) -> Option<TextSize> {
    let mut total = TextSize::default();
    for input in named.step_inputs() {
        total = total + request.input(&input.name, TextSize::measure)?;
    }
    Some(total)
}

/// Describes the downloads and the user's own files that a set reads. A file of which nothing is
/// known is `None`.
fn files(named: NamedSet, request: &EstimateRequest) -> Vec<Option<FileSize>> {
    let mut files = Vec::new();
    for name in named.settings.downloads() {
        files.push(request.input(name, FileSize::measure));
    }
    if let Some(local) = named.local_files().first()
        && let Some(paths) = request.local_files.get(&local.setting)
    {
        for path in paths {
            files.push(FileSize::measure(path).ok());
        }
    }
    files
}

fn size_of_files(corpus: &Corpus, named: NamedSet, request: &EstimateRequest) -> Option<TextSize> {
    let files = files(named, request).into_iter();
    let volumes: Option<Vec<Volume>> = files.map(|file| volume(&file?)).collect();
    let Some(expected_pairs) = named.settings.expected_pairs else {
        return Some(size_of_volumes(corpus, &volumes?));
    };
    let expected = TextSize::of_pairs(expected_pairs as f64, TextSize::USUAL_PAIR_BYTES);
    let Some(volumes) = volumes else {
        return Some(expected);
    };
    let measured = size_of_volumes(corpus, &volumes);
    if named.settings.members().is_none() {
        return Some(measured);
    }
    // The members cannot hold more than their archive does, whose size is known only roughly.
    let most_pairs = 2.0 * measured.bytes / TextSize::USUAL_PAIR_BYTES;
    Some(expected.limited_to(most_pairs))
}

fn size_of_volumes(corpus: &Corpus, volumes: &[Volume]) -> TextSize {
    let has_two_sides = corpus.target != NO_TARGET;
    let files_are_paired = volumes.len().is_multiple_of(2);
    let mut size = TextSize::default();
    for volume in volumes {
        let has_one_side_a_line = has_two_sides && (volume.has_markup || files_are_paired);
        size.bytes += volume.bytes;
        size.pairs += match volume.lines {
            Some(lines) if has_one_side_a_line => lines / 2.0,
            Some(lines) => lines,
            None => volume.bytes / TextSize::USUAL_PAIR_BYTES,
        };
    }
    size
}

/// Samples a file that is at hand, or else takes it for compressed text.
fn volume(file: &FileSize) -> Option<Volume> {
    let Some(path) = &file.path else {
        return file.bytes.map(Volume::of_compressed);
    };
    let source = named_file(path, "", 0).ok()?;
    source.volume().ok()
}
