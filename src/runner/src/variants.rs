//! A pipeline file's `[variants]`, and one training for each seed: each gives a pipeline of its own.

use pipe_contract::StageKind;
use pipe_hash::keyed;
use pipe_messages::{Error, Result, words};
use serde_json::Value;

use crate::definition::Definition;
use crate::pipeline::{Header, Identity};
use crate::{Pipeline, toml_tree};

const TABLE: &str = "variants";

/// A pipeline as it is written, with its variants.
pub struct Family {
    identity: Identity,
    base: Definition,
    /// By name, in the order in which they are written.
    variants: Vec<(String, Definition)>,
    /// They come after a variant's own settings.
    overrides: Vec<Definition>,
    stages: &'static [StageKind],
    /// Whether its members are scaled down to a trial.
    pub smoke: bool,
}

impl Family {
    /// What the pipeline without a variant is called.
    pub const BASE: &str = "base";

    pub(crate) fn new(
        identity: Identity,
        mut base: Definition,
        overrides: Vec<Definition>,
        stages: &'static [StageKind],
    ) -> Result<Self> {
        let (of_variants, overrides): (Vec<_>, Vec<_>) = overrides
            .into_iter()
            .partition(|one| one.tables.contains_key(TABLE));
        of_variants
            .into_iter()
            .try_for_each(|one| base.overlay(one))?;
        let tables = match base.tables.remove(TABLE) {
            None => Default::default(),
            Some(Value::Object(tables)) => tables,
            Some(_) => return Err(base.error(TABLE, "expected a table")),
        };
        let mut variants = Vec::new();
        for (name, value) in tables {
            let path = format!("{TABLE}.{name}");
            match value {
                _ if name == Self::BASE => {
                    return Err(base.error(&path, "this name stands for the pipeline itself"));
                }
                _ if !words::is_name(&name) => {
                    return Err(base.error(&path, "a name has only letters, digits, `_` and `-`"));
                }
                Value::Object(tables) if !tables.contains_key(TABLE) => {
                    let below = base.origins.iter().filter_map(|(key, origin)| {
                        Some((
                            key.strip_prefix(&path)?.strip_prefix('.')?.to_owned(),
                            origin.clone(),
                        ))
                    });
                    variants.push((
                        name,
                        Definition {
                            tables,
                            origins: below.collect(),
                        },
                    ));
                }
                _ => {
                    return Err(base
                        .error(&path, "expected a table of steps' settings")
                        .remedy("write train.dropout = 0.3 under it"));
                }
            }
        }
        variants.sort_by_key(|(name, _)| {
            base.origin(&format!("{TABLE}.{name}"))
                .map(|origin| origin.line.unwrap_or(usize::MAX))
        });
        base.origins
            .retain(|key, _| key.split('.').next() != Some(TABLE));
        Ok(Self {
            identity,
            base,
            variants,
            overrides,
            stages,
            smoke: false,
        })
    }

    /// The base, or the one variant that a run's id stands for.
    pub fn first(&self) -> &str {
        self.identity.variant.as_deref().unwrap_or(Self::BASE)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        [self.first()]
            .into_iter()
            .chain(self.variants.iter().map(|(name, _)| name.as_str()))
    }

    /// Each variant with each seed. No variants means all, and no seeds the pipeline's own.
    pub fn members(&self, variants: &[String], seeds: &[u64]) -> Result<Vec<Pipeline>> {
        let names: Vec<&str> = if variants.is_empty() {
            self.names().collect()
        } else {
            variants.iter().map(String::as_str).collect()
        };
        let seeds: Vec<_> = if seeds.is_empty() {
            vec![None]
        } else {
            seeds.iter().copied().map(Some).collect()
        };
        let mut wanted = Vec::new();
        for member in names
            .into_iter()
            .flat_map(|name| seeds.iter().map(move |seed| (name, *seed)))
        {
            wanted.extend((!wanted.contains(&member)).then_some(member));
        }
        wanted
            .into_iter()
            .map(|(name, seed)| self.member(name, seed))
            .collect()
    }

    /// Drops the published figures of a pipeline that another extends.
    pub(crate) fn forget_published(definition: &mut Definition) {
        Header::forget(definition, "published");
        let variants = definition
            .tables
            .get_mut(TABLE)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten();
        for header in
            variants.filter_map(|(_, variant)| variant.get_mut("pipeline")?.as_object_mut())
        {
            header.remove("published");
        }
    }

    pub fn member(&self, variant: &str, seed: Option<u64>) -> Result<Pipeline> {
        let (mut identity, mut definition) = (self.identity.clone(), self.base.clone());
        if variant != self.first() {
            let (_, own) = self
                .variants
                .iter()
                .find(|(name, _)| name == variant)
                .ok_or_else(|| {
                    Error::usage(format!(
                        "{} has no variant `{}`",
                        identity.name,
                        words::printable(variant)
                    ))
                    .remedy(words::suggest(variant, self.names()))
                })?;
            Header::forget(&mut definition, "published");
            definition.overlay(own.clone())?;
            (identity.variant, identity.recorded) = (Some(variant.to_owned()), None);
        }
        if !self.identity.overrides.is_empty() {
            Header::forget(&mut definition, "published");
        }
        let label = identity.variant.clone();
        let placed = |error: Error| match &label {
            Some(name) => error.within(format_args!("variant {name}")),
            None => error,
        };
        self.overrides
            .iter()
            .try_for_each(|one| definition.overlay(one.clone()))
            .map_err(placed)?;
        if let Some(seed) = seed.filter(|_| seed != identity.seed) {
            let unseeded =
                Pipeline::new(identity.clone(), definition.clone(), self.stages).map_err(placed)?;
            let mut seeded = unseeded
                .steps
                .iter()
                .filter(|step| step.stage.is_seeded())
                .peekable();
            if seeded.peek().is_none() {
                return Err(placed(Error::usage(format!(
                    "no step of {} takes a seed",
                    identity.name
                ))));
            }
            for step in seeded {
                definition.overlay(toml_tree::parse_override(
                    &format!("\"{}\".seed={seed}", step.name),
                    ".".as_ref(),
                )?)?;
            }
            (identity.seed, identity.recorded) = (Some(seed), None);
        }
        if self.smoke && !identity.smoke {
            let whole =
                Pipeline::new(identity.clone(), definition.clone(), self.stages).map_err(placed)?;
            let changes = whole
                .steps
                .iter()
                .map(|step| (step.name.clone(), step.stage.smoke_settings()));
            let Value::Object(tables) = keyed(&changes.collect::<Value>()) else {
                unreachable!("pairs make an object")
            };
            definition.overlay(Definition {
                tables,
                ..Definition::default()
            })?;
            Header::forget(&mut definition, "published");
            (identity.smoke, identity.recorded) = (true, None);
        }
        Pipeline::new(identity, definition, self.stages).map_err(placed)
    }
}
