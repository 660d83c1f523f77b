//! Builds the simulated GPU. The tests of other crates include this file.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// It lies beside the test programs, which share it.
pub static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let roots = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let script = roots
        .map(|root| root.join("src/ops/kernels/simulator/build"))
        .find(|path| path.exists())
        .unwrap();
    let library = std::env::current_exe()
        .unwrap()
        .with_file_name("simulator.so");
    assert!(
        Command::new(script)
            .arg(&library)
            .status()
            .unwrap()
            .success(),
        "the simulator needs a C++17 compiler"
    );
    library
});
