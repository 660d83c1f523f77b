//! The choice of steps that `--until`, `--only` and `--force` make.

use std::collections::{BTreeMap, BTreeSet};

use pipe_hash::Digest;
use pipe_messages::{Error, ErrorKind, Result};

use super::planned::{Planned, State};

/// The steps that a command is about. The default is the whole pipeline.
#[derive(Clone, Default)]
pub struct Selection {
    /// The steps to run, with all that they depend on. If it is empty, every step is selected.
    pub until: Vec<String>,
    /// The steps to run even if they are cached.
    pub force: Vec<String>,
    /// The keys that this command has already run, for another variant or seed. They are not
    /// forced again.
    pub fresh: BTreeSet<Digest>,
    /// The keys that have already failed in this command, with the kind of each failure. They are
    /// not tried again.
    pub failed: BTreeMap<Digest, ErrorKind>,
}

impl Selection {
    /// Fails if a step that the user has not named would have to run, which `--only` forbids.
    pub(crate) fn require_inputs(&self, plan: &[Planned]) -> Result<()> {
        for planned in plan {
            let name = &planned.step.name;
            let is_named = self.until.contains(name) || self.force.contains(name);
            if planned.state == State::Run && !is_named {
                let wanted = self.until.join(", ");
                let mut message = format!("{wanted} needs {name}, which is not cached");
                if let Some(reason) = planned.reasons.first() {
                    message += &format!(" ({reason})");
                }
                return Err(Error::usage(message).remedy("use --until in place of --only"));
            }
        }
        Ok(())
    }
}
