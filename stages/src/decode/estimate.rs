//! Estimates the time, memory and disk of a `decode` step.

use pipe_contract::{Estimate, EstimateRequest};
use pipe_messages::Result;
use pipe_model::{Decoding, Processor};

use super::settings::Decode;
use crate::estimate::{TextSize, cost, measure_model};

/// Returns the step's cost, and describes its translations.
pub fn estimate(settings: &Decode, request: &EstimateRequest) -> Result<Estimate> {
    let Some(text) = request.input("text", TextSize::measure) else {
        return Ok(Estimate::default());
    };
    let mut estimate = Estimate::default().with_output("translations", text);
    let Some(config) = request.input("model", measure_model) else {
        return Ok(estimate);
    };
    let decoding = Decoding {
        sentences: text.pairs,
        sentence_length: text.sentence_length(config.vocab_size),
        beam: settings.effective_beam(),
    };
    let processor = Processor::new(request.assumptions, Some(settings.precision))?;
    // The members of an ensemble are taken to be of one size.
    let members = (1 + settings.ensemble.len()) as f64;
    let seconds = members * processor.decoding_seconds(&config, &decoding)?;
    let mut memory = processor.decoding_memory(&config, &decoding);
    match &mut memory.gpu_bytes {
        Some(gpu_bytes) => *gpu_bytes *= members,
        None => memory.host_bytes *= members,
    }
    estimate.cost = cost(seconds, 1.4 * text.bytes, memory);
    Ok(estimate)
}
