//! A run's steps on stderr: bars on a terminal, plain lines in a log.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use pipe_messages::{Progress, words};
use pipe_runner::{Observer, Pipeline, Planned, Reason, Status, StepReport};

const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Steps {
    bars: MultiProgress,
    name_width: usize,
}

impl Steps {
    pub fn new(pipeline: &Pipeline) -> Self {
        let name_width = pipeline
            .steps
            .iter()
            .map(|step| step.name.chars().count())
            .max()
            .unwrap_or(0);
        Self {
            bars: MultiProgress::new(),
            name_width,
        }
    }

    fn line(&self, step: &str, text: impl std::fmt::Display) {
        let name = style(format!("{step:width$}", width = self.name_width))
            .for_stderr()
            .bold();
        self.bars
            .suspend(|| super::message(format_args!("{name}  {text}")));
    }
}

impl Observer for Steps {
    fn started(&self, planned: &Planned) -> Box<dyn Progress + Send + '_> {
        let reasons: Vec<_> = planned
            .reasons
            .iter()
            .filter(|reason| !matches!(reason, Reason::NeverRun))
            .map(Reason::to_string)
            .collect();
        if !reasons.is_empty() {
            self.line(
                &planned.step.name,
                format_args!("running: {}", reasons.join("; ")),
            );
        } else if self.bars.is_hidden() {
            self.line(&planned.step.name, "running");
        }
        let bar = self.bars.add(
            ProgressBar::no_length()
                .with_prefix(format!("{:1$}", planned.step.name, self.name_width)),
        );
        bar.set_style(template("{prefix:.bold}  {spinner} {wide_msg}"));
        if !self.bars.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Box::new(StepProgress {
            steps: self,
            name: planned.step.name.clone(),
            bar,
            count: Mutex::default(),
        })
    }

    fn ended(&self, report: &StepReport) {
        let (status, record) = match &report.status {
            Status::Failed(error) => return self.bars.suspend(|| super::error(error)),
            Status::Cached(record) => (style("cached".to_owned()).dim(), record),
            Status::Ran(record) => (
                style(format!("done in {}", words::duration(record.seconds))).green(),
                record,
            ),
        };
        self.line(
            &report.step.name,
            format_args!(
                "{}: {}",
                status.for_stderr(),
                words::printable(&record.outcome.summary)
            ),
        );
    }
}

fn template(text: &str) -> ProgressStyle {
    ProgressStyle::with_template(text)
        .expect("the templates are constants")
        .progress_chars("=> ")
}

struct StepProgress<'a> {
    steps: &'a Steps,
    name: String,
    bar: ProgressBar,
    count: Mutex<Option<Count>>,
}

struct Count {
    first: u64,
    total: Option<u64>,
    unit: String,
    began: Instant,
    logged: Instant,
}

impl Count {
    fn describe(&self, done: u64, detail: &str) -> String {
        let (amount, unit): (fn(u64) -> String, _) = if self.unit == "bytes" {
            (words::size, String::new())
        } else {
            (words::number, format!(" {}", self.unit))
        };
        let mut parts = vec![format!(
            "{}{}{unit}",
            amount(done),
            self.total
                .map(|total| format!("/{}", amount(total)))
                .unwrap_or_default()
        )];
        parts.extend((!detail.is_empty()).then(|| words::printable(detail)));
        if let Some(total) = self
            .total
            .filter(|total| (self.first + 1..*total).contains(&done))
        {
            let seconds = self.began.elapsed().as_secs_f64() * (total - done) as f64
                / (done - self.first) as f64;
            parts.push(format!("{} left", words::duration(seconds)));
        }
        parts.join(", ")
    }
}

impl Progress for StepProgress<'_> {
    fn begin(&self, done: u64, total: Option<u64>, unit: &str) {
        if let Some(total) = total {
            self.bar
                .set_style(template("{prefix:.bold}  [{bar:12}] {wide_msg}"));
            self.bar.set_length(total);
        }
        let count = Count {
            first: done,
            total,
            unit: unit.to_owned(),
            began: Instant::now(),
            logged: Instant::now(),
        };
        *self.count.lock().unwrap_or_else(PoisonError::into_inner) = Some(count);
        self.advance(done, "");
    }

    fn advance(&self, done: u64, detail: &str) {
        let Some(count) = &mut *self.count.lock().unwrap_or_else(PoisonError::into_inner) else {
            return;
        };
        if !self.steps.bars.is_hidden() {
            self.bar.set_position(done);
            self.bar.set_message(count.describe(done, detail));
        // Lines thin out as a step goes on, so that a training of days leaves a log that can be read.
        } else if count.logged.elapsed()
            >= LOG_INTERVAL * (1 + count.began.elapsed().as_secs() / 300).min(30) as u32
        {
            count.logged = Instant::now();
            self.steps.line(&self.name, count.describe(done, detail));
        }
    }

    fn note(&self, message: &str) {
        self.steps.line(&self.name, words::printable(message));
    }

    fn warn(&self, message: &str) {
        self.steps
            .bars
            .suspend(|| super::warning(format_args!("{}: {message}", self.name)));
    }
}

impl Drop for StepProgress<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        self.steps.bars.remove(&self.bar);
    }
}
