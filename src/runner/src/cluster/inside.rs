//! A job's own side: it runs its one step, reports, and asks to be requeued if it was interrupted.

use std::sync::atomic::AtomicBool;

use pipe_contract::{Digest, Error, ErrorKind, Machine, Result, Shelf, words};
use pipe_store::Store;

use super::job::{REPORT, Report, TICKET, Ticket};
use super::slurm;
use crate::{Catalogue, Execution, Observer, Pipeline, Planner, Selection, Status};

/// Starts each attempt in the log.
pub const OPENING: &str = "== job ";

/// A step that cannot save would be requeued forever.
const MOST_FRUITLESS: u32 = 3;

pub struct Inside<'a> {
    store: &'a Store,
    recipe: Digest,
    pub ticket: Ticket,
    id: String,
    /// What the step had saved when this attempt began.
    saved: Option<(Digest, Vec<String>)>,
}

impl<'a> Inside<'a> {
    pub fn open(store: &'a Store, recipe: Digest) -> Result<Self> {
        let id = std::env::var("SLURM_JOB_ID")
            .map_err(|_| Error::usage("only Slurm runs this command").remedy("use `pipe run --executor slurm`"))?;
        let ticket = store.job_file(recipe, TICKET)?.ok_or_else(|| {
            Error::failure(format!("{} has no readable {TICKET}", store.job_folder(recipe).display()))
                .remedy("the store must lie on a file system that every node has")
        })?;
        Ok(Self { store, recipe, ticket, id, saved: None })
    }

    pub fn opening(&self) -> String {
        let attempt = std::env::var("SLURM_RESTART_COUNT").ok().and_then(|count| count.parse::<u64>().ok());
        format!("{OPENING}{}, attempt {}", self.id, attempt.unwrap_or(0) + 1)
    }

    pub fn pipeline(&self, catalogue: &Catalogue) -> Result<Pipeline> {
        let (identity, definition) = Pipeline::restore(self.ticket.run.clone(), self.store)?;
        Pipeline::new(identity, definition, catalogue.stages)
    }

    /// Returns the step's key.
    pub fn run(
        &mut self,
        pipeline: &Pipeline,
        machine: Machine,
        stop: &AtomicBool,
        observer: &dyn Observer,
    ) -> Result<Digest> {
        let (store, Ticket { step, forced, until, .. }) = (self.store, &self.ticket);
        let force = forced.then(|| step.clone()).into_iter().collect();
        let selection = Selection { until: vec![step.clone()], force, ..Selection::default() };
        let plan = Planner::new(pipeline, store, &selection, None)?.plan()?;
        // This job's resources are for its own step only.
        selection.require_inputs(&plan).map_err(|error| error.remedy("submit the pipeline again"))?;
        let shelf = plan.last().and_then(|planned| planned.trace()).map(|trace| trace.shelf);
        self.saved = shelf.map(|shelf| store.shelf(shelf).names().map(|names| (shelf, names))).transpose()?;
        let part_of = Some(Selection { until: until.clone(), ..Selection::default() });
        let run =
            Execution { pipeline, store, selection, part_of, only: true, machine, jobs: 1, stop, observer }.run()?;
        match (run.steps.get(&pipeline.position(step)?), run.error) {
            (Some(own), _) if let Status::Failed(error) = &own.status => Err(error.clone()),
            (Some(own), None) => Ok(own.key),
            (_, error) => Err(error.unwrap_or_else(Error::own_fault)),
        }
    }

    pub fn conclude(&self, result: Result<Digest>) -> Result<()> {
        let error = match result {
            Ok(key) => return self.report(&Report::Done { key }),
            Err(error) if error.kind == ErrorKind::Interrupted => match self.requeue() {
                Ok(()) => {
                    let message = "the job goes on when Slurm starts it again, or when it is submitted again".into();
                    return Err(Error { message, remedy: None, ..error });
                }
                Err(refusal) => refusal,
            },
            Err(error) => error,
        };
        let cause = error.message.strip_prefix(&format!("{}: ", self.ticket.step)).unwrap_or(&error.message);
        let reason = [cause].into_iter().chain(error.remedy.as_deref()).collect::<Vec<_>>().join("; ");
        // The log has the cause too, which matters more than a full disk.
        drop(self.report(&Report::Failed { reason }));
        Err(error)
    }

    fn report(&self, report: &Report) -> Result<()> {
        self.store.lease()?.save_job_file(self.recipe, REPORT, report)
    }

    fn requeue(&self) -> Result<()> {
        // Otherwise Slurm is ending or requeuing the job itself.
        let is_running = |entry: &slurm::Entry| entry.id == self.id && entry.state == "RUNNING";
        let is_cancelled = self.store.job_file::<Ticket>(self.recipe, TICKET)?.is_some_and(|now| now.cancelled);
        if is_cancelled || !slurm::queue(&[&self.ticket.name])?.iter().any(is_running) {
            return Ok(());
        }
        let has_saved = |(shelf, before): &(_, _)| self.store.shelf(*shelf).names().is_ok_and(|now| now != *before);
        let fruitless = match self.store.job_file(self.recipe, REPORT)? {
            _ if self.saved.as_ref().is_some_and(has_saved) => 0,
            Some(Report::Stopped { fruitless }) => fruitless + 1,
            _ => 1,
        };
        if fruitless >= MOST_FRUITLESS {
            let times = words::count(fruitless, "time");
            return Err(Error::failure(format!("it was stopped {times} in a row without saving any work"))
                .remedy("raise resources.time"));
        }
        self.report(&Report::Stopped { fruitless })?;
        slurm::requeue(&self.id).map_err(|error| error.remedy("its work is saved, so submit it again"))
    }
}
