//! Drives pipelines through `pipe_app`, with no command line.

use std::fs;
use std::sync::atomic::AtomicBool;

use pipe_app::export::{ExportFormat, ExportOptions, export};
use pipe_app::plan::{PlanStatus, plan};
use pipe_app::run::{LocalRun, RunResults};
use pipe_app::{CATALOGUE, Quiet, StepChoice};
use pipe_machine::{Assumptions, Device, Engine, Machine};
use pipe_runner::Pipeline;
use pipe_store::Store;

use crate::harness::{ALL, NONE, Project};

const MACHINE: Machine = Machine {
    threads: 2,
    device: Device::Cpu,
    engine: Engine::Fused,
    mirror: None,
    offline: true,
    tensorboard: None,
    rank_group: None,
};

/// A project's `tiny.toml` and its store, opened through the library.
struct Library {
    store: Store,
    pipelines: Vec<Pipeline>,
}

impl Library {
    fn open(project: &Project) -> Self {
        let store = Store::open(&project.path("artifacts")).unwrap();
        let file = project.path("tiny.toml");
        let family = CATALOGUE.load(file.to_str().unwrap(), &[], &store).unwrap();
        let pipelines = family.members(&[], &[]).unwrap();
        Self { store, pipelines }
    }

    /// Returns the names of the steps that are not cached.
    fn steps_to_run(&self) -> Vec<&str> {
        let assumptions = Assumptions {
            machine: &MACHINE,
            ranks: 1,
            gpu: None,
            may_time: false,
        };
        let all_steps = StepChoice::default();
        let plan = plan(&self.pipelines, &all_steps, &self.store, None, assumptions).unwrap();
        let mut names = Vec::new();
        for planned in &plan.pipelines[0].steps {
            if planned.status != PlanStatus::Cached {
                names.push(planned.step.name.as_str());
            }
        }
        names
    }

    fn run(&self) -> RunResults {
        let run = LocalRun {
            remote: None,
            side_by_side: &[],
            pipelines: &self.pipelines,
            steps: &StepChoice::default(),
            store: &self.store,
            machine: &MACHINE,
            jobs: 1,
            stop: &AtomicBool::new(false),
            reporter: &Quiet,
        };
        let outcome = run.run(|_| Ok(())).unwrap();
        assert!(outcome.error.is_none(), "{:?}", outcome.error);
        outcome.runs[0].results(&self.store).unwrap()
    }

    /// Exports the pipeline's model, and returns the bytes of its weights.
    fn export_weights(&self, project: &Project) -> Vec<u8> {
        let options = ExportOptions {
            folder: project.path("exported"),
            model: None,
            format: ExportFormat::Pipe,
        };
        export(&self.pipelines[0], &self.store, &options).unwrap();
        fs::read(options.folder.join("model.safetensors")).unwrap()
    }
}

#[test]
fn the_library_plans_runs_and_exports_a_pipeline_as_the_commands_do() {
    let project = Project::new();
    let library = Library::open(&project);
    assert_eq!(library.steps_to_run(), ALL);

    let results = library.run();
    assert_eq!(library.steps_to_run(), NONE);

    let by_command = project.run("");
    assert_eq!(by_command.ran(), NONE);
    let chrf = results.scores[0].metrics.scores.0["chrf"];
    assert_eq!(by_command.step("score")["metrics"]["chrf"], chrf);
    let model = by_command.folder("average");
    let weights = fs::read(model.join("model.safetensors")).unwrap();
    assert!(library.export_weights(&project) == weights);
    assert_eq!(results.model, Some(model));
}

#[test]
fn run_and_export_agree_on_the_model_when_no_step_is_named_decode() {
    let project = Project::new();
    let two_decode_steps = r#"
[early]
stage = "decode"
inputs = { model = "train" }
extra_length = 2

[late]
stage = "decode"
inputs = { model = "average" }
"#;
    project.edit("tiny.toml", "[decode]\n", two_decode_steps);
    project.edit("tiny.toml", "[score]\n", "");
    let library = Library::open(&project);

    let model = library.run().model.unwrap();
    assert_eq!(model, project.run("").folder("average"));
    let weights = fs::read(model.join("model.safetensors")).unwrap();
    assert!(library.export_weights(&project) == weights);
}

/// Returns the number of parameters of a shipped pipeline's model, in millions to one decimal.
fn million_parameters(name: &str, variant: &str) -> f64 {
    let project = Project::empty();
    let store = Store::open(&project.path("artifacts")).unwrap();
    let family = CATALOGUE.load(name, &[], &store).unwrap();
    let pipeline = family.member(variant, None).unwrap();
    let settings_of = |step| {
        let index = pipeline.position(step).unwrap();
        pipeline.steps[index].stage.keyed_settings()
    };

    let mut config = settings_of("train")["model"].clone();
    config["vocab_size"] = settings_of("bpe")["vocab_size"].clone();
    config["pad_id"] = 0.into();
    config["bos_id"] = 1.into();
    config["eos_id"] = 2.into();
    let config: pipe_model::Config = serde_json::from_value(config).unwrap();
    (config.parameters() as f64 / 1e5).round() / 10.0
}

#[test]
fn the_papers_pipelines_have_the_known_parameter_counts() {
    for (variant, expected) in [
        ("base", 63.1),
        ("heads_32", 63.1),
        ("d_k_16", 56.0),
        ("d_k_32", 58.4),
        ("layers_2", 33.7),
        ("layers_4", 48.4),
        ("layers_8", 77.8),
        ("d_model_256", 26.8),
        ("d_model_1024", 163.9),
        ("d_ff_1024", 50.5),
        ("d_ff_4096", 88.3),
        ("big", 214.2),
    ] {
        let counted = million_parameters("wmt14-ablations", variant);
        assert_eq!(counted, expected, "{variant}");
    }
    assert_eq!(million_parameters("wmt14-en-de", "base"), 63.1);
    assert_eq!(million_parameters("wmt14-en-de-big", "base"), 214.2);
}
