//! `decode`: translates a table of pairs by beam search, in parts that outlive an interruption.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use pipe_contract::{
    Estimate, EstimateRequest, Forecast, Input, Job, Outcome, Output, SavedState, Settings, Stage,
    StageKind, schema,
};
use pipe_hash::keyed;
use pipe_messages::{Error, OnPath, Result, SettingError, words};
use pipe_model::{Decoding, Precision, Processor, Runtime, Search, Translation, Translator};
use pipe_tables::{Cell, TableReader, TableWriter, schemas};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::estimate::{TextSize, cost, measure_model};
use crate::{at_least, kind};

pub const KIND: StageKind = StageKind {
    name: "decode",
    version: 1,
    configure,
    schema: || schema::joined([schema::of::<Search>(), schema::of::<Own>()]),
};

pub const TABLE: &str = "translations.parquet";
const TEXT: &str = "translations.txt";

#[derive(Serialize)]
struct Decode {
    #[serde(flatten)]
    search: Search,
    precision: Precision,
    #[serde(skip)]
    save_every: Option<usize>,
    #[serde(skip)]
    ensemble: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Own {
    /// What matrix products multiply.
    #[serde(default)]
    precision: Precision,
    /// Further models, each as STEP or STEP:OUTPUT. Their probabilities are averaged.
    #[serde(default)]
    ensemble: Vec<String>,
    /// Sentences between saves. 256 for each thread if unset, or 8192 on a GPU. Not keyed.
    save_every: Option<usize>,
}

fn configure(mut settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let search: Search = settings.take()?;
    let Own {
        precision,
        save_every,
        ensemble,
    } = settings.finish()?;
    at_least(1, save_every.unwrap_or(1), "save_every")?;
    Ok(Box::new(Decode {
        search: search.checked()?,
        precision,
        save_every,
        ensemble,
    }))
}

/// A shelf entry is named `START-END` for the rows that it holds. Finds the one that goes furthest from `start`.
fn saved_part(names: &[String], start: usize) -> Option<(usize, &String)> {
    names
        .iter()
        .filter_map(|name| Some((name.strip_prefix(&format!("{start}-"))?.parse().ok()?, name)))
        .max()
}

impl Stage for Decode {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn smoke_settings(&self) -> Value {
        let Search {
            extra_length,
            min_length,
            max_length,
            ..
        } = self.search;
        json!({"extra_length": extra_length / 10, "max_length": max_length.map(|most| (most / 10).max(min_length))})
    }

    fn inputs(&self) -> Vec<Input> {
        self.models()
            .chain([Input::new("text", kind::PAIRS, &["corpus"]).output("test")])
            .collect()
    }

    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("translations", kind::TRANSLATIONS, TABLE),
            Output::new("text", kind::FILE, TEXT),
        ]
    }

    fn forecast(&self, saved_state: &dyn SavedState, _key_inputs: &Value) -> Result<Forecast> {
        let names = saved_state.names()?;
        let next = |start: &usize| {
            saved_part(&names, *start)
                .filter(|(_, name)| saved_state.peek(name).is_some())
                .map(|(end, _)| end)
        };
        let done = std::iter::successors(next(&0), next).last();
        Ok(Forecast {
            resumes: done.map(|done| format!("goes on after {}", words::count(done, "sentence"))),
            ..Forecast::default()
        })
    }

    fn uses_gpu(&self) -> bool {
        self.precision != Precision::Int8
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        let Some(text) = request.input("text", TextSize::measure) else {
            return Ok(Estimate::default());
        };
        let mut estimate = Estimate::default().with_output("translations", text);
        let Some(config) = request.input("model", measure_model) else {
            return Ok(estimate);
        };
        let decoding = Decoding {
            sentences: text.pairs,
            sentence_length: text.sentence_length(config.vocab_size),
            beam: if self.search.sample.is_some() {
                1
            } else {
                self.search.beam
            },
        };
        let processor = Processor::new(request.assumptions, Some(self.precision))?;
        // The members of an ensemble are taken to be of one size.
        let members = (1 + self.ensemble.len()) as f64;
        let seconds = members * processor.decoding_seconds(&config, &decoding)?;
        let mut memory = processor.decoding_memory(&config, &decoding);
        match &mut memory.gpu_bytes {
            Some(gpu_bytes) => *gpu_bytes *= members,
            None => memory.host_bytes *= members,
        }
        memory.host_bytes += 2.0 * text.bytes;
        estimate.cost = cost(seconds, 1.4 * text.bytes, memory);
        Ok(estimate)
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let runtime = Runtime::for_step(job.machine, Some(self.precision), job.progress)?;
        let translator = Translator::open(
            &self
                .models()
                .map(|model| job.input(&model.name))
                .collect::<Vec<_>>(),
            &runtime,
        )?;
        let rows = Rows::read(job.input("text"))?;
        let (names, total, started) = (job.saved_state.names()?, rows.ids.len(), Instant::now());
        let has_more = rows.more_references.iter().any(|more| !more.is_empty());
        let columns = schemas::with(schemas::TRANSLATIONS, schemas::MORE_REFERENCES, has_more);
        let mut table = TableWriter::create(&job.output.join(TABLE), &columns)?;
        let search = if self.search.sample.is_some() {
            "sampled".to_owned()
        } else {
            format!("beam {}", self.search.beam)
        };
        // So that a table which is copied elsewhere still says how it was searched.
        table.annotate(
            "beam",
            self.search
                .sample
                .map_or(self.search.beam, |_| 1)
                .to_string(),
        );
        let n_best = self
            .search
            .n_best
            .map(|_| TableWriter::create(&job.output.join("n_best.parquet"), schemas::N_BEST));
        let mut n_best = n_best.transpose()?;
        let text_path = job.output.join(TEXT);
        let mut text = BufWriter::new(File::create(&text_path).writing(&text_path)?);
        let (mut done, mut translated) = (0, 0);
        job.progress.begin(0, Some(total as u64), "sentences");
        while done < total {
            let saved = saved_part(&names, done)
                .map(|(_, name)| job.saved_state.open(name))
                .transpose()?
                .flatten();
            let part = match saved {
                Some(folder) => Part::read(&folder)?,
                None => {
                    job.stop_if_requested()?;
                    // Enough sentences for every thread, or a GPU, to have several batches of like length.
                    let usual = if runtime.is_gpu() {
                        8192
                    } else {
                        256 * job.machine.threads
                    };
                    let end = total.min(done.saturating_add(self.save_every.unwrap_or(usual)));
                    translated += end - done;
                    let part = self.translate(job, &translator, &rows.sources[done..end], done)?;
                    part.save(job, &format!("{done}-{end}"))?;
                    part
                }
            };
            for (row, Found(hypothesis, log_prob, runners_up)) in (done..).zip(&part.0) {
                let [set, source, found, reference] = [
                    &rows.sets[row],
                    &rows.sources[row],
                    hypothesis,
                    &rows.references[row],
                ]
                .map(|text| Cell::Text(text));
                let (id, more) = (
                    Cell::Whole(rows.ids[row]),
                    Cell::Texts(&rows.more_references[row]),
                );
                table.push(&[
                    id,
                    set,
                    source,
                    found,
                    reference,
                    Cell::Real(*log_prob),
                    more,
                ])?;
                writeln!(text, "{hypothesis}").writing(&text_path)?;
                if let Some(table) = &mut n_best {
                    for (rank, (text, log_prob)) in (1..).zip(
                        [&(hypothesis.clone(), *log_prob)]
                            .into_iter()
                            .chain(runners_up),
                    ) {
                        table.push(&[
                            id,
                            Cell::Whole(rank),
                            Cell::Text(text),
                            Cell::Real(*log_prob),
                        ])?;
                    }
                }
            }
            done += part.0.len();
            job.progress.advance(done as u64, "");
        }
        text.flush().writing(&text_path)?;
        n_best.map(TableWriter::finish).transpose()?;
        let outcome = Outcome::new(format!(
            "{}, {search}",
            words::count(table.finish()?, "sentence")
        ))
        .metric("sentences", total)
        .throughput("sentences_run", translated)
        .throughput(
            "sentences_per_second",
            translated as f64 / started.elapsed().as_secs_f64(),
        )
        .runtime("engine", runtime.name())
        .runtime("threads", job.machine.threads);
        Ok(Outcome {
            resumed: translated < total,
            ..outcome
        })
    }
}

impl Decode {
    fn models(&self) -> impl Iterator<Item = Input> {
        let partner = |(number, step): (_, &String)| {
            Input::named_by("ensemble", step, &format!("ensemble_{number}"), kind::MODEL)
        };
        [Input::new(
            "model",
            kind::MODEL,
            &["average", "train", "pretrained"],
        )]
        .into_iter()
        .chain((1..).zip(&self.ensemble).map(partner))
    }

    fn translate(
        &self,
        job: &Job,
        translator: &Translator,
        sources: &[String],
        first_row: usize,
    ) -> Result<Part> {
        let found = translator.translate(
            &sources.iter().map(String::as_str).collect::<Vec<_>>(),
            &self.search,
        )?;
        for (line, translation) in (first_row + 1..).zip(&found) {
            translation
                .warning
                .iter()
                .for_each(|warning| job.progress.warn(&format!("line {line} has {warning}")));
        }
        let log_probs = translator.log_probs(&found)?;
        let keep = |(translation, log_prob): (&Translation, f64)| {
            let runners_up = translation
                .n_best()
                .skip(1)
                .map(|(text, own)| (text.clone(), own.log_prob));
            Found(translation.text.clone(), log_prob, runners_up.collect())
        };
        Ok(Part(found.iter().zip(log_probs).map(keep).collect()))
    }
}

#[derive(Default)]
struct Rows {
    ids: Vec<u64>,
    sets: Vec<String>,
    sources: Vec<String>,
    references: Vec<String>,
    more_references: Vec<Vec<String>>,
}

impl Rows {
    fn read(path: &Path) -> Result<Self> {
        let mut rows = Self::default();
        let table = TableReader::open(
            path,
            &["id", "set", "source", "target", "tree", "more_references"],
        )?;
        let reference = if table.has("tree") { "tree" } else { "target" };
        for chunk in table {
            let chunk = chunk?;
            rows.ids.extend(chunk.wholes("id")?);
            rows.more_references
                .extend(chunk.text_lists("more_references")?);
            for (name, column) in [
                ("set", &mut rows.sets),
                ("source", &mut rows.sources),
                (reference, &mut rows.references),
            ] {
                column.extend(chunk.texts(name)?.into_iter().map(str::to_owned));
            }
        }
        match rows.ids.is_empty() {
            true => Err(Error::usage("its input `text` has no rows")
                .remedy("add a set to that part of the corpus")),
            false => Ok(rows),
        }
    }
}

/// A hypothesis, its log-probability, and the rest of its n-best list.
#[derive(Serialize, Deserialize)]
struct Found(String, f64, #[serde(default)] Vec<(String, f64)>);

#[derive(Serialize, Deserialize)]
struct Part(Vec<Found>);

impl Part {
    const FILE: &str = "part.json";

    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(Self::FILE);
        serde_json::from_slice(&std::fs::read(&path).reading(&path)?).map_err(Error::failure)
    }

    fn save(&self, job: &Job, name: &str) -> Result<()> {
        if self
            .0
            .iter()
            .any(|Found(_, log_prob, _)| !log_prob.is_finite())
        {
            return Err(Error::failure("the model's scores are NaN or infinite")
                .remedy("train with a lower learning rate"));
        }
        let draft = job.saved_state.draft()?;
        std::fs::write(draft.join(Self::FILE), keyed(self).to_string()).writing(&draft)?;
        job.saved_state.publish(&draft, name)
    }
}

/// The first sources and hypotheses in a `decode` step's folder.
pub fn first_translations(folder: &Path, count: usize) -> Result<Vec<[String; 2]>> {
    let Some(chunk) = TableReader::open(&folder.join(TABLE), &["source", "hypothesis"])?
        .into_iter()
        .next()
        .transpose()?
    else {
        return Ok(Vec::new());
    };
    let pairs = chunk
        .texts("source")?
        .into_iter()
        .zip(chunk.texts("hypothesis")?);
    Ok(pairs
        .take(count)
        .map(|(source, hypothesis)| [source.to_owned(), hypothesis.to_owned()])
        .collect())
}
