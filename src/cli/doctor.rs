use clap::Args;
use pipe_contract::{Device, Error, Result, words};
use pipe_model::{Card, CpuPath, Precision, Properties, Runtime, Verdict, unused_card};
use serde_json::{Value, json};

use super::hardware::Place;
use super::options::Places;
use crate::screen;

/// Describe the machine, and check each kernel against the portable engine
#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    place: Place,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

struct Checked {
    device: &'static str,
    engine: &'static str,
    precision: &'static str,
    verdicts: Vec<Verdict>,
}

impl Doctor {
    pub fn run(self, places: &Places) -> Result<()> {
        let (store, path) = (places.store()?, CpuPath::chosen()?);
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let card = match self.place.device()? {
            Device::Cuda(ordinal) => Ok(Card::open(ordinal)?),
            Device::Auto => Card::open(0),
            Device::Cpu => Err(Error::usage("not looked for")),
        };
        let absence = card.as_ref().err().map(|error| unused_card().unwrap_or_else(|| error.message.clone()));
        let (card, free_disk) = (card.ok(), store.free_bytes());
        let properties = card.as_ref().map(|card| &card.properties);
        if !self.json {
            screen::data(format_args!("cpu     {}, {}", path.name(), words::count(threads, "core")))?;
            screen::data(format_args!("card    {}", properties.map(describe).or(absence.clone()).unwrap_or_default()))?;
            let free = free_disk.map_or("an unknown amount".to_owned(), words::size);
            screen::data(format_args!("disk    {free} free at {}", store.root().display()))?;
        }
        let mut checks = Vec::new();
        let mut add = |device, engine, precision, verdicts| {
            checks.push(Checked { device, engine, precision, verdicts });
            if self.json { Ok(()) } else { checks[checks.len() - 1].show() }
        };
        let precisions = [("f32", Precision::F32), ("bf16", Precision::Bf16), ("int8", Precision::Int8)];
        for (name, precision) in precisions {
            add("cpu", "fused", name, Runtime::check(None, precision, threads)?)?;
        }
        if let Some(card) = &card {
            // First, since a kernel that crashes takes the card with it.
            add("cuda", "portable", "f32", Runtime::check_portable(card)?)?;
            for (name, precision) in precisions.into_iter().take(1 + usize::from(card.properties.has_bf16())) {
                add("cuda", "fused", name, Runtime::check(Some(card), precision, threads)?)?;
            }
        }
        if self.json {
            screen::json(&json!({
                "cpu": {"path": path.name(), "cores": threads},
                "card": properties.map(card_json),
                "no_card": absence,
                "free_disk_bytes": free_disk,
                "checks": checks.iter().flat_map(Checked::json).collect::<Value>(),
            }))?;
        }
        match checks.iter().flat_map(|checked| &checked.verdicts).filter(|verdict| verdict.failure.is_some()).count() {
            0 => Ok(()),
            count => Err(Error::failure(format!("{} failed", words::count(count, "check")))
                .remedy("--engine portable does without these kernels; please report this output")),
        }
    }
}

fn describe(Properties { name, generation: (major, minor), driver, total_bytes, free_bytes }: &Properties) -> String {
    let [free, total] = [free_bytes, total_bytes].map(|bytes| words::size(*bytes as u64));
    format!("{name}, compute capability {major}.{minor}, {free} of {total} free; driver: {driver}")
}

fn card_json(Properties { name, generation: (major, minor), driver, total_bytes, free_bytes }: &Properties) -> Value {
    json!({
        "name": name,
        "compute_capability": format!("{major}.{minor}"),
        "driver": driver,
        "total_bytes": total_bytes,
        "free_bytes": free_bytes,
    })
}

impl Checked {
    fn show(&self) -> Result<()> {
        let Self { device, engine, precision, verdicts } = self;
        let failures: Vec<_> =
            verdicts.iter().filter_map(|verdict| Some((verdict.kernel, verdict.failure.as_ref()?))).collect();
        let passed = verdicts.len() - failures.len();
        screen::data(format_args!("checks  {device}, {engine}, {precision}: {passed} of {} passed", verdicts.len()))?;
        failures.iter().try_for_each(|(kernel, failure)| screen::data(format_args!("        {kernel}: {failure}")))
    }

    fn json(&self) -> impl Iterator<Item = Value> {
        self.verdicts.iter().map(|Verdict { kernel, error, failure }| {
            json!({"device": self.device, "engine": self.engine, "precision": self.precision, "kernel": kernel, "error": error, "failure": failure})
        })
    }
}
