//! Builds the simulated GPU. The tests of other crates include this file.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The simulator's shared library. It lies beside the test programs, which all use the same copy.
pub static LIBRARY: LazyLock<PathBuf> = LazyLock::new(build_library);

fn build_library() -> PathBuf {
    let test_program = std::env::current_exe().unwrap();
    let library = test_program.with_file_name("simulator.so");
    let status = Command::new(build_script()).arg(&library).status().unwrap();
    assert!(status.success(), "the simulator needs a C++17 compiler");
    library
}

/// Looks upwards for the script, since the crates that include this file lie at different depths.
fn build_script() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .map(|folder| folder.join("src/ops/kernels/simulator/build"))
        .find(|script| script.exists())
        .unwrap()
}
