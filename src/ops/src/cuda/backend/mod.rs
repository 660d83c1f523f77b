//! Implements [`Backend`] and its supertraits for [`Cuda`], with a file for each trait.

mod layers;
mod optimiser;
mod search;
mod storage;

use super::Cuda;
use crate::Backend;

impl Backend for Cuda {
    fn is_gpu(&self) -> bool {
        true
    }

    fn scope<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        work()
    }

    fn worker(&self, _number: usize) -> Self {
        self.clone()
    }

    #[cfg(feature = "nccl")]
    fn has_link(&self) -> bool {
        self.pool.device.queue().is_some()
    }

    #[cfg(feature = "nccl")]
    fn collective(
        &self,
        ranks: std::sync::Arc<dyn pipe_machine::Ranks>,
        length: usize,
        all_linked: bool,
    ) -> pipe_messages::Result<Box<dyn crate::Collective<Self::ParameterBuffer>>> {
        use super::nccl::Nccl;
        use crate::collective::ThroughHost;

        match self.pool.device.queue() {
            Some(queue) if all_linked => {
                Ok(Box::new(Nccl::join(ranks, queue, &self.pool, length)?))
            }
            _ => Ok(ThroughHost::boxed(ranks)),
        }
    }
}
