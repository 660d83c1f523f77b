//! Numbers the places where the network applies dropout, so that each has masks of its own.
//!
//! The masks follow from these numbers, so changing them changes the result of every training.

/// The encoder or the decoder.
#[derive(Clone, Copy)]
pub enum Side {
    Encoder = 0,
    Decoder = 1,
}

impl Side {
    /// Returns the word that starts the names of this side's tensors.
    pub fn name(self) -> &'static str {
        match self {
            Self::Encoder => "encoder",
            Self::Decoder => "decoder",
        }
    }
}

/// The number of one place where dropout is applied. It is even in the encoder and odd in the
/// decoder.
#[derive(Clone, Copy)]
pub struct DropoutSite(pub u64);

impl DropoutSite {
    /// Returns the site after one side's embeddings.
    pub fn of_embeddings(side: Side) -> Self {
        Self::on(side, 0)
    }

    fn on(side: Side, index: u64) -> Self {
        Self(2 * index + side as u64)
    }
}

/// The two sites of a sub-layer.
pub struct SublayerSites {
    /// The site within the branch: its attention weights, or its activations.
    pub inner: DropoutSite,
    /// The site after the branch, before the residual is added.
    pub output: DropoutSite,
}

/// Hands out the sites of one side's sub-layers, in their order.
pub struct DropoutSites {
    side: Side,
    sublayers: u64,
}

impl DropoutSites {
    /// The inner sites are counted from here, far above all others.
    const FIRST_INNER_INDEX: u64 = 1 << 31;

    /// Starts at the side's first sub-layer.
    pub fn new(side: Side) -> Self {
        Self { side, sublayers: 0 }
    }

    /// Returns the sites of the next sub-layer.
    pub fn next_sublayer(&mut self) -> SublayerSites {
        let index = self.sublayers;
        self.sublayers += 1;
        SublayerSites {
            inner: DropoutSite::on(self.side, Self::FIRST_INNER_INDEX + index),
            // The embeddings have index 0.
            output: DropoutSite::on(self.side, 1 + index),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_numbers_are_those_that_saved_trainings_resume_with() {
        assert_eq!(DropoutSite::of_embeddings(Side::Encoder).0, 0);
        assert_eq!(DropoutSite::of_embeddings(Side::Decoder).0, 1);

        let mut sites = DropoutSites::new(Side::Decoder);
        for (inner, output) in [(0x1_0000_0001, 3), (0x1_0000_0003, 5)] {
            let next = sites.next_sublayer();
            assert_eq!(next.inner.0, inner);
            assert_eq!(next.output.0, output);
        }
    }
}
