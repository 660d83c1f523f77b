//! Makes a pipeline of its own for each of a file's `[variants]`, and for each seed.
//!
//! The rest of the runner sees one of these at a time. They share steps through the cache alone.

use std::collections::BTreeMap;
use std::path::Path;

use pipe_contract::StageKind;
use pipe_hash::keyed;
use pipe_messages::{Error, Result, words};
use serde_json::{Map, Value};

use super::checked::Pipeline;
use super::identity::{BASE_VARIANT, Identity, Unchecked};
use crate::definition::{Definition, HEADER_TABLE, VARIANTS_TABLE, parse_override};

/// The setting of `[pipeline]` that holds a paper's scores. They hold only for the settings beside
/// which they were written, so every change of those removes it.
const PUBLISHED: &str = "published";

/// A pipeline as it was written, with its variants. Each variant and seed is a *member*.
pub struct Family {
    identity: Identity,
    /// The settings without any variant.
    base: Definition,
    /// The variants, in the order in which they were written.
    variants: Vec<Variant>,
    /// The arguments of `--set`, which are applied after a variant's own settings.
    overrides: Vec<Definition>,
    stages: &'static [StageKind],
    /// Whether the members are scaled down to a smoke test.
    pub smoke: bool,
}

/// A named set of changes to the base.
struct Variant {
    name: String,
    changes: Definition,
}

impl Family {
    /// The name that stands for the pipeline without any variant.
    pub const BASE: &str = BASE_VARIANT;

    /// Separates a pipeline's variants from its base. No member is checked yet.
    pub(crate) fn new(
        unchecked: Unchecked,
        overrides: Vec<Definition>,
        stages: &'static [StageKind],
    ) -> Result<Self> {
        let mut base = unchecked.definition;
        let mut member_overrides = Vec::new();
        for setting in overrides {
            // `--set variants.NAME.…` edits a variant, so it is applied before they are separated.
            if setting.tables.contains_key(VARIANTS_TABLE) {
                base.overlay(setting)?;
            } else {
                member_overrides.push(setting);
            }
        }
        let variants = take_variants(&mut base)?;
        Ok(Self {
            identity: unchecked.identity,
            base,
            variants,
            overrides: member_overrides,
            stages,
            smoke: false,
        })
    }

    /// Returns the name of the default variant. That is [`Self::BASE`], unless the family was
    /// loaded from an earlier run of another variant.
    pub fn first(&self) -> &str {
        self.identity.variant_name()
    }

    /// Returns the names of all variants, starting with [`Self::first`].
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let others = self.variants.iter().map(|variant| variant.name.as_str());
        std::iter::once(self.first()).chain(others)
    }

    /// Returns each of the `variants` with each of the `seeds`, once. An empty list of variants
    /// means all of them, and an empty list of seeds means the pipeline's own seed.
    pub fn members(&self, variants: &[String], seeds: &[u64]) -> Result<Vec<Pipeline>> {
        let variants = if variants.is_empty() {
            without_repeats(self.names())
        } else {
            without_repeats(variants.iter().map(String::as_str))
        };
        let seeds = if seeds.is_empty() {
            vec![None]
        } else {
            without_repeats(seeds.iter().copied().map(Some))
        };
        let mut members = Vec::new();
        for variant in variants {
            for &seed in &seeds {
                members.push(self.member(variant, seed)?);
            }
        }
        Ok(members)
    }

    /// Checks and returns one variant. A `seed` replaces that of every step that has one.
    pub fn member(&self, variant: &str, seed: Option<u64>) -> Result<Pipeline> {
        let mut member = Unchecked {
            identity: self.identity.clone(),
            definition: self.base.clone(),
        };
        if variant != self.first() {
            self.apply_variant(&mut member, variant)?;
        }
        self.apply_overrides(&mut member)?;
        if let Some(seed) = seed
            && member.identity.seed != Some(seed)
        {
            self.apply_seed(&mut member, seed)?;
        }
        if self.smoke && !member.identity.smoke {
            self.apply_smoke(&mut member)?;
        }
        self.check(&member)
    }

    fn apply_variant(&self, member: &mut Unchecked, name: &str) -> Result<()> {
        let Some(variant) = self.variants.iter().find(|variant| variant.name == name) else {
            let shown = words::printable(name);
            let message = format!("{} has no variant `{shown}`", self.identity.name);
            return Err(Error::usage(message).remedy(words::suggest(name, self.names())));
        };
        member.definition.remove_from_header(PUBLISHED);
        member.definition.overlay(variant.changes.clone())?;
        member.identity.variant = Some(name.to_owned());
        member.identity.recorded = None;
        Ok(())
    }

    fn apply_overrides(&self, member: &mut Unchecked) -> Result<()> {
        if !self.identity.overrides.is_empty() {
            member.definition.remove_from_header(PUBLISHED);
        }
        for setting in &self.overrides {
            let applied = member.definition.overlay(setting.clone());
            applied.map_err(|error| within_variant(&member.identity, error))?;
        }
        Ok(())
    }

    fn apply_seed(&self, member: &mut Unchecked, seed: u64) -> Result<()> {
        // Only a configured stage can say whether it takes a seed.
        let mut steps = self.check(member)?.steps;
        steps.retain(|step| step.stage.is_seeded());
        if steps.is_empty() {
            let message = format!("no step of {} takes a seed", member.identity.name);
            return Err(within_variant(&member.identity, Error::usage(message)));
        }
        for step in steps {
            let written = format!("\"{}\".seed={seed}", step.name);
            let setting = parse_override(&written, Path::new("."))?;
            member.definition.overlay(setting)?;
        }
        member.identity.seed = Some(seed);
        member.identity.recorded = None;
        Ok(())
    }

    fn apply_smoke(&self, member: &mut Unchecked) -> Result<()> {
        let mut changes = Definition::default();
        for step in self.check(member)?.steps {
            let settings = step.stage.smoke_settings();
            if !settings.is_null() {
                changes.tables.insert(step.name, keyed(&settings));
            }
        }
        member.definition.overlay(changes)?;
        member.definition.remove_from_header(PUBLISHED);
        member.identity.smoke = true;
        member.identity.recorded = None;
        Ok(())
    }

    fn check(&self, member: &Unchecked) -> Result<Pipeline> {
        Pipeline::check(member, self.stages)
            .map_err(|error| within_variant(&member.identity, error))
    }
}

/// Removes the published scores of a pipeline and of all its variants, as `extends` does.
pub fn remove_published_scores(definition: &mut Definition) {
    definition.remove_from_header(PUBLISHED);
    if let Some(Value::Object(variants)) = definition.tables.get_mut(VARIANTS_TABLE) {
        for variant in variants.values_mut() {
            if let Some(Value::Object(header)) = variant.get_mut(HEADER_TABLE) {
                header.remove(PUBLISHED);
            }
        }
    }
}

/// Removes the `[variants]` table from a definition, and returns the variants in it.
fn take_variants(base: &mut Definition) -> Result<Vec<Variant>> {
    let tables = match base.tables.remove(VARIANTS_TABLE) {
        None => Map::new(),
        Some(Value::Object(tables)) => tables,
        Some(_) => return Err(base.error(VARIANTS_TABLE, "expected a table")),
    };
    let mut variants = Vec::new();
    for (name, table) in tables {
        variants.push(read_variant(base, name, table)?);
    }
    // A variant that only `--set` defines has no line, and comes last.
    variants.sort_by_key(|variant| {
        let origin = base.origin(&format!("{VARIANTS_TABLE}.{}", variant.name));
        origin.map(|origin| origin.line.unwrap_or(usize::MAX))
    });
    base.origins
        .retain(|path, _| path.split('.').next() != Some(VARIANTS_TABLE));
    Ok(variants)
}

fn read_variant(base: &Definition, name: String, table: Value) -> Result<Variant> {
    let path = format!("{VARIANTS_TABLE}.{name}");
    if name == BASE_VARIANT {
        return Err(base.error(&path, "this name stands for the pipeline itself"));
    }
    if !words::is_name(&name) {
        return Err(base.error(&path, "a name has only letters, digits, `_` and `-`"));
    }
    let tables = match table {
        Value::Object(tables) if !tables.contains_key(VARIANTS_TABLE) => tables,
        _ => {
            let error = base.error(&path, "expected a table of steps' settings");
            return Err(error.remedy("write train.dropout = 0.3 under it"));
        }
    };

    let prefix = format!("{path}.");
    let mut origins = BTreeMap::new();
    for (setting, origin) in &base.origins {
        if let Some(below) = setting.strip_prefix(&prefix) {
            origins.insert(below.to_owned(), origin.clone());
        }
    }
    let changes = Definition { tables, origins };
    Ok(Variant { name, changes })
}

/// Prefixes an error with the variant's name, unless it is about the base.
fn within_variant(identity: &Identity, error: Error) -> Error {
    match &identity.variant {
        Some(name) => error.within(format!("variant {name}")),
        None => error,
    }
}

/// Returns the first occurrence of each item, in order.
fn without_repeats<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for item in items {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
    distinct
}
