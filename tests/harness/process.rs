//! Finds the `pipe` processes that `mpirun` or Slurm started, through `/proc`.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::list;
use super::live;
use super::project::Project;

/// A running `pipe` that is not the test's own child.
pub struct Process {
    /// The process's folder in `/proc`.
    folder: PathBuf,
}

impl Project {
    /// Returns each `pipe` that runs in the project with a `variable` such as `PMIX_RANK=1`.
    pub fn processes(&self, variable: &str) -> Vec<Process> {
        let mut found = Vec::new();
        for folder in list(Path::new("/proc")) {
            let process = Process { folder };
            if process.is_pipe_in(&self.path("")) && process.has_variable(variable) {
                found.push(process);
            }
        }
        found
    }

    /// Returns one of [`Self::processes`], which must exist.
    #[track_caller]
    pub fn process(&self, variable: &str) -> Process {
        self.processes(variable).pop().expect(variable)
    }
}

impl Process {
    fn is_pipe_in(&self, folder: &Path) -> bool {
        let program = Path::new(env!("CARGO_BIN_EXE_pipe"));
        self.links_to("cwd", folder) && self.links_to("exe", program)
    }

    fn links_to(&self, link: &str, path: &Path) -> bool {
        fs::read_link(self.folder.join(link)).ok() == path.canonicalize().ok()
    }

    fn has_variable(&self, variable: &str) -> bool {
        let environment = fs::read(self.folder.join("environ")).unwrap_or_default();
        let mut variables = environment.split(|byte| *byte == 0);
        variables.any(|found| found == variable.as_bytes())
    }

    /// Sends a signal, named as `kill -s` takes it.
    pub fn signal(&self, name: &str) {
        let id = self.folder.file_name().unwrap();
        live::signal(id.display(), name);
    }

    /// Returns the processor time that the process has used, in hundredths of a second.
    #[cfg(feature = "mpi")]
    pub fn ticks(&self) -> u64 {
        let stat = fs::read_to_string(self.folder.join("stat")).unwrap();
        let fields: Vec<_> = stat.split(' ').collect();
        let user_ticks: u64 = fields[13].parse().unwrap();
        let system_ticks: u64 = fields[14].parse().unwrap();
        user_ticks + system_ticks
    }
}
