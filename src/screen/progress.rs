//! Shows a run's steps on stderr: as bars on a terminal, and as plain lines in a log.

use std::fmt::Display;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use pipe_messages::{Progress, words};
use pipe_runner::{Observer, Pipeline, Planned, Status, Step, StepReport, WorkCounter};

use super::stderr;

const SPINNER_TEMPLATE: &str = "{prefix:.bold}  {spinner} {wide_msg}";
const BAR_TEMPLATE: &str = "{prefix:.bold}  [{bar:12}] {wide_msg}";
const SPINNER_INTERVAL: Duration = Duration::from_millis(200);

/// Holds a bar for each running step of any pipeline. It is hidden if stderr is not a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Shows the steps of one pipeline.
pub struct StepDisplay {
    /// What stands before each step's name, to tell pipelines apart that run side by side.
    label: String,
    /// The length of the longest step name, to which all are padded.
    name_width: usize,
}

impl StepDisplay {
    pub fn new(pipeline: &Pipeline, label: String) -> Self {
        let name_widths = pipeline.steps.iter().map(|step| step.name.chars().count());
        Self {
            label,
            name_width: name_widths.max().unwrap_or(0),
        }
    }

    /// Returns a display for work that belongs to no pipeline.
    pub fn alone() -> Self {
        Self {
            label: String::new(),
            name_width: 0,
        }
    }

    fn is_terminal(&self) -> bool {
        !BARS.is_hidden()
    }

    fn padded(&self, step: &str) -> String {
        format!("{}{step:width$}", self.label, width = self.name_width)
    }

    /// Prints a line about a step above the bars.
    fn line(&self, step: &str, text: impl Display) {
        let name = style(self.padded(step)).for_stderr().bold();
        BARS.suspend(|| stderr::message(format_args!("{name}  {text}")));
    }

    /// Shows the progress of the work named `step`, until the result is dropped.
    pub fn progress_of(&self, step: &str) -> Box<dyn Progress + Send + '_> {
        Box::new(RunningStep {
            display: self,
            name: step.to_owned(),
            bar: self.add_spinner(step),
            work: Mutex::default(),
        })
    }

    /// Adds a spinner, which becomes a bar once the step knows how much work it has.
    fn add_spinner(&self, step: &str) -> ProgressBar {
        let spinner = ProgressBar::no_length().with_prefix(self.padded(step));
        let spinner = BARS.add(spinner);
        spinner.set_style(bar_style(SPINNER_TEMPLATE));
        if self.is_terminal() {
            spinner.enable_steady_tick(SPINNER_INTERVAL);
        }
        spinner
    }
}

impl Observer for StepDisplay {
    fn started(&self, planned: &Planned) -> Box<dyn Progress + Send + '_> {
        let name = &planned.step.name;
        let reasons = planned.rerun_reasons();
        if !reasons.is_empty() {
            self.line(name, format_args!("running: {}", reasons.join("; ")));
        } else if !self.is_terminal() {
            self.line(name, "running");
        }
        self.progress_of(name)
    }

    fn fetching(&self, step: &Step) -> Box<dyn Progress + Send + '_> {
        self.progress_of(&step.name)
    }

    fn ended(&self, report: &StepReport) {
        let (ending, record) = match &report.status {
            Status::Cached(record) => (style("cached".to_owned()).dim(), record),
            Status::Ran(record) => {
                let duration = words::duration(record.seconds);
                (style(format!("done in {duration}")).green(), record)
            }
            Status::Failed(error) => {
                BARS.suspend(|| stderr::error(error));
                return;
            }
        };
        let ending = ending.for_stderr();
        let summary = words::printable(&record.outcome.summary);
        self.line(&report.step.name, format_args!("{ending}: {summary}"));
    }
}

fn bar_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template)
        .expect("the templates are constants")
        .progress_chars("=> ")
}

/// Shows what one step reports while it runs. Dropping it removes the step's bar.
struct RunningStep<'a> {
    display: &'a StepDisplay,
    name: String,
    bar: ProgressBar,
    /// It is unset until the step begins to count its work.
    work: Mutex<Option<CountedWork>>,
}

struct CountedWork {
    counter: WorkCounter,
    last_logged: Instant,
}

impl CountedWork {
    /// Says whether a log should get another line. Lines start 10 seconds apart and thin out to 5
    /// minutes, so that a training of days leaves a log that can be read.
    fn log_line_is_due(&self) -> bool {
        let five_minute_periods = self.counter.elapsed().as_secs() / 300;
        let interval_seconds = (10 * (1 + five_minute_periods)).min(300);
        self.last_logged.elapsed() >= Duration::from_secs(interval_seconds)
    }
}

impl RunningStep<'_> {
    fn work(&self) -> MutexGuard<'_, Option<CountedWork>> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Progress for RunningStep<'_> {
    fn begin(&self, done: u64, total: Option<u64>, unit: &str) {
        if let Some(total) = total {
            self.bar.set_style(bar_style(BAR_TEMPLATE));
            self.bar.set_length(total);
        }
        *self.work() = Some(CountedWork {
            counter: WorkCounter::start(done, total, unit),
            last_logged: Instant::now(),
        });
        self.advance(done, "");
    }

    fn advance(&self, done: u64, detail: &str) {
        let Some(work) = &mut *self.work() else {
            return;
        };
        work.counter.advance(done);
        if self.display.is_terminal() {
            let count = work.counter.count(detail);
            self.bar.set_position(done);
            self.bar.set_message(count.to_string());
        } else if work.log_line_is_due() {
            let count = work.counter.count(detail);
            work.last_logged = Instant::now();
            self.display.line(&self.name, count);
        }
    }

    fn note(&self, message: &str) {
        self.display.line(&self.name, words::printable(message));
    }

    fn warn(&self, message: &str) {
        let text = format!("{}{}: {message}", self.display.label, self.name);
        BARS.suspend(|| stderr::warning(text));
    }
}

impl Drop for RunningStep<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        BARS.remove(&self.bar);
    }
}
