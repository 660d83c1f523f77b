//! What a step's `resources` mean for its job.

use super::resources::Resources;
use crate::Step;

impl Step {
    /// Says whether the step runs where the pipeline is submitted, and not as a job. Nodes often
    /// lack a network.
    pub fn runs_at_submission(&self) -> bool {
        self.stage.uses_network() && self.resources == Resources::default()
    }

    /// Returns the number of GPUs that its job asks for on each node.
    pub fn gpus(&self) -> u32 {
        self.resources.gpus.unwrap_or(0)
    }

    /// Returns the number of MPI processes of its job.
    pub fn ranks(&self) -> u32 {
        self.resources.ranks()
    }

    /// Says whether its `resources` name a number of CPUs. Without one, each of its processes gets
    /// one core.
    pub fn asks_for_cpus(&self) -> bool {
        self.resources.cpus.is_some()
    }

    /// Makes its job ask for no GPUs, whatever its `resources` say.
    pub fn release_gpus(&mut self) {
        self.resources.release_gpus();
    }
}
