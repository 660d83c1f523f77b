//! Sums a gradient over the ranks in buckets, each as soon as the backward pass has left it behind.

use std::ops::Range;

use pipe_messages::Result;
use pipe_ops::Collective;

use crate::layout::Layout;

/// 25 MB. A small model still has about `FEWEST`.
const MOST_VALUES: usize = 25 << 18;
const FEWEST: usize = 8;

pub struct Buckets<ParameterBuffer> {
    collective: Box<dyn Collective<ParameterBuffer>>,
    /// In the order in which they are complete. Each has the offset that the backward pass must reach for that.
    parts: Vec<(usize, Range<usize>)>,
    started: usize,
}

impl<ParameterBuffer> Buckets<ParameterBuffer> {
    pub fn new(
        collective: Box<dyn Collective<ParameterBuffer>>,
        layout: &Layout,
        trained: &[Range<usize>],
    ) -> Self {
        let (size, layers) = (
            layout.length.div_ceil(FEWEST).min(MOST_VALUES),
            layout.layers(),
        );
        let within = |span: Range<usize>| {
            let runs = trained
                .iter()
                .rev()
                .map(move |run| run.start.max(span.start)..run.end.min(span.end));
            runs.flat_map(move |run| {
                run.clone()
                    .step_by(size)
                    .rev()
                    .map(move |start| start..run.end.min(start + size))
            })
        };
        // The embeddings get the last of their gradient at the very end.
        let last = within(0..layers.start)
            .chain(within(layers.end..layout.length))
            .map(|part| (0, part));
        Self {
            collective,
            parts: within(layers.clone())
                .map(|part| (part.start, part))
                .chain(last)
                .collect(),
            started: 0,
        }
    }

    /// The layers' gradients are complete from `offset` on. A pass that starts again may say so again.
    pub fn reached(&mut self, gradients: &ParameterBuffer, offset: usize) -> Result<()> {
        while let Some((_, part)) = self
            .parts
            .get(self.started)
            .filter(|(needed, _)| offset <= *needed)
        {
            self.collective.start(gradients, part.clone())?;
            self.started += 1;
        }
        Ok(())
    }

    pub fn finish(&mut self, gradients: &mut ParameterBuffer) -> Result<()> {
        self.reached(gradients, 0)?;
        self.started = 0;
        self.collective.finish(gradients)
    }
}
