//! Sends the weights and Adam's moments from rank 0 to the other ranks, at the start of a
//! data-parallel training.

use std::fmt::Display;
use std::io::Read;

use pipe_machine::Ranks;
use pipe_messages::{Error, Result};

/// A vector goes in several messages, so that no rank needs a second copy of all of it.
const VALUES_PER_MESSAGE: usize = 1 << 22;

/// Sends `values` from rank 0. Every other rank must call [`receive_vector`].
pub fn broadcast_vector(ranks: &dyn Ranks, values: &[f32]) {
    for chunk in values.chunks(VALUES_PER_MESSAGE) {
        ranks.broadcast(bytemuck::cast_slice(chunk).to_vec());
    }
}

/// Fills `values` with the vector that rank 0 passes to [`broadcast_vector`].
pub fn receive_vector(ranks: &dyn Ranks, values: &mut [f32]) -> Result<()> {
    for chunk in values.chunks_mut(VALUES_PER_MESSAGE) {
        let message = ranks.receive();
        let bytes = bytemuck::cast_slice_mut::<f32, u8>(chunk);
        message
            .as_slice()
            .read_exact(bytes)
            .map_err(unreadable_message)?;
    }
    Ok(())
}

/// Returns the error for a message of rank 0 that does not have the expected form.
pub fn unreadable_message(cause: impl Display) -> Error {
    Error::failure(format!("cannot understand rank 0: {cause}"))
        .remedy("run the same pipe on every host")
}
