//! Runs a `corpus` step. The dev and test sets come first, since training pairs are checked against
//! them. They are held in memory, while the training sets are streamed.

use std::collections::{BTreeSet, HashSet};

use pipe_contract::{Job, Outcome};
use pipe_formats::{Language, Row};
use pipe_messages::{Result, Silent};
use pipe_tables::{TableWriter, schemas};
use pipe_text::grammar::Split;
use rayon::prelude::{IntoParallelRefMutIterator, ParallelIterator};

use super::alignment::{Stretch, StretchFinder};
use super::cleaner::{Cleaner, DropReason, Fingerprint};
use super::hold_out::{HeldOut, HoldOutSampler};
use super::low_scores::LowScores;
use super::named_set::NamedSet;
use super::output::{self, KeptPairs, RowWriter};
use super::reader::SetReader;
use super::settings::Corpus;

/// Runs the step.
pub fn run(corpus: &Corpus, job: &Job) -> Result<Outcome> {
    let languages = corpus.languages();
    let mut builder = CorpusBuilder {
        corpus,
        job,
        languages: &languages,
        cleaner: Cleaner::new(&corpus.clean, &languages),
    };
    let mut writer = RowWriter::create(job)?;

    let mut evaluation_sets = builder.read_evaluation_sets()?;
    let held_out = builder.hold_out(&mut evaluation_sets)?;
    let test = builder.write_evaluation_table(Split::Test, &evaluation_sets, &mut writer)?;
    let dev = builder.write_evaluation_table(Split::Dev, &evaluation_sets, &mut writer)?;
    let train = builder.write_train_table(&held_out, &mut writer)?;

    if train == 0 && corpus.has_sets(Split::Train) {
        return Err(writer.nothing_left_error());
    }
    writer.finish(KeptPairs { train, dev, test })
}

/// What the passes over the sets have in common.
struct CorpusBuilder<'a> {
    corpus: &'a Corpus,
    job: &'a Job<'a>,
    languages: &'a [Language; 2],
    cleaner: Cleaner<'a>,
}

/// A dev or test set, with all its rows.
struct EvaluationSet<'a> {
    set: NamedSet<'a>,
    rows: Vec<Row>,
}

impl<'a> CorpusBuilder<'a> {
    fn reader(&self, set: NamedSet<'a>) -> SetReader<'a> {
        SetReader {
            set,
            job: self.job,
            languages: self.languages,
            notes: self.job.progress,
        }
    }

    /// Reads the test sets and then the dev sets. Those that are held out stay empty.
    fn read_evaluation_sets(&mut self) -> Result<Vec<EvaluationSet<'a>>> {
        let corpus = self.corpus;
        let mut evaluation_sets = Vec::new();
        for set in corpus.sets(Split::Test).chain(corpus.sets(Split::Dev)) {
            let mut rows = Vec::new();
            if set.settings.hold_out.is_none() {
                self.reader(set).read_chunks(|chunk| {
                    rows.extend(chunk);
                    Ok(())
                })?;
            }
            for row in rows.iter_mut().filter(|row| row.fault.is_none()) {
                self.cleaner.normalize_row(row);
                self.cleaner.add_evaluation_pair(row);
            }
            evaluation_sets.push(EvaluationSet { set, rows });
        }
        Ok(evaluation_sets)
    }

    /// Fills the sets that are held out, and returns their indices among all training rows.
    fn hold_out(&mut self, evaluation_sets: &mut [EvaluationSet]) -> Result<BTreeSet<u64>> {
        let wanted = evaluation_sets
            .iter()
            .filter_map(|evaluation| evaluation.set.settings.hold_out)
            .sum();
        let mut chosen = self.choose_held_out(wanted)?;
        let mut indices = BTreeSet::new();
        for EvaluationSet { set, rows } in evaluation_sets {
            let count = set.settings.hold_out.unwrap_or(0);
            let mut pairs: Vec<HeldOut> = chosen.drain(..count).collect();
            pairs.sort_by_key(|pair| pair.index);
            for mut pair in pairs {
                self.cleaner.normalize_row(&mut pair.row);
                self.cleaner.add_evaluation_pair(&pair.row);
                indices.insert(pair.index);
                rows.push(pair.row);
            }
        }
        Ok(indices)
    }

    /// Chooses `wanted` pairs, none of which lies in a misaligned stretch.
    fn choose_held_out(&self, wanted: usize) -> Result<Vec<HeldOut>> {
        if wanted == 0 {
            return Ok(Vec::new());
        }
        // Stretches are known only after a pass, and few corpora have any to need a second.
        let (chosen, stretches) = self.sample_outside(wanted, &[])?;
        if stretches.is_empty() {
            return Ok(chosen);
        }
        let (chosen, _) = self.sample_outside(wanted, &stretches).map_err(|error| {
            let first = &stretches[0];
            error.within(format_args!(
                "{} seems misaligned from line {}",
                first.file, first.first_line
            ))
        })?;
        Ok(chosen)
    }

    /// Chooses pairs outside the stretches to `avoid`, in a pass of its own over the training sets.
    /// It also returns the stretches that it finds.
    fn sample_outside(
        &self,
        wanted: usize,
        avoid: &[Stretch],
    ) -> Result<(Vec<HeldOut>, Vec<Stretch>)> {
        let mut sampler = HoldOutSampler::new(wanted);
        let mut finder = StretchFinder::default();
        for set in self.corpus.sets(Split::Train) {
            let low_scores = LowScores::of(set, self.job)?;
            let is_suspect = |index: u64, row: &Row| {
                let next = avoid.partition_point(|stretch| stretch.rows.end <= index);
                let is_misaligned = avoid.get(next).is_some_and(|one| one.rows.start <= index);
                is_misaligned || low_scores.has(row)
            };
            // The last pass gives the same notes, and they are shown then.
            let reader = SetReader {
                notes: &Silent,
                ..self.reader(set)
            };
            reader.read_chunks(|chunk| {
                finder.add(&chunk);
                sampler.consider(chunk, &self.cleaner, is_suspect);
                Ok(())
            })?;
        }
        Ok((sampler.finish()?, finder.finish()))
    }

    /// Writes the table of the dev or the test split, and returns its number of rows.
    fn write_evaluation_table(
        &self,
        split: Split,
        evaluation_sets: &[EvaluationSet],
        writer: &mut RowWriter,
    ) -> Result<u64> {
        let sets_of_split: Vec<&EvaluationSet> = evaluation_sets
            .iter()
            .filter(|evaluation| evaluation.set.split == split)
            .collect();
        let mut all_rows = sets_of_split.iter().flat_map(|evaluation| &evaluation.rows);
        let has_more_references = all_rows.any(|row| !row.more_references.is_empty());
        let last_column = has_more_references.then_some(schemas::MORE_REFERENCES);
        let mut table = self.create_table(split, last_column)?;

        for EvaluationSet { set, rows } in sets_of_split {
            for row in rows {
                match row.fault {
                    Some(fault) => writer.drop_row(*set, row, DropReason::Unusable(fault))?,
                    None => writer.keep_row(&mut table, *set, row)?,
                }
            }
            if set.settings.hold_out.is_none() {
                let mut finder = StretchFinder::default();
                finder.add(rows);
                writer.note_misaligned(*set, finder.finish());
            }
            writer.end_set(*set)?;
        }
        table.finish()
    }

    /// Cleans and writes all training rows but those whose indices are in `held_out`. Returns how
    /// many are kept.
    fn write_train_table(&self, held_out: &BTreeSet<u64>, writer: &mut RowWriter) -> Result<u64> {
        let corpus = self.corpus;
        let is_weighted = corpus
            .sets(Split::Train)
            .any(|set| set.settings.weight != 1.0);
        let mut table = self.create_table(Split::Train, is_weighted.then_some(schemas::WEIGHT))?;

        let mut seen_pairs = HashSet::new();
        let mut index = 0;
        for set in corpus.sets(Split::Train) {
            let low_scores = LowScores::of(set, self.job)?;
            let mut finder = StretchFinder::default();
            self.reader(set).read_chunks(|mut rows| {
                finder.add(&rows);
                let drop_reasons = self.clean_chunk(&mut rows, &low_scores, &mut seen_pairs);
                for (row, drop_reason) in rows.iter().zip(drop_reasons) {
                    if !held_out.contains(&index) {
                        match drop_reason {
                            Some(reason) => writer.drop_row(set, row, reason)?,
                            None => writer.keep_row(&mut table, set, row)?,
                        }
                    }
                    index += 1;
                }
                Ok(())
            })?;
            // The scores have already dealt with that.
            if set.settings.drop_worst.is_none() {
                writer.note_misaligned(set, finder.finish());
            }
            writer.end_set(set)?;
        }
        table.finish()
    }

    /// Normalises `rows` on all threads, and returns for each the reason to drop it, if any. The
    /// pairs that are kept are added to `seen_pairs`.
    fn clean_chunk(
        &self,
        rows: &mut [Row],
        low_scores: &LowScores,
        seen_pairs: &mut HashSet<Fingerprint>,
    ) -> Vec<Option<DropReason>> {
        let cleaner = &self.cleaner;
        let examine = |row: &mut Row| {
            let low_score = low_scores.has(row).then_some(DropReason::LowScore);
            let drop_reason = cleaner.clean(row).or(low_score);
            (drop_reason, cleaner.pair_fingerprint(row))
        };
        let examined: Vec<_> = rows.par_iter_mut().map(examine).collect();

        // Duplicates are found on one thread, so that the first of them is the one that is kept.
        let mut drop_reasons = Vec::with_capacity(rows.len());
        for (mut drop_reason, fingerprint) in examined {
            if drop_reason.is_none()
                && let Some(fingerprint) = fingerprint
            {
                let is_new = seen_pairs.insert(fingerprint);
                if !is_new {
                    drop_reason = Some(DropReason::Duplicate);
                }
            }
            drop_reasons.push(drop_reason);
        }
        drop_reasons
    }

    fn create_table(
        &self,
        split: Split,
        last_column: Option<schemas::Column>,
    ) -> Result<TableWriter> {
        let mut columns = schemas::with(schemas::PAIRS, schemas::TREE, self.corpus.has_trees());
        columns.extend(last_column);
        TableWriter::create(&self.job.output.join(output::table_file(split)), &columns)
    }
}
