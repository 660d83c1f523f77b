//! Looks up the steps' hosted sources before a run, so that their keys hold today's files.

use pipe_contract::Lookup;
use pipe_messages::Result;

use super::execution::Execution;
use super::report::Observer;
use crate::plan::SelectedSteps;

impl Execution<'_> {
    /// Notes in the store what each selected step's hosted source now stands for.
    ///
    /// The jobs of a cluster must not call it, since all of them have to agree on the keys.
    pub fn look_up_hosted_sources(&self, observer: &dyn Observer) -> Result<()> {
        let selected = SelectedSteps::of(self.pipeline, &self.selection)?;
        for index in selected.all {
            let step = &self.pipeline.steps[index];
            let Some(source) = step.stage.hosted_source() else {
                continue;
            };
            // A read-only store can note no answer, and may still have every result.
            let Ok(lease) = self.store.lease() else {
                return Ok(());
            };
            let stored = self.store.hosted_files(&source.name())?;
            let known = match &self.remote {
                Some(used) if stored.is_none() => used.remote.hosted_files(&source.name())?,
                _ => stored.clone(),
            };
            let is_forced = selected.forced.contains(&index);
            let progress = observer.fetching(step);
            let lookup = Lookup {
                known: known.as_ref().filter(|_| !is_forced),
                offline: self.machine.offline,
                progress: progress.as_ref(),
                stop: self.stop,
            };
            let found = source.look_up(&lookup);
            let files = found.map_err(|error| error.within(&step.name))?;
            if stored.as_ref() != Some(&files) {
                lease.save_hosted_files(&source.name(), &files)?;
            }
        }
        Ok(())
    }
}
