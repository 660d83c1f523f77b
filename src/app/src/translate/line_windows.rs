//! Groups the lines of a stream as they arrive, in bounded memory.

use std::io::BufRead;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use pipe_formats::{Line, Lines};
use pipe_messages::Result;

/// How many lines for each thread are sorted by length and translated together.
const WINDOW_LINES_PER_THREAD: usize = 1024;
/// A longer line is cut before it waits in a window. The translator reads less, and says so.
const LONGEST_WAITING_LINE_BYTES: usize = 300 << 10;
/// How long to wait for another line before translating those that have come. A file or a pipe
/// delivers its next line sooner, and a person who types does not notice the wait.
const PATIENCE: Duration = Duration::from_millis(3);

/// An iterator over a stream. Each item is a window of consecutive lines.
pub struct LineWindows {
    lines: Receiver<Result<Line>>,
    window_lines: usize,
}

impl LineWindows {
    /// Starts a thread that reads ahead in `input`, which errors call `name`.
    ///
    /// `threads` is the number of threads that the translator computes on.
    pub fn new(input: impl BufRead + Send + 'static, name: &'static str, threads: usize) -> Self {
        let window_lines = WINDOW_LINES_PER_THREAD * threads;
        let (sender, lines) = mpsc::sync_channel(window_lines);
        thread::spawn(move || {
            for mut line in Lines::new(input, name) {
                if let Ok(Line { text, .. }) = &mut line {
                    text.truncate(text.floor_char_boundary(LONGEST_WAITING_LINE_BYTES));
                    text.shrink_to_fit();
                }
                // The stream has been dropped, so nobody wants the rest.
                if sender.send(line).is_err() {
                    break;
                }
            }
        });
        Self {
            lines,
            window_lines,
        }
    }

    /// Returns `first` together with the lines that follow it without a pause.
    fn window(&self, first: Result<Line>) -> Result<Vec<Line>> {
        let mut lines = vec![first?];
        while lines.len() < self.window_lines
            && let Ok(line) = self.lines.recv_timeout(PATIENCE)
        {
            lines.push(line?);
        }
        Ok(lines)
    }
}

impl Iterator for LineWindows {
    type Item = Result<Vec<Line>>;

    fn next(&mut self) -> Option<Self::Item> {
        let first = self.lines.recv().ok()?;
        Some(self.window(first))
    }
}
