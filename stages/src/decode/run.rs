//! Runs a `decode` step: loads each part that is saved, and translates each that is not.

use std::path::Path;
use std::time::Instant;

use pipe_contract::{Job, Outcome};
use pipe_messages::{Result, words};
use pipe_model::{Prompt, Runtime, Search, Translation, Translator};

use super::faults::Faults;
use super::input::{Sentence, SentenceReader};
use super::output::TranslationWriter;
use super::parts::{self, Candidate, Decoded};
use super::settings::Decode;

// A part has enough sentences for each thread, or a GPU, to get several batches of similar length.
const PART_ROWS_PER_THREAD: usize = 256;
const PART_ROWS_ON_GPU: usize = 8192;

/// Runs the step.
pub fn run(settings: &Decode, job: &Job) -> Result<Outcome> {
    let runtime = Runtime::for_step(job.machine, Some(settings.precision), job.progress)?;
    let models = settings.model_inputs();
    let folders: Vec<&Path> = models.iter().map(|model| job.input(&model.name)).collect();
    let mut translator = Translator::open(&folders, &Prompt::default(), &runtime)?;
    let shortlist = job.optional_input("shortlist");
    if let Some(path) = shortlist {
        translator.use_shortlist(path)?;
    }
    let mut input = SentenceReader::open(job.input("text"))?;
    let saved_names = job.saved_state.names()?;
    let part_rows = part_rows(settings, job, &runtime);

    let start_time = Instant::now();
    let mut writer = TranslationWriter::create(job.output, settings, &input)?;
    let total = input.rows;
    let mut faults = Faults::default();
    let mut done = 0;
    let mut newly_translated = 0;
    job.progress.begin(0, Some(total as u64), "sentences");
    while done < total {
        let saved_part = parts::load(job.saved_state, &saved_names, done)?;
        let rows = saved_part.as_ref().map_or(part_rows, Vec::len);
        let sentences = input.take(rows.min(total - done))?;
        let part = match saved_part {
            Some(part) => part,
            None => {
                job.stop_if_requested()?;
                let search = &settings.search;
                let part = translate(job, &translator, search, &sentences, done, &mut faults)?;
                parts::save(job.saved_state, done, &part)?;
                newly_translated += part.len();
                part
            }
        };
        for (sentence, decoded) in sentences.iter().zip(&part) {
            writer.push(sentence, decoded)?;
            faults.count(done + 1, sentence, decoded);
            done += 1;
        }
        job.progress.advance(done as u64, "");
    }
    writer.finish()?;
    faults.warn(job.progress);

    let speed = newly_translated as f64 / start_time.elapsed().as_secs_f64();
    let mut summary = summary(&settings.search, total);
    if shortlist.is_some() {
        summary += ", with a shortlist";
    }
    let outcome = Outcome::new(summary)
        .metric("sentences", total)
        .metric("cut", faults.cut.lines)
        .metric("broken", faults.broken.lines)
        .throughput("sentences_run", newly_translated)
        .throughput("sentences_per_second", speed)
        .runtime("engine", runtime.name())
        .runtime("threads", job.machine.threads);
    Ok(Outcome {
        resumed: newly_translated < total,
        ..outcome
    })
}

/// Returns how many sentences are translated between saves.
fn part_rows(settings: &Decode, job: &Job, runtime: &Runtime) -> usize {
    match settings.save_every {
        Some(rows) => rows,
        None if runtime.is_gpu() => PART_ROWS_ON_GPU,
        None => PART_ROWS_PER_THREAD * job.machine.threads,
    }
}

/// Translates `sentences`, which start at the row `first_row` of the input.
fn translate(
    job: &Job,
    translator: &Translator,
    search: &Search,
    sentences: &[Sentence],
    first_row: usize,
    faults: &mut Faults,
) -> Result<Vec<Decoded>> {
    let sources: Vec<&str> = sentences.iter().map(|one| one.source.as_str()).collect();
    let translations = translator.translate(&sources, search)?;
    for (line, translation) in (first_row + 1..).zip(&translations) {
        faults.source_tokens += translation.source_ids.len();
        faults.unlisted_tokens += translator.unlisted_tokens(translation);
        if let Some(warning) = &translation.warning {
            job.progress.warn(&format!("line {line} has {warning}"));
        }
    }
    let log_probs = translator.log_probs(&translations)?;
    let scored = translations.iter().zip(log_probs);
    Ok(scored
        .map(|(translation, log_prob)| to_decoded(translation, log_prob))
        .collect())
}

fn to_decoded(translation: &Translation, log_prob: f64) -> Decoded {
    let mut runners_up = Vec::new();
    for (text, hypothesis) in translation.n_best().skip(1) {
        runners_up.push(Candidate {
            text: text.clone(),
            log_prob: hypothesis.log_prob,
        });
    }
    let text = translation.text.clone();
    Decoded {
        best: Candidate { text, log_prob },
        runners_up,
        reached_length_cap: translation.reached_length_cap,
    }
}

fn summary(search: &Search, sentences: usize) -> String {
    let count = words::count(sentences, "sentence");
    if search.sample.is_some() {
        format!("{count}, sampled")
    } else {
        format!("{count}, beam {}", search.beam)
    }
}
