use super::*;

/// A `pipe` that a launcher or Slurm started, as `/proc` shows it.
pub struct Process(PathBuf);

impl Project {
    /// Those that run in its folder, with a variable such as `PMIX_RANK=1`.
    pub fn processes(&self, variable: &str) -> Vec<Process> {
        let leads_to =
            |link: PathBuf, path: &Path| fs::read_link(link).ok() == path.canonicalize().ok();
        let is_wanted = |folder: &PathBuf| {
            let variables = fs::read(folder.join("environ")).unwrap_or_default();
            leads_to(folder.join("cwd"), &self.path(""))
                && leads_to(folder.join("exe"), env!("CARGO_BIN_EXE_pipe").as_ref())
                && variables
                    .split(|byte| *byte == 0)
                    .any(|own| own == variable.as_bytes())
        };
        list("/proc".as_ref())
            .into_iter()
            .filter(is_wanted)
            .map(Process)
            .collect()
    }

    #[track_caller]
    pub fn process(&self, variable: &str) -> Process {
        self.processes(variable).pop().expect(variable)
    }
}

impl Process {
    pub fn signal(&self, name: &str) {
        live::signal(self.0.file_name().unwrap().display(), name);
    }

    /// The processor time that it has used, in hundredths of a second.
    #[cfg(feature = "mpi")]
    pub fn ticks(&self) -> u64 {
        let fields = fs::read_to_string(self.0.join("stat")).unwrap();
        fields
            .split(' ')
            .skip(13)
            .take(2)
            .map(|ticks| ticks.parse::<u64>().unwrap())
            .sum()
    }
}
