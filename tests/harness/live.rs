use std::fmt::Display;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::Answer;

/// A command that is still running. It is killed when it is dropped.
pub struct Live {
    child: Option<Child>,
    stderr: Arc<Mutex<String>>,
    reader: Option<JoinHandle<()>>,
}

impl Live {
    pub fn start(mut command: Command) -> Self {
        let (mut child, stderr) = (command.spawn().unwrap(), Arc::<Mutex<String>>::default());
        let (lines, log) = (
            BufReader::new(child.stderr.take().unwrap()).lines(),
            Arc::clone(&stderr),
        );
        let reader = std::thread::spawn(move || {
            lines.for_each(|line| *log.lock().unwrap() += &(line.unwrap() + "\n"))
        });
        Self {
            child: Some(child),
            stderr,
            reader: Some(reader),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    /// The limit only keeps a broken build from hanging.
    #[track_caller]
    pub fn wait_until(&self, holds: impl Fn() -> bool) {
        let start = Instant::now();
        while !holds() {
            assert!(
                start.elapsed() < Duration::from_secs(120),
                "still waiting: {}",
                self.stderr.lock().unwrap()
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    #[track_caller]
    pub fn wait_for(&self, words: &str) {
        self.wait_until(|| self.stderr.lock().unwrap().contains(words));
    }

    pub fn signal(&self, name: &str) {
        signal(self.id(), name);
    }

    pub fn kill(mut self) -> Answer {
        self.child.as_mut().unwrap().kill().unwrap();
        self.finish()
    }

    pub fn finish(mut self) -> Answer {
        let mut output = self.child.take().unwrap().wait_with_output().unwrap();
        self.reader.take().unwrap().join().unwrap();
        output.stderr = self.stderr.lock().unwrap().clone().into_bytes();
        Answer::new("a live command", output)
    }
}

pub fn signal(process: impl Display, name: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -s {name} {process}")])
            .status()
            .unwrap()
            .success()
    );
}

impl Drop for Live {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            drop(child.kill().and_then(|()| child.wait()));
        }
    }
}
