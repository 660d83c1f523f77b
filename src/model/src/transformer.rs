//! A model, or an ensemble of models, with its weights loaded onto a back end.

use pipe_messages::Result;
use pipe_ops::{Backend, Weights};

use crate::config::Config;
use crate::folder::ModelFolder;
use crate::layout::Layout;
use crate::pass::Pass;
use crate::regularisation::Regularisation;
use crate::shortlist::Shortlist;

/// A model on a back end. In an ensemble, the public fields are those of the first member.
pub struct Transformer<B: Backend> {
    pub backend: B,
    pub config: Config,
    pub layout: Layout,
    pub weights: Weights<B>,
    /// If this is set, a beam search offers each sentence only the tokens that it lists.
    pub shortlist: Option<Shortlist>,
    other_members: Vec<Member<B>>,
}

struct Member<B: Backend> {
    layout: Layout,
    weights: Weights<B>,
}

impl<B: Backend> Member<B> {
    fn load(
        backend: &B,
        config: &Config,
        fill: impl FnOnce(&Layout, &mut [f32]) -> Result<()>,
    ) -> Result<Self> {
        let layout = Layout::new(config);
        let values = backend.buffer(layout.length, |values| fill(&layout, values))?;
        Self::packed(backend, layout, values)
    }

    fn packed(backend: &B, layout: Layout, values: B::ParameterBuffer) -> Result<Self> {
        let mut weights = Weights {
            values,
            packed: B::Packed::default(),
        };
        backend.pack(&mut weights, &layout.matrices())?;
        Ok(Self { layout, weights })
    }
}

impl<B: Backend> Transformer<B> {
    /// Returns a model whose parameters `fill` writes.
    pub fn new(
        backend: B,
        config: Config,
        fill: impl FnOnce(&Layout, &mut [f32]) -> Result<()>,
    ) -> Result<Self> {
        let member = Member::load(&backend, &config, fill)?;
        Ok(Self::of_member(backend, config, member))
    }

    /// Returns a model whose parameters are all zero.
    pub fn zeros(backend: B, config: Config) -> Result<Self> {
        let layout = Layout::new(&config);
        let values = backend.zeros(layout.length)?;
        let member = Member::packed(&backend, layout, values)?;
        Ok(Self::of_member(backend, config, member))
    }

    fn of_member(backend: B, config: Config, member: Member<B>) -> Self {
        Self {
            backend,
            config,
            layout: member.layout,
            weights: member.weights,
            shortlist: None,
            other_members: Vec::new(),
        }
    }

    /// Loads the model in `folder`.
    pub fn read(backend: B, folder: &ModelFolder) -> Result<Self> {
        let fill = |layout: &Layout, values: &mut [f32]| folder.read_weights(layout, values);
        Self::new(backend, folder.config.clone(), fill)
    }

    /// Loads the models in one or more `folders` as an ensemble. They must share a vocabulary.
    pub fn ensemble(backend: B, folders: &[ModelFolder]) -> Result<Self> {
        let mut ensemble = Self::read(backend, &folders[0])?;
        for folder in &folders[1..] {
            let fill = |layout: &Layout, values: &mut [f32]| folder.read_weights(layout, values);
            ensemble.join(&folder.config, fill)?;
        }
        Ok(ensemble)
    }

    /// Adds a member to the ensemble, whose parameters `fill` writes.
    pub fn join(
        &mut self,
        config: &Config,
        fill: impl FnOnce(&Layout, &mut [f32]) -> Result<()>,
    ) -> Result<()> {
        let member = Member::load(&self.backend, config, fill)?;
        self.other_members.push(member);
        Ok(())
    }

    /// Prepares to run the first member on `backend`, which is the model's own or one of its
    /// workers.
    pub fn pass<'a>(&'a self, backend: &'a B, regularisation: Regularisation) -> Pass<'a, B> {
        Pass {
            backend,
            layout: &self.layout,
            weights: &self.weights,
            regularisation,
        }
    }

    /// Prepares to run every member on `backend`, with no dropout.
    pub fn member_passes<'a>(&'a self, backend: &'a B) -> Vec<Pass<'a, B>> {
        let regularisation = Regularisation::default();
        let mut passes = vec![self.pass(backend, regularisation)];
        for Member { layout, weights } in &self.other_members {
            passes.push(Pass {
                backend,
                layout,
                weights,
                regularisation,
            });
        }
        passes
    }
}
