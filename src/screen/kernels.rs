//! Lays out the counted work of a training's update as a table.

use console::Alignment;
use pipe_machine::KernelCost;
use pipe_messages::words;
use pipe_runner::{Budget, Pipeline};

use super::budget::item_name;
use super::table::align;

/// Returns a table for each training in the budget, with a row for each kind of kernel.
pub fn kernel_tables(budget: &Budget, pipelines: &[Pipeline]) -> String {
    let mut tables = Vec::new();
    for item in &budget.items {
        let kernels = &item.estimate.kernels;
        if !kernels.is_empty() {
            let name = item_name(item, pipelines);
            let title = format!("One update of {name}, counted, with estimated times:");
            tables.push(format!("{title}\n  {}", lines(kernels).join("\n  ")));
        }
    }
    if tables.is_empty() {
        return "The plan has no training to count; `--force train` counts a cached one."
            .to_owned();
    }
    tables.join("\n\n")
}

fn lines(kernels: &[KernelCost]) -> Vec<String> {
    let header = ["kernel", "launches", "GFLOP", "GB", "ms"];
    let mut rows = vec![header.map(str::to_owned).to_vec()];
    rows.extend(kernels.iter().map(row));
    rows.push(row(&KernelCost::total(kernels)));
    let mut alignments = vec![Alignment::Left];
    alignments.resize(header.len(), Alignment::Right);
    align(&rows, &alignments)
}

fn row(cost: &KernelCost) -> Vec<String> {
    vec![
        cost.kernel.clone(),
        words::number(cost.launches),
        words::number((cost.flops / 1e9).round()),
        format!("{:.2}", cost.bytes / 1e9),
        format!("{:.2}", cost.seconds * 1e3),
    ]
}
