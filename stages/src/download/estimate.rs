//! Estimates a download from the sizes that the pipeline states, and from the files in the mirror.

use pipe_contract::{Cost, Estimate, EstimateRequest};
use pipe_messages::{Result, words};

use super::mirror::Mirror;
use super::settings::Download;
use crate::estimate::{DISK_BYTES_PER_SECOND, FileSize, host_cost};

/// The network cannot be timed without using it, so its speed is assumed.
const NETWORK_BYTES_PER_SECOND: u64 = 10_000_000;

/// Estimates the step. Its cost is unknown if the size of any file is.
pub fn estimate(download: &Download, request: &EstimateRequest) -> Result<Estimate> {
    let mirror = match &request.assumptions.machine.mirror {
        Some(folder) => Mirror::open(folder)?,
        None => Mirror::default(),
    };
    let mut estimate = Estimate::default();
    let mut mirror_bytes: u64 = 0;
    let mut network_bytes: u64 = 0;
    let mut all_sizes_are_known = true;
    for (name, remote) in &download.files {
        let size = match mirror.candidates(remote).next() {
            Some(path) => FileSize::measure(path)?,
            None => FileSize {
                bytes: remote.bytes,
                path: None,
            },
        };
        match size.bytes {
            Some(bytes) if size.path.is_some() => mirror_bytes = mirror_bytes.saturating_add(bytes),
            Some(bytes) => network_bytes = network_bytes.saturating_add(bytes),
            None => all_sizes_are_known = false,
        }
        estimate = estimate.with_output(name, size);
    }
    if !all_sizes_are_known {
        return Ok(estimate);
    }
    let bytes = mirror_bytes as f64 + network_bytes as f64;
    let disk_seconds = bytes / DISK_BYTES_PER_SECOND;
    let network_seconds = network_bytes as f64 / NETWORK_BYTES_PER_SECOND as f64;
    let seconds = disk_seconds + network_seconds;
    estimate.cost = Cost {
        download_bytes: Some(network_bytes),
        ..host_cost(seconds, bytes, 0.0)
    };
    if network_bytes > 0 {
        estimate.basis = Some(format!(
            "the network is assumed to bring {} a second",
            words::size(NETWORK_BYTES_PER_SECOND)
        ));
    }
    Ok(estimate)
}
