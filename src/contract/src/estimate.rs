//! What a step is expected to cost, before it or the steps that it reads have run.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use pipe_machine::{Assumptions, KernelCost};
use pipe_messages::Result;

/// The resources that a step will take. A figure that cannot be known is unset.
#[derive(Clone, Default)]
pub struct Cost {
    /// The wall-clock time.
    pub seconds: Option<f64>,
    /// The space that the step adds to the store.
    pub bytes: Option<u64>,
    /// The peak use of the host's memory.
    pub memory_bytes: Option<u64>,
    /// The peak use of a GPU's memory.
    pub gpu_memory_bytes: Option<u64>,
    /// The amount of data to download.
    pub download_bytes: Option<u64>,
}

/// A stage's prediction for one step: what it will cost, and what it will make.
#[derive(Clone, Default)]
pub struct Estimate {
    /// The resources that the step will take.
    pub cost: Cost,
    /// Tells the user what was counted and what was assumed.
    pub basis: Option<String>,
    /// Tells the user why they may not want to start the step like this.
    pub warning: Option<String>,
    /// For a training on an assumed GPU, the work of one update by kernel.
    pub kernels: Vec<KernelCost>,
    /// Describes outputs, by name, to the steps that read them. Each kind of output has its own
    /// type of description.
    pub outputs: BTreeMap<String, Rc<dyn Any>>,
}

impl Estimate {
    /// Returns an estimate that has only a cost.
    pub fn new(cost: Cost) -> Self {
        Self {
            cost,
            ..Self::default()
        }
    }

    /// Adds the description of an output, which later steps get from [`EstimateRequest::input`].
    pub fn with_output(mut self, name: &str, description: impl Any) -> Self {
        self.outputs.insert(name.to_owned(), Rc::new(description));
        self
    }
}

/// What is known of one input before the step runs.
pub enum KnownInput {
    /// It is in the store, at this path.
    Stored(PathBuf),
    /// It does not exist yet, but the step that will make it has described it.
    Described(Rc<dyn Any>),
}

/// Everything that a stage may look at to estimate its cost.
pub struct EstimateRequest<'a> {
    /// The inputs, by [`crate::Input::name`]. An input of which nothing is known is left out.
    pub inputs: BTreeMap<String, KnownInput>,
    /// The user's own files, by the setting that names them.
    pub local_files: BTreeMap<String, Vec<&'a Path>>,
    /// The work that [`crate::Stage::forecast`] found to be left, if the step's key is known.
    pub work_left: Option<u64>,
    /// The hardware that the step is assumed to run on.
    pub assumptions: Assumptions<'a>,
}

impl EstimateRequest<'_> {
    /// Returns the description of an input, if anything is known of it. If the input is already
    /// stored, `measure` makes the description from its files.
    pub fn input<T: Any + Clone>(
        &self,
        name: &str,
        measure: impl FnOnce(&Path) -> Result<T>,
    ) -> Option<T> {
        match self.inputs.get(name)? {
            // A damaged input is left for the run to report.
            KnownInput::Stored(path) => measure(path).ok(),
            KnownInput::Described(description) => description.downcast_ref().cloned(),
        }
    }
}
