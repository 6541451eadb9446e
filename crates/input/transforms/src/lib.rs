//! The image, audio and text steps of a pipeline. Each is built from the name and arguments of its Python class.
//!
//! A seeded stream never changes, so the order of each operator's random draws is part of its contract.

mod arguments;
mod audio;
mod image;
mod random;
mod text;

use std::sync::Arc;

use stoker_values::{Array, Key, Value};

use arguments::Arguments;
pub use audio::{SEVERAL_RATES, common_rate, rate_of};
pub use image::{Fallback, Mode};
pub use random::{Random, mix};

/// The parts of a sample that an operator works on.
#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
#[serde(default)]
pub struct Fields {
    /// Its input, which its result replaces; with none, the whole sample.
    pub on: Option<Key>,
    /// The fields that follow an image's geometry.
    pub targets: Vec<Target>,
}

/// A field that follows an image.
#[derive(Debug, Clone, PartialEq, serde::Deserialize)]
pub struct Target {
    /// The field.
    pub key: Key,
    /// What it holds.
    pub kind: TargetKind,
    /// For labels and masks, the boxes that they may have an item for each of.
    pub boxes: Option<Key>,
    /// Not every sample need have it, as after a mix.
    pub optional: bool,
    /// It follows only in samples that lack this field: its own image, which a Python step may have renamed.
    pub unless: Option<Key>,
}

/// What a [`Target`] holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum TargetKind {
    Boxes,
    Masks,
    Labels,
}

impl Target {
    fn field<'a>(&self, sample: &'a mut Value, fields: &Fields) -> Outcome<&'a mut Value> {
        sample.field(Some(&self.key)).map_err(|reason| {
            let on = fields.on.as_ref().map(Key::to_string).unwrap_or_default();
            format!(
                "{reason}\nhint: after a step that renames boxes or masks, name them again with with_targets({on}, …); \
                 with_targets({on}) says that this image has none"
            )
        })
    }
}

impl Fields {
    /// The targets of this `kind` that `sample` has, or must have.
    fn targets_in<'a>(&'a self, sample: &mut Value, kind: TargetKind) -> Vec<&'a Target> {
        let mut has = |key| sample.field(Some(key)).is_ok();
        let is_due = |it: &&'a Target| {
            it.kind == kind && (!it.optional || has(&it.key)) && !it.unless.as_ref().is_some_and(&mut has)
        };
        self.targets.iter().filter(is_due).collect()
    }
}

/// What an operator needs beyond its sample.
pub struct Context<'a> {
    /// Seeded for this sample, epoch and step.
    pub random: Random,
    /// Decodes unusual images.
    pub fallback: &'a Arc<dyn Fallback>,
}

/// What the optimizer knows of an operator.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Traits {
    /// It draws random numbers.
    pub random: bool,
    /// Operators change places only with others of their family, since they all take and give one kind of value.
    pub family: Option<&'static str>,
    /// It decides the size of its result, so it keeps its order with others that do.
    pub resizes: bool,
    /// Nanoseconds for each byte of its input. The figures are rough and fixed, so that a chosen order repeats.
    pub cost: f64,
}

impl Traits {
    /// For an operator that never moves.
    const FIXED: Self = Self { random: false, family: None, resizes: false, cost: 1.0 };

    const fn of(family: &'static str, cost: f64) -> Self {
        Self { family: Some(family), cost, ..Self::FIXED }
    }

    const fn random(self) -> Self {
        Self { random: true, ..self }
    }

    const fn resizing(self) -> Self {
        Self { resizes: true, ..self }
    }
}

type Outcome<T = ()> = Result<T, String>;
type Function = dyn Fn(&mut Value, &Fields, &mut Context) -> Outcome + Send + Sync;

/// A step that runs without Python.
pub struct Operator {
    /// See [`Traits`].
    pub traits: Traits,
    /// Stands for data that its result depends on, beyond its arguments.
    pub data_digest: u128,
    function: Box<Function>,
}

impl Operator {
    /// `description` has the class's `name`, such as `image.Resize`, and its `arguments`. A large argument, such as a
    /// table of embeddings, comes as `data`.
    pub fn build(description: &serde_json::Value, data: Option<Array>) -> Result<Self, String> {
        let arguments = Arguments::new(&description["arguments"], data);
        let name = description["name"].as_str().unwrap_or_default();
        let built = match name.split_once('.') {
            Some(("image", name)) => image::build(name, &arguments),
            Some(("audio", name)) => audio::build(name, &arguments),
            Some(("text", name)) => text::build(name, &arguments),
            _ => None,
        };
        built.unwrap_or_else(|| Err("there is no such operator".into())).map_err(|reason| format!("{name}: {reason}"))
    }

    /// Changes `sample` in place.
    pub fn apply(&self, sample: &mut Value, fields: &Fields, context: &mut Context) -> Result<(), String> {
        (self.function)(sample, fields, context)
    }

    fn on_sample(
        traits: Traits,
        function: impl Fn(&mut Value, &Fields, &mut Context) -> Outcome + Send + Sync + 'static,
    ) -> Outcome<Self> {
        Ok(Self { traits, data_digest: 0, function: Box::new(function) })
    }

    /// One that replaces a single field.
    fn on_field(
        traits: Traits,
        function: impl Fn(Value, &mut Context) -> Outcome<Value> + Send + Sync + 'static,
    ) -> Outcome<Self> {
        Self::on_sample(traits, move |sample, fields, context| {
            let field = sample.field(fields.on.as_ref())?.make_plain();
            *field = function(std::mem::take(field), context)?;
            Ok(())
        })
    }
}

/// The error for a value of the wrong kind.
fn expected(what: &str, value: &Value) -> String {
    let is_container = matches!(value.plain(), Value::Map(_) | Value::Tuple(_));
    let hint = if is_container { "\nhint: name the field with on=" } else { "" };
    format!("expected {what}, and got {}{hint}", value.describe())
}

/// The bytes of an encoded file, which Hugging Face data sets wrap in a dict.
fn encoded(value: &Value, what: &str) -> Outcome<bytes::Bytes> {
    match value.plain() {
        Value::Bytes(bytes) => Ok(bytes.clone()),
        Value::Map(fields) if fields.len() == 2 => match fields.iter().find(|(key, _)| &**key == "bytes") {
            Some((_, Value::Bytes(bytes))) => Ok(bytes.clone()),
            _ => Err(expected(what, value)),
        },
        Value::Text(_) => Err(expected(what, value) + "\nhint: data.files(paths) reads files"),
        _ => Err(expected(what, value)),
    }
}
