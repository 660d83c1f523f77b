//! Lays out a budget as a table, with notes on what its estimates rest on.

use console::Alignment;
use pipe_contract::Cost;
use pipe_messages::words;
use pipe_runner::{Budget, BudgetItem, Pipeline};

use super::table::align;

/// Stands for an estimate that cannot be made yet.
const UNKNOWN: &str = "?";

/// One column of estimates.
#[derive(Clone, Copy)]
enum Column {
    Time,
    Download,
    Disk,
    Memory,
    GpuMemory,
}

impl Column {
    /// Returns the columns to show. Downloads and GPU memory are left out if no step has any.
    fn for_total(total: &Cost) -> Vec<Self> {
        let mut columns = vec![Self::Time];
        if total.download_bytes.is_some() {
            columns.push(Self::Download);
        }
        columns.extend([Self::Disk, Self::Memory]);
        if total.gpu_memory_bytes.is_some() {
            columns.push(Self::GpuMemory);
        }
        columns
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Download => "download",
            Self::Disk => "disk",
            Self::Memory => "memory",
            Self::GpuMemory => "GPU memory",
        }
    }

    fn cell(self, cost: &Cost) -> String {
        let unknown = || UNKNOWN.to_owned();
        match self {
            Self::Time => cost.seconds.map_or_else(unknown, words::duration),
            Self::Download => cost.download_bytes.map(words::size).unwrap_or_default(),
            Self::Disk => cost.bytes.map_or_else(unknown, words::size),
            Self::Memory => cost.memory_bytes.map_or_else(unknown, words::size),
            Self::GpuMemory => cost.gpu_memory_bytes.map(words::size).unwrap_or_default(),
        }
    }
}

/// Returns the table of the budget for `pipelines`, and its notes.
pub fn budget_table(budget: &Budget, pipelines: &[Pipeline]) -> String {
    let name_of = |item: &BudgetItem| item_name(item, pipelines);
    let total = budget.total();
    let columns = Column::for_total(&total);

    let mut header = vec!["step".to_owned()];
    header.extend(columns.iter().map(|column| column.heading().to_owned()));
    let mut rows = vec![header];
    for item in &budget.items {
        rows.push(row(name_of(item), &item.estimate.cost, &columns));
    }
    rows.push(row("total".to_owned(), &total, &columns));
    let mut alignments = vec![Alignment::Left];
    alignments.resize(1 + columns.len(), Alignment::Right);

    let mut lines = align(&rows, &alignments);
    for item in &budget.items {
        if let Some(basis) = &item.estimate.basis {
            lines.push(format!("{}: {}", name_of(item), words::printable(basis)));
        }
    }
    let has_unknown_time = |item: &BudgetItem| item.estimate.cost.seconds.is_none();
    if budget.items.iter().any(has_unknown_time) {
        lines.push(format!(
            "The total leaves out what is marked `{UNKNOWN}`, which cannot be known yet."
        ));
    }
    format!(
        "Estimates, which may be off by half:\n  {}",
        lines.join("\n  ")
    )
}

/// Names a step, with its variant if there are several.
pub(super) fn item_name(item: &BudgetItem, pipelines: &[Pipeline]) -> String {
    if pipelines.len() > 1 {
        format!("{}: {}", item.variant, item.step)
    } else {
        item.step.clone()
    }
}

fn row(name: String, cost: &Cost, columns: &[Column]) -> Vec<String> {
    let mut cells = vec![name];
    cells.extend(columns.iter().map(|column| column.cell(cost)));
    cells
}
