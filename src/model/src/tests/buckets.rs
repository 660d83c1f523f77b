//! When the buckets of a gradient are handed to the all-reduce.

use std::ops::Range;
use std::sync::mpsc::{self, Sender};

use pipe_messages::Result;
use pipe_ops::{Collective, Cpu, Gradients, Storage};

use super::tiny_models::{REGULARISATION, configs, cpu, noisy_model, sentences, whole_batch};
use crate::Config;
use crate::buckets::Buckets;
use crate::transformer::Transformer;

/// A collective that sums nothing, and reports each bucket that it is handed.
struct Recorder(Sender<StartedSum>);

struct StartedSum {
    range: Range<usize>,
    /// The whole gradient as it stood when the sum was started.
    gradient: Vec<f32>,
}

impl Collective<Gradients<Cpu>> for Recorder {
    fn name(&self) -> &'static str {
        "recorder"
    }

    fn start(&mut self, gradients: &Gradients<Cpu>, range: Range<usize>) -> Result<()> {
        let gradient = gradients.to_vec();
        self.0.send(StartedSum { range, gradient }).unwrap();
        Ok(())
    }

    fn finish(&mut self, _: &mut Gradients<Cpu>) -> Result<()> {
        Ok(())
    }
}

/// Runs one backward pass, and returns its gradient and the sums that it started.
fn record_backward_pass(model: &Transformer<Cpu>) -> (Vec<f32>, Vec<StartedSum>) {
    let (sender, receiver) = mpsc::channel();
    let everything = 0..model.layout.length;
    let trained = std::slice::from_ref(&everything);
    let mut buckets = Buckets::new(Box::new(Recorder(sender)), &model.layout, trained);
    let mut gradients = model
        .backend
        .buffer(model.layout.length, |_| Ok(()))
        .unwrap();

    let batch = whole_batch(&sentences(8, 1), &model.config);
    let micro_batch = &batch.micro_batches()[0];
    let pass = model.pass(&model.backend, REGULARISATION);
    let freezing = model.layout.freeze(&[]).unwrap();
    pass.add_gradient(
        micro_batch,
        1.0,
        &freezing,
        &mut gradients,
        Some(&mut buckets),
    )
    .unwrap();
    buckets.finish(&mut gradients).unwrap();
    (gradients.to_vec(), receiver.try_iter().collect())
}

#[test]
fn buckets_leave_complete_while_the_backward_pass_goes_on_and_cover_each_value_once() {
    for config in configs() {
        // The layers must outweigh the learned positions, as they do in a real model.
        let config = Config {
            d_ff: 900,
            ..config
        };
        let model = noisy_model(cpu(1), &config);
        let (gradient, sums) = record_backward_pass(&model);

        for sum in &sums {
            assert!(sum.gradient[sum.range.clone()] == gradient[sum.range.clone()]);
        }

        // The first layer is the last to get its gradient.
        let first_layer = model.layout.layers().start;
        assert!(gradient[first_layer] != 0.0);
        let early = sums
            .iter()
            .filter(|sum| sum.gradient[first_layer] == 0.0)
            .count();
        assert!(early >= 3, "{early} of {}", sums.len());

        let mut covered: Vec<_> = sums.iter().flat_map(|sum| sum.range.clone()).collect();
        covered.sort_unstable();
        assert!(covered.into_iter().eq(0..model.layout.length));
    }
}
