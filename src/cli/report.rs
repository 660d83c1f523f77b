//! `pipe report` writes an HTML page about a pipeline's results.

use std::path::{Path, PathBuf};

use clap::Args;
use pipe_app::report::{self, ReportRequest};
use pipe_messages::Result;

use super::hardware::Hardware;
use super::options::{Member, Places, Which};
use crate::screen;

/// Write one self-contained HTML page about a pipeline: its steps, training curves, scores and
/// attention, and how its variants, seeds and sweeps compare
#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    member: Member,
    /// The file to write the page to, or `-` for stdout [default: PIPELINE-report.html, with any
    /// variant and seed after PIPELINE]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Report on this step and the steps that it reads, which matters if the pipeline trains or
    /// decodes more than once [default: the step that scores, or else the last step]
    #[arg(long)]
    step: Option<String>,
    /// Draw the attention of the test sentences with these ids, which count from 0 [default: four
    /// short sentences]
    #[arg(long = "sentences", value_name = "ID,ID", value_delimiter = ',')]
    sentences: Vec<usize>,
    #[command(flatten)]
    hardware: Hardware,
}

impl Report {
    pub fn run(self, places: &Places) -> Result<()> {
        // A pipeline that has never run has a report too, but a store that was named must exist.
        let store = places.store()?;
        if places.named_store().is_some() {
            store.require_existing()?;
        }
        let family = self.which.load(&store)?;
        let pipeline = self.member.of(&family)?;
        let machine = self.hardware.machine(self.hardware.place.device()?)?;
        let request = ReportRequest {
            family: &family,
            pipeline: &pipeline,
            step: self.step.as_deref(),
            sentences: &self.sentences,
            machine: &machine,
        };
        let page = report::Report::gather(&request, &store, &screen::Warnings)?.to_html();

        let default_path = PathBuf::from(report::default_file_name(&pipeline));
        let path = self.output.unwrap_or(default_path);
        if path == Path::new("-") {
            return screen::data(page);
        }
        pipe_app::write_whole_file(&path, &page)?;
        screen::data(path.display())
    }
}
