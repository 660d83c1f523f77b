//! Watches and signals a command while it runs.

use std::fmt::Display;
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStderr, Command};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::answer::Answer;

/// This limit only keeps a broken build from hanging.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// A command that is still running. It is killed when it is dropped.
pub struct Live {
    child: Option<Child>,
    /// What the command has printed on stderr so far.
    stderr: Arc<Mutex<String>>,
    reader: Option<JoinHandle<()>>,
}

impl Live {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let pipe = child.stderr.take().unwrap();
        let stderr = Arc::default();
        let text = Arc::clone(&stderr);
        let reader = thread::spawn(move || collect_lines(pipe, &text));
        Self {
            child: Some(child),
            stderr,
            reader: Some(reader),
        }
    }

    /// Returns the process id.
    pub fn id(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    #[track_caller]
    pub fn wait_until(&self, condition: impl Fn() -> bool) {
        let start = Instant::now();
        while !condition() {
            assert!(
                start.elapsed() < LONGEST_WAIT,
                "still waiting: {}",
                self.stderr.lock().unwrap()
            );
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits until the command has printed `words` on stderr.
    #[track_caller]
    pub fn wait_for(&self, words: &str) {
        self.wait_until(|| self.stderr.lock().unwrap().contains(words));
    }

    /// Returns what the command has printed on stderr so far.
    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    /// Sends a signal, named as `kill -s` takes it.
    pub fn signal(&self, name: &str) {
        signal(self.id(), name);
    }

    /// Sends SIGKILL, and waits for the command to end.
    pub fn kill(mut self) -> Answer {
        self.child.as_mut().unwrap().kill().unwrap();
        self.finish()
    }

    /// Waits for the command to end.
    pub fn finish(mut self) -> Answer {
        let child = self.child.take().unwrap();
        let mut output = child.wait_with_output().unwrap();
        self.reader.take().unwrap().join().unwrap();
        output.stderr = self.stderr.lock().unwrap().clone().into_bytes();
        Answer::new("a live command", output)
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        // The command may have ended already, so errors mean nothing here.
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

fn collect_lines(pipe: ChildStderr, text: &Mutex<String>) {
    for line in BufReader::new(pipe).lines() {
        let mut text = text.lock().unwrap();
        text.push_str(&line.unwrap());
        text.push('\n');
    }
}

/// Sends a signal, named as `kill -s` takes it, to the process with that id.
pub fn signal(process: impl Display, name: &str) {
    let script = format!("kill -s {name} {process}");
    let status = Command::new("sh").args(["-c", &script]).status().unwrap();
    assert!(status.success());
}
