//! What a step asks of a cluster, and how that is said to Slurm.

use pipe_messages::SettingError;
use schemars::JsonSchema;
use serde::Deserialize;

/// Seconds before the time limit at which a job is told to save.
const LONGEST_NOTICE: u64 = 300;
const NOTICE_FOR_UNKNOWN_LIMIT: u64 = 120;

/// A local run only checks the names.
#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    /// For each node. A training uses them all.
    pub gpus: Option<u32>,
    /// For each node.
    pub cpus: Option<u32>,
    /// For `train`. More than one needs MPI.
    nodes: Option<u32>,
    /// For `train`: MPI processes on each node. Unset, one; or on several nodes, one for each GPU.
    ranks: Option<u32>,
    /// For each node, such as "64G".
    memory: Option<String>,
    /// Such as "12:00:00" or "2-00:00". Near it, the job saves and is requeued.
    time: Option<String>,
    /// Unset, it is the cluster's default.
    partition: Option<String>,
    /// Unset, it is the user's default.
    account: Option<String>,
}

impl Resources {
    pub fn check(&self, uses_ranks: bool) -> Result<(), SettingError> {
        for (name, count) in [
            ("cpus", self.cpus),
            ("nodes", self.nodes),
            ("ranks", self.ranks),
        ] {
            SettingError::unless(count != Some(0), name, "must be at least 1")?;
            let is_idle = name != "cpus" && count > Some(1) && !uses_ranks;
            SettingError::unless(!is_idle, name, "only `train` can use more than one")?;
        }
        let ranks = self.ranks_per_node();
        let enough_cpus = self.cpus.is_none_or(|cpus| cpus >= ranks);
        SettingError::unless(
            enough_cpus,
            "cpus",
            format!("are fewer than the {ranks} ranks of a node"),
        )?;
        let has_idle_cards =
            self.ranks() > 1 && self.gpus.is_some_and(|gpus| gpus > 0 && gpus != ranks);
        SettingError::unless(
            !has_idle_cards,
            "ranks",
            "must equal `gpus`, since each rank takes one",
        )?;
        let is_size = self.memory.as_deref().is_none_or(is_size);
        SettingError::unless(is_size, "memory", "is not a whole number with K, M, G or T")?;
        let is_time = self
            .time
            .as_deref()
            .is_none_or(|time| is_unlimited(time) || seconds(time).is_some());
        SettingError::unless(
            is_time,
            "time",
            "is not MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS:MINUTES",
        )
    }

    fn ranks_per_node(&self) -> u32 {
        self.ranks
            .or(self.gpus.filter(|_| self.nodes > Some(1)))
            .unwrap_or(1)
            .max(1)
    }

    /// MPI processes in all.
    pub fn ranks(&self) -> u32 {
        self.ranks_per_node()
            .saturating_mul(self.nodes.unwrap_or(1))
    }

    /// Asks for no GPUs, and keeps the number of ranks that followed from them.
    pub fn release_gpus(&mut self) {
        if self.nodes > Some(1) {
            self.ranks = self.ranks.or(Some(self.ranks_per_node()));
        }
        self.gpus = None;
    }

    /// For both `sbatch` and `srun`, since not every version hands it on.
    pub fn cpus_flag(&self) -> Option<String> {
        self.cpus
            .map(|cpus| format!("--cpus-per-task={}", cpus / self.ranks_per_node()))
    }

    pub fn flags(&self) -> Vec<String> {
        let limit = self
            .time
            .as_deref()
            .and_then(seconds)
            .filter(|seconds| *seconds > 0);
        let notice = limit.map_or(NOTICE_FOR_UNKNOWN_LIMIT, |limit| {
            (limit / 4).min(LONGEST_NOTICE)
        });
        // `B:` signals the batch script, which has become pipe. Without it, the signal goes to srun's tasks.
        let whom = if self.ranks() == 1 { "B:" } else { "" };
        let named = [
            ("mem", &self.memory),
            ("time", &self.time),
            ("partition", &self.partition),
            ("account", &self.account),
        ];
        [
            format!("--nodes={}", self.nodes.unwrap_or(1)),
            format!("--ntasks-per-node={}", self.ranks_per_node()),
            format!("--signal={whom}USR1@{notice}"),
        ]
        .into_iter()
        .chain(self.cpus_flag())
        .chain(
            self.gpus
                .filter(|gpus| *gpus > 0)
                .map(|gpus| format!("--gres=gpu:{gpus}")),
        )
        .chain(
            named
                .into_iter()
                .filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?))),
        )
        .collect()
    }
}

/// Without a unit it is megabytes.
fn is_size(memory: &str) -> bool {
    let unit = memory.trim_start_matches(|character: char| character.is_ascii_digit());
    let units = ["", "K", "KB", "M", "MB", "G", "GB", "T", "TB"];
    unit.len() < memory.len() && units.contains(&unit.to_uppercase().as_str())
}

fn is_unlimited(time: &str) -> bool {
    ["unlimited", "infinite"].contains(&time.to_lowercase().as_str())
}

/// Of a time limit in one of Slurm's six forms.
fn seconds(time: &str) -> Option<u64> {
    let (days, rest) = time
        .split_once('-')
        .map_or((None, time), |(days, rest)| (Some(days), rest));
    let units: &[u64] = if days.is_some() || rest.split(':').count() == 3 {
        &[3600, 60, 1]
    } else {
        &[60, 1]
    };
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let within_day = rest
        .split(':')
        .enumerate()
        .map(|(place, part)| Some(number(part)? * units.get(place)?));
    within_day
        .chain(days.map(|days| Some(number(days)? * 86_400)))
        .sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn times_are_read_as_slurm_reads_them() {
        let read = ["90", "1:30", "1:02:03", "2-3", "2-3:04", "2-3:04:05"].map(seconds);
        assert_eq!(read, [5400, 90, 3723, 183_600, 183_840, 183_845].map(Some));
        assert_eq!(
            ["", "12h", "1:2:3:4", "-5", "1-2-3"].map(seconds),
            [None; 5]
        );
    }

    #[test]
    fn one_node_is_one_process_and_several_have_a_rank_for_each_gpu() {
        let flags = |table| {
            serde_json::from_value::<Resources>(table)
                .unwrap()
                .flags()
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
