//! Bidirectional pretraining (Ding et al., 2021), in which a model first learns both directions.
//!
//! A reversed pair gets no tag, since the model can tell the direction from the source's language.

use pipe_model::Pair;

/// Returns the pairs, with the two sides of every second one exchanged.
pub fn reverse_every_second<'a>(pairs: &[Pair<'a>]) -> Vec<Pair<'a>> {
    let mut mixed = pairs.to_vec();
    for pair in mixed.iter_mut().skip(1).step_by(2) {
        std::mem::swap(&mut pair.source, &mut pair.target);
    }
    mixed
}
