//! Implements [`Backend`] and its supertraits for [`Portable`], with a file for each trait.

mod layers;
mod optimiser;
mod search;
mod storage;

use super::Portable;
use crate::Backend;

impl Backend for Portable {
    fn is_gpu(&self) -> bool {
        self.device.is_cuda()
    }

    fn scope<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        work()
    }

    fn worker(&self, _number: usize) -> Self {
        self.clone()
    }
}
