//! Makes a pipeline of its own for each variant, each point of a sweep, and each seed.
//!
//! The rest of the runner sees one of these at a time. They share steps through the cache alone.

use std::path::Path;

use pipe_contract::StageKind;
use pipe_hash::keyed;
use pipe_messages::{Error, OnPath, Result, words};
use pipe_store::Store;

use super::checked::Pipeline;
use super::identity::{BASE_VARIANT, Identity, Unchecked};
use super::sweep::{Point, SWEEP_TABLE, Sweep};
use super::variants::{PUBLISHED, Variant, take_variants};
use crate::definition::{Definition, VARIANTS_TABLE, parse_override};

/// A pipeline as it was written, with its variants. Each variant and seed is a *member*.
pub struct Family {
    identity: Identity,
    /// The settings without any variant.
    base: Definition,
    /// The variants, in the order in which they were written.
    variants: Vec<Variant>,
    sweep: Sweep,
    /// The variant that `PIPELINE:VARIANT` named.
    pub(crate) chosen: Option<String>,
    /// The arguments of `--set`, which are applied after a variant's own settings.
    overrides: Vec<Definition>,
    stages: &'static [StageKind],
    /// Whether the members are scaled down to a smoke test.
    pub smoke: bool,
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
            let edits_sweep = setting.tables.contains_key(SWEEP_TABLE) && !Sweep::is_a_step(&base);
            if setting.tables.contains_key(VARIANTS_TABLE) || edits_sweep {
                base.overlay(setting)?;
            } else {
                member_overrides.push(setting);
            }
        }
        let variants = take_variants(&mut base)?;
        let mut sweep = Sweep::take(&mut base)?;
        for setting in member_overrides.iter().flat_map(|one| one.origins.keys()) {
            sweep.leave_out(setting);
        }
        Ok(Self {
            identity: unchecked.identity,
            base,
            variants,
            sweep,
            chosen: None,
            overrides: member_overrides,
            stages,
            smoke: false,
        })
    }

    /// Adds the argument of a `--sweep` to the pipeline's own sweep, if it has one.
    pub fn add_sweep(&mut self, written: &str) -> Result<()> {
        let working_folder = std::env::current_dir().reading(Path::new("."))?;
        let setting = self.sweep.add_flag(written, &working_folder)?;
        if self
            .overrides
            .iter()
            .any(|one| one.origins.contains_key(setting))
        {
            let error = Error::usage(format!("both --set and --sweep name {setting}"));
            return Err(error.remedy("leave one of them out"));
        }
        Ok(())
    }

    /// Returns the variant that `PIPELINE:VARIANT` named, if the pipeline was named so.
    pub fn chosen(&self) -> Option<&str> {
        self.chosen.as_deref()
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

    /// Returns [`Self::names`], and then the points that the pipeline's sweep has or that earlier
    /// sweeps of it have run.
    pub fn names_with_points(&self, store: &Store) -> Result<Vec<String>> {
        let mut names: Vec<String> = self.names().map(str::to_owned).collect();
        for variant in self.names() {
            names.extend(self.sweep.points_of(variant)?);
        }
        // A run's id or a pin stands for one variant.
        if self.identity.recorded.is_none() {
            let mut runs = store.runs()?;
            runs.retain(|run| run.pipeline == self.identity.name && run.smoke == self.smoke);
            let tried = runs.into_iter().filter_map(|run| run.variant);
            names.extend(tried.filter(|name| self.is_own_point(name)));
        }
        Ok(without_repeats(names.into_iter()))
    }

    /// Returns whether a name is that of a point whose variant the pipeline still has.
    fn is_own_point(&self, name: &str) -> bool {
        let point = Point::parse(name);
        !point.settings.is_empty() && self.names().any(|known| known == point.variant)
    }

    /// Returns the member for a command that takes one. `variant` is the value of its `--variant`.
    pub fn one_member(&self, variant: Option<&str>, seed: Option<u64>) -> Result<Pipeline> {
        self.require_one_choice(variant.is_some())?;
        self.member(variant.or(self.chosen()).unwrap_or(self.first()), seed)
    }

    fn require_one_choice(&self, has_flag: bool) -> Result<()> {
        if has_flag && self.chosen.is_some() {
            let error = Error::usage("both PIPELINE:VARIANT and --variant choose a variant");
            return Err(error.remedy("leave one of them out"));
        }
        Ok(())
    }

    /// Returns each point of the sweep over each of the `variants`, with each of the `seeds`, once.
    /// An empty list of variants means all of them, and an empty list of seeds means the pipeline's
    /// own seed.
    pub fn members(&self, variants: &[String], seeds: &[u64]) -> Result<Vec<Pipeline>> {
        self.require_one_choice(!variants.is_empty())?;
        let mut wanted: Vec<&str> = variants.iter().map(String::as_str).collect();
        wanted.extend(self.chosen());
        if wanted.is_empty() {
            wanted.extend(self.names());
        }
        let mut points = Vec::new();
        for variant in wanted {
            points.extend(self.sweep.points_of(variant)?);
        }
        let variants = without_repeats(points.into_iter());
        let seeds = if seeds.is_empty() {
            vec![None]
        } else {
            without_repeats(seeds.iter().copied().map(Some))
        };
        let mut members = Vec::new();
        for variant in variants {
            for &seed in &seeds {
                members.push(self.member(&variant, seed)?);
            }
        }
        Ok(members)
    }

    /// Checks and returns one variant. A `seed` replaces that of the pipeline's own trainings.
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

    /// Returns a member with one more `--set`, which is applied after all else.
    pub fn with_override(&self, pipeline: &Pipeline, written: &str) -> Result<Pipeline> {
        let mut member = Unchecked {
            identity: pipeline.identity.clone(),
            definition: pipeline.definition.clone(),
        };
        member
            .definition
            .overlay(parse_override(written, Path::new("."))?)?;
        member.definition.remove_from_header(PUBLISHED);
        member.identity.overrides.push(written.to_owned());
        member.identity.recorded = None;
        self.check(&member)
    }

    fn apply_variant(&self, member: &mut Unchecked, name: &str) -> Result<()> {
        member.definition.remove_from_header(PUBLISHED);
        member.identity.variant = Some(name.to_owned());
        member.identity.recorded = None;
        let point = Point::parse(name);
        // An earlier run's own variant is already part of its settings.
        if point.variant != Point::parse(self.first()).variant {
            member.definition.overlay(self.changes_of(point.variant)?)?;
        }
        for (setting, value) in &point.settings {
            member
                .definition
                .overlay(self.sweep.change(setting, value)?)?;
            member.definition.remove_from_header(PUBLISHED);
        }
        Ok(())
    }

    fn changes_of(&self, name: &str) -> Result<Definition> {
        let Some(variant) = self.variants.iter().find(|variant| variant.name == name) else {
            let shown = words::printable(name);
            let message = format!("{} has no variant `{shown}`", self.identity.name);
            return Err(Error::usage(message).remedy(words::suggest(name, self.names())));
        };
        Ok(variant.changes.clone())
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
        // A borrowed training keeps its seed, and so stays cached, unless there is no other.
        let borrowed = member.definition.borrowed.clone();
        if !steps.iter().all(|step| borrowed.contains(&step.name)) {
            steps.retain(|step| !borrowed.contains(&step.name));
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

/// Prefixes an error with the variant's name, unless it is about the base.
fn within_variant(identity: &Identity, error: Error) -> Error {
    match &identity.variant {
        Some(name) => error.within(format!("variant {}", words::printable(name))),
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
