//! A budget as a table, with what it rests on and what to beware of.

use console::{Alignment, measure_text_width, pad_str};
use pipe_contract::Cost;
use pipe_messages::words;
use pipe_model::HostMemory;
use pipe_runner::{Budget, BudgetItem};

const HEADER: [&str; 6] = ["step", "time", "download", "disk", "memory", "GPU memory"];

/// Returns the table and its notes. With `names_variants`, each step is shown with the variant that needs it.
pub fn budget_table(budget: &Budget, names_variants: bool) -> String {
    let name = |item: &BudgetItem| {
        if names_variants {
            format!("{}: {}", item.variant, item.step)
        } else {
            item.step.clone()
        }
    };
    let total = budget.total();
    let mut rows = vec![HEADER.map(str::to_owned)];
    rows.extend(
        budget
            .items
            .iter()
            .map(|item| row(name(item), &item.estimate.cost)),
    );
    rows.push(row("total".to_owned(), &total));

    let is_shown = [
        true,
        true,
        total.download_bytes.is_some(),
        true,
        true,
        total.gpu_memory_bytes.is_some(),
    ];
    let mut lines = vec!["Estimates, which may be off by half:".to_owned()];
    lines.extend(aligned(&rows, is_shown));
    for item in &budget.items {
        if let Some(basis) = &item.estimate.basis {
            lines.push(format!("  {}: {}", name(item), words::printable(basis)));
        }
    }
    if budget
        .items
        .iter()
        .any(|item| item.estimate.cost.seconds.is_none())
    {
        lines.push(
            "  The total leaves out what is marked `?`, which cannot be known yet.".to_owned(),
        );
    }
    lines.join("\n")
}

fn row(name: String, cost: &Cost) -> [String; 6] {
    let unknown = || "?".to_owned();
    [
        name,
        cost.seconds.map_or_else(unknown, words::duration),
        cost.download_bytes.map(words::size).unwrap_or_default(),
        cost.bytes.map_or_else(unknown, words::size),
        cost.memory_bytes.map_or_else(unknown, words::size),
        cost.gpu_memory_bytes.map(words::size).unwrap_or_default(),
    ]
}

fn aligned(rows: &[[String; 6]], is_shown: [bool; 6]) -> Vec<String> {
    let mut lines = vec![String::new(); rows.len()];
    for column in (0..HEADER.len()).filter(|column| is_shown[*column]) {
        let width = rows
            .iter()
            .map(|row| measure_text_width(&row[column]))
            .max()
            .unwrap_or(0);
        let alignment = if column == 0 {
            Alignment::Left
        } else {
            Alignment::Right
        };
        for (line, row) in lines.iter_mut().zip(rows) {
            line.push_str("  ");
            line.push_str(&pad_str(&row[column], width, alignment, None));
        }
    }
    lines
        .iter()
        .map(|line| line.trim_end().to_owned())
        .collect()
}

/// Returns the steps' own warnings, and says if the work is unlikely to fit on this machine.
pub fn budget_warnings(budget: &Budget, free_disk_bytes: Option<u64>) -> Vec<String> {
    let mut warnings = Vec::new();
    // Variants would repeat the same advice, so the first step that has any speaks for all.
    if let Some(item) = budget
        .items
        .iter()
        .find(|item| item.estimate.warning.is_some())
    {
        warnings.extend(
            item.estimate
                .warning
                .iter()
                .map(|warning| format!("{}: {warning}", item.step)),
        );
    }
    let total = budget.total();
    let limits = [
        (
            total.bytes,
            free_disk_bytes,
            "disk space, and the store's disk has",
        ),
        (
            total.memory_bytes,
            HostMemory::read().map(|memory| memory.total_bytes),
            "memory, and this machine has",
        ),
    ];
    for (needed, available, resource) in limits {
        if let (Some(needed), Some(available)) = (needed, available)
            && needed > available
        {
            warnings.push(format!(
                "this may need {} of {resource} {}",
                words::size(needed),
                words::size(available)
            ));
        }
    }
    warnings
}
