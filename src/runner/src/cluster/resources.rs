//! What a step asks of a cluster, and how that is said to Slurm.

use pipe_messages::SettingError;
use schemars::JsonSchema;
use serde::Deserialize;

/// A job is told to save at a quarter of its time limit before the end, but at most this many
/// seconds before it.
const LONGEST_NOTICE_SECONDS: u64 = 300;
/// A job whose time limit is the cluster's default is told to save this many seconds before the
/// end.
const DEFAULT_NOTICE_SECONDS: u64 = 120;

/// What the step's job asks Slurm for under `--executor slurm`. A local run only checks the names
/// of these settings.
#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    /// The number of GPUs on each node. A training uses them all.
    pub gpus: Option<u32>,
    /// The number of CPU cores on each node. If it is unset, each process gets one core.
    pub cpus: Option<u32>,
    /// The number of nodes. Only a `train` step can use more than one, and it then needs a pipe
    /// built with MPI.
    nodes: Option<u32>,
    /// The number of MPI processes of a `train` step on each node. If it is unset, a job on one
    /// node has one process, and a job on several has one for each GPU.
    ranks: Option<u32>,
    /// The memory on each node, such as "64G".
    memory: Option<String>,
    /// The job's time limit, such as "12:00:00" or "2-00:00". Shortly before it, the job saves its
    /// work and is requeued.
    time: Option<String>,
    /// The Slurm partition to run in. If it is unset, the cluster's default is used.
    partition: Option<String>,
    /// The Slurm account to charge. If it is unset, the user's default is used.
    account: Option<String>,
}

impl Resources {
    /// Checks the values. `uses_ranks` says whether the step's stage can use more than one process.
    pub fn check(&self, uses_ranks: bool) -> Result<(), SettingError> {
        SettingError::unless(self.cpus != Some(0), "cpus", "must be at least 1")?;
        for (name, count) in [("nodes", self.nodes), ("ranks", self.ranks)] {
            SettingError::unless(count != Some(0), name, "must be at least 1")?;
            let is_usable = uses_ranks || count.is_none_or(|count| count == 1);
            SettingError::unless(is_usable, name, "only `train` can use more than one")?;
        }

        let ranks = self.ranks_per_node();
        let has_enough_cpus = self.cpus.is_none_or(|cpus| cpus >= ranks);
        SettingError::unless(
            has_enough_cpus,
            "cpus",
            format!("are fewer than the {ranks} ranks of a node"),
        )?;
        let gpus_match_ranks = self.gpus.is_none_or(|gpus| gpus == 0 || gpus == ranks);
        SettingError::unless(
            self.ranks() <= 1 || gpus_match_ranks,
            "ranks",
            "must equal `gpus`, since each rank takes one",
        )?;

        SettingError::unless(
            self.memory.as_deref().is_none_or(is_memory_size),
            "memory",
            "is not a whole number with K, M, G or T",
        )?;
        SettingError::unless(
            self.time.as_deref().is_none_or(is_time_limit),
            "time",
            "is not MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS:MINUTES",
        )
    }

    fn has_several_nodes(&self) -> bool {
        self.nodes.is_some_and(|nodes| nodes > 1)
    }

    fn ranks_per_node(&self) -> u32 {
        let default = if self.has_several_nodes() {
            self.gpus.unwrap_or(1)
        } else {
            1
        };
        self.ranks.unwrap_or(default).max(1)
    }

    /// Returns the number of MPI processes on all nodes together.
    pub fn ranks(&self) -> u32 {
        let nodes = self.nodes.unwrap_or(1);
        self.ranks_per_node().saturating_mul(nodes)
    }

    /// Asks for no GPUs, and keeps the number of ranks that followed from them.
    pub fn release_gpus(&mut self) {
        if self.has_several_nodes() && self.ranks.is_none() {
            self.ranks = Some(self.ranks_per_node());
        }
        self.gpus = None;
    }

    /// Returns the flag for the number of CPUs. `srun` needs it too, since not every `sbatch`
    /// passes it on.
    pub fn cpus_flag(&self) -> Option<String> {
        let cpus_per_rank = self.cpus? / self.ranks_per_node();
        Some(format!("--cpus-per-task={cpus_per_rank}"))
    }

    /// Returns the flags that ask `sbatch` for these resources.
    pub fn sbatch_flags(&self) -> Vec<String> {
        let mut flags = vec![
            format!("--nodes={}", self.nodes.unwrap_or(1)),
            format!("--ntasks-per-node={}", self.ranks_per_node()),
            self.signal_flag(),
        ];
        flags.extend(self.cpus_flag());
        if let Some(gpus @ 1..) = self.gpus {
            flags.push(format!("--gres=gpu:{gpus}"));
        }
        let passed_as_written = [
            ("mem", &self.memory),
            ("time", &self.time),
            ("partition", &self.partition),
            ("account", &self.account),
        ];
        for (flag, value) in passed_as_written {
            if let Some(value) = value {
                flags.push(format!("--{flag}={value}"));
            }
        }
        flags
    }

    /// Returns the flag that makes Slurm tell the job to save before its time limit.
    fn signal_flag(&self) -> String {
        let notice = match self.time.as_deref().and_then(parse_time_limit) {
            Some(limit @ 1..) => (limit / 4).min(LONGEST_NOTICE_SECONDS),
            _ => DEFAULT_NOTICE_SECONDS,
        };
        // `B:` signals the batch script, which has become pipe. Without it, the signal goes to
        // srun's tasks.
        let receiver = if self.ranks() == 1 { "B:" } else { "" };
        format!("--signal={receiver}USR1@{notice}")
    }
}

/// Says whether Slurm reads the text as an amount of memory. A number without a unit is in
/// megabytes.
fn is_memory_size(text: &str) -> bool {
    const UNITS: [&str; 9] = ["", "K", "KB", "M", "MB", "G", "GB", "T", "TB"];
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let has_digits = unit.len() < text.len();
    has_digits && UNITS.contains(&unit.to_uppercase().as_str())
}

fn is_time_limit(text: &str) -> bool {
    let is_unlimited = ["unlimited", "infinite"].contains(&text.to_lowercase().as_str());
    is_unlimited || parse_time_limit(text).is_some()
}

/// Returns the seconds of a time limit in one of Slurm's forms: `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M`
/// or `D-H:M:S`.
fn parse_time_limit(text: &str) -> Option<u64> {
    let parse_number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let (days, clock) = match text.split_once('-') {
        Some((days, clock)) => (Some(parse_number(days)?), clock),
        None => (None, text),
    };
    let starts_with_hours = days.is_some() || clock.split(':').count() == 3;
    let unit_seconds: &[u64] = if starts_with_hours {
        &[3600, 60, 1]
    } else {
        &[60, 1]
    };
    let mut seconds = days.unwrap_or(0) * 86_400;
    for (index, part) in clock.split(':').enumerate() {
        seconds += parse_number(part)? * unit_seconds.get(index)?;
    }
    Some(seconds)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn times_are_read_as_slurm_reads_them() {
        let read = ["90", "1:30", "1:02:03", "2-3", "2-3:04", "2-3:04:05"].map(parse_time_limit);
        assert_eq!(read, [5400, 90, 3723, 183_600, 183_840, 183_845].map(Some));
        assert_eq!(
            ["", "12h", "1:2:3:4", "-5", "1-2-3"].map(parse_time_limit),
            [None; 5]
        );
    }

    #[test]
    fn one_node_is_one_process_and_several_have_a_rank_for_each_gpu() {
        let flags = |table| {
            serde_json::from_value::<Resources>(table)
                .unwrap()
                .sbatch_flags()
                .join(" ")
        };
        assert_eq!(
            flags(json!({"gpus": 8, "cpus": 32, "time": "8"})),
            "--nodes=1 --ntasks-per-node=1 --signal=B:USR1@120 --cpus-per-task=32 --gres=gpu:8 --time=8"
        );
        assert_eq!(
            flags(
                json!({"gpus": 8, "cpus": 32, "nodes": 2, "time": "1-0", "memory": "9G", "account": "a b"})
            ),
            "--nodes=2 --ntasks-per-node=8 --signal=USR1@300 --cpus-per-task=4 --gres=gpu:8 --mem=9G --time=1-0 --account=a b"
        );
    }
}
