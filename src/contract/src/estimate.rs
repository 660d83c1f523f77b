//! What a step is expected to cost, before it or the steps that it reads have run.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use pipe_machine::Assumptions;
use pipe_messages::Result;

/// What a step will take. A figure that cannot be known is unset.
#[derive(Clone, Default)]
pub struct Cost {
    pub seconds: Option<f64>,
    /// What it adds to the store.
    pub bytes: Option<u64>,
    /// The peak of the host's memory.
    pub memory_bytes: Option<u64>,
    pub gpu_memory_bytes: Option<u64>,
    pub download_bytes: Option<u64>,
}

#[derive(Clone, Default)]
pub struct Estimate {
    pub cost: Cost,
    /// Says what was counted and assumed.
    pub basis: Option<String>,
    /// Says why the user may not want to start the step like this.
    pub warning: Option<String>,
    /// Describes outputs, by name, to the steps that read them. Each kind of output has its own type of description.
    pub outputs: BTreeMap<String, Rc<dyn Any>>,
}

impl Estimate {
    pub fn new(cost: Cost) -> Self {
        Self {
            cost,
            ..Self::default()
        }
    }

    pub fn with_output(mut self, name: &str, description: impl Any) -> Self {
        self.outputs.insert(name.to_owned(), Rc::new(description));
        self
    }
}

/// What is known of one input.
pub enum KnownInput {
    /// It is in the store, at this path.
    Stored(PathBuf),
    /// The step that will make it has described it.
    Described(Rc<dyn Any>),
}

/// All that a stage may look at to estimate its cost.
pub struct EstimateRequest<'a> {
    /// By [`crate::Input::name`]. An input of which nothing is known is left out.
    pub inputs: BTreeMap<String, KnownInput>,
    /// The user's own files, by the setting that names them.
    pub local_files: BTreeMap<String, Vec<&'a Path>>,
    /// What [`crate::Stage::forecast`] found to be left, if the step's key is known.
    pub work_left: Option<u64>,
    pub assumptions: Assumptions<'a>,
}

impl EstimateRequest<'_> {
    /// Returns the description of an input. `measure` makes it from the files, if the input is stored.
    pub fn input<T: Any + Clone>(
        &self,
        name: &str,
        measure: impl FnOnce(&Path) -> Result<T>,
    ) -> Option<T> {
        match self.inputs.get(name)? {
            // A damaged input is for the run to report.
            KnownInput::Stored(path) => measure(path).ok(),
            KnownInput::Described(description) => description.downcast_ref().cloned(),
        }
    }
}
