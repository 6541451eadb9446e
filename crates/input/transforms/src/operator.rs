//! A step that runs without Python, and what the optimizer knows of it.

use std::sync::Arc;

use stoker_values::Value;

use crate::checks::Outcome;
use crate::fallback::Fallback;
use crate::fields::Fields;
use crate::random::Random;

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
    pub(crate) const FIXED: Self = Self { random: false, family: None, resizes: false, cost: 1.0 };

    pub(crate) const fn of(family: &'static str, cost: f64) -> Self {
        Self { family: Some(family), cost, ..Self::FIXED }
    }

    pub(crate) const fn random(self) -> Self {
        Self { random: true, ..self }
    }

    pub(crate) const fn resizing(self) -> Self {
        Self { resizes: true, ..self }
    }
}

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
    /// Changes `sample` in place.
    pub fn apply(&self, sample: &mut Value, fields: &Fields, context: &mut Context) -> Outcome {
        (self.function)(sample, fields, context)
    }

    pub(crate) fn on_sample(
        traits: Traits,
        function: impl Fn(&mut Value, &Fields, &mut Context) -> Outcome + Send + Sync + 'static,
    ) -> Outcome<Self> {
        Ok(Self { traits, data_digest: 0, function: Box::new(function) })
    }

    /// One that replaces a single field.
    pub(crate) fn on_field(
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
