//! What every rank other than 0 does in a data-parallel run.

use std::sync::Arc;

use pipe_machine::{Machine, Ranks};
use pipe_messages::{Progress, Result};

use super::protocol::{Command, TrainingSetup, abort_on_failure, receive};
use crate::{Batch, Origin, Runtime};

/// Takes part in each training that rank 0 starts, and returns when rank 0 stops the workers.
pub fn run_worker(ranks: &Arc<dyn Ranks>, machine: &Machine, progress: &dyn Progress) {
    abort_on_failure(&**ranks, || {
        while let Some(setup) = receive::<TrainingSetup>(&**ranks)? {
            train(&setup.header, ranks, machine, progress)?;
        }
        Ok(())
    });
}

/// Receives the model, and repeats rank 0's calls until it ends the training.
fn train(
    setup: &TrainingSetup,
    ranks: &Arc<dyn Ranks>,
    machine: &Machine,
    progress: &dyn Progress,
) -> Result<()> {
    let origin = Origin::Broadcast {
        config: setup.config.clone(),
        ranks: &**ranks,
    };
    let runtime = Runtime::new(machine, Some(setup.precision), progress)?;
    let mut trainer = runtime.rank_trainer(origin, &setup.frozen)?;
    trainer.join(ranks)?;

    while let Some(message) = receive::<Command>(&**ranks)? {
        match message.header {
            Command::Update(regularisation, step) => {
                let batch = Batch::from_payload(
                    &message.payload,
                    &setup.config,
                    ranks.rank(),
                    ranks.count(),
                );
                trainer.update(&batch, regularisation, step)?;
            }
            Command::Measure => {
                // This adds the worker's losses to the sum. Only rank 0 uses the result.
                trainer.measurements()?;
            }
        }
    }
    Ok(())
}
