//! How a stage declares what it reads: other steps' outputs, and the user's own files.

use crate::Capacity;

/// A declaration that a step reads another step's output.
pub struct Input {
    /// The input's name in the key, and for [`Job::input`](crate::Job::input).
    pub name: String,
    /// The name under which the user redirects the input, in the step's `inputs` table. It is
    /// usually the same as `name`. Inputs that share a slot all come from one step.
    pub slot: String,
    /// The kind of output that the input accepts. It is compared with
    /// [`Output::kind`](crate::Output::kind).
    pub kind: &'static str,
    /// The steps to read when the `inputs` table names none, in order of preference. If no step
    /// has one of these names, they are tried as names of stages.
    pub default_steps: Vec<String>,
    /// The dotted path of the setting that named the default step, if one did.
    pub setting: Option<String>,
    /// The output to read when the `inputs` table names none. If it is unset, the step's first
    /// output of the right kind is read.
    pub default_output: Option<String>,
    /// How many of the output's items the step needs. Loading the pipeline fails if the output
    /// [keeps](crate::Output::keeps) fewer.
    pub wants: Option<Capacity>,
    /// Whether the step does without the input if the pipeline has none of the default steps.
    pub is_optional: bool,
}

impl Input {
    /// The kind of an input that accepts any output, or the whole folder of a step that declares
    /// none.
    pub const ANY: &str = "output";

    /// Returns an input that reads the first of `default_steps` that the pipeline has.
    pub fn new(name: &str, kind: &'static str, default_steps: &[&str]) -> Self {
        Self {
            name: name.to_owned(),
            slot: name.to_owned(),
            kind,
            default_steps: default_steps.iter().map(|&step| step.to_owned()).collect(),
            setting: None,
            default_output: None,
            wants: None,
            is_optional: false,
        }
    }

    /// Returns an input whose source is given by one of the stage's own settings.
    ///
    /// `setting` is that setting's dotted path, and `reference` its value: `STEP` or
    /// `STEP:OUTPUT`. Keep such a setting out of the key, which holds no step's name.
    pub fn named_by(setting: &str, reference: &str, name: &str, kind: &'static str) -> Self {
        let (step, output) = Self::split_reference(reference);
        Self {
            setting: Some(setting.to_owned()),
            default_output: output.map(str::to_owned),
            ..Self::new(name, kind, &[step])
        }
    }

    /// Splits `STEP` or `STEP:OUTPUT` into the names of the step and of the output.
    pub fn split_reference(reference: &str) -> (&str, Option<&str>) {
        match reference.split_once(':') {
            Some((step, output)) => (step, Some(output)),
            None => (reference, None),
        }
    }

    /// Lets the step do without the input if the pipeline has none of the default steps.
    ///
    /// The stage must have a setting of the input's name, and not declare the input if that is false.
    pub fn optional(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }

    /// Sets the output to read when the `inputs` table names none.
    pub fn output(self, name: &str) -> Self {
        Self {
            default_output: Some(name.to_owned()),
            ..self
        }
    }
}

/// A declaration that a step reads some of the user's own files.
#[derive(Clone)]
pub struct LocalFile {
    /// The dotted path of the setting that names the files. A relative path starts at the folder
    /// of the pipeline file in which this setting was written.
    pub setting: String,
    /// A file, a folder or a glob pattern, exactly as the setting gives it.
    pub written: String,
    /// The remedy to show if the file does not exist, such as where to obtain it.
    pub if_missing: Option<String>,
    /// Whether the step does without the file if there is none. It is then in no key.
    pub is_optional: bool,
}
