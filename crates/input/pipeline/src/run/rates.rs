//! Carries the rates of a sample's sounds across Python steps, which see plain arrays.

use stoker_values::{Dtype, Flavor, Key, Value};

use crate::step::Step;

/// The rate of each named part of a sample that is a sound, and `None` for those that could be and are not.
#[derive(Default)]
pub struct Rates(Vec<(Option<Key>, Option<u32>)>);

/// Calls `visit` on each leaf, with the key of the nearest dict or tuple that it is in.
fn each_named(value: &mut Value, name: Option<&Key>, visit: &mut impl FnMut(Option<&Key>, &mut Value)) {
    match value {
        Value::Map(fields) => {
            fields.iter_mut().for_each(|(name, item)| each_named(item, Some(&Key::Name(name.clone())), visit));
        }
        Value::Tuple(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| each_named(item, Some(&Key::Index(index)), visit));
        }
        Value::List(items) => items.iter_mut().for_each(|item| each_named(item, name, visit)),
        leaf => visit(name, leaf),
    }
}

impl Rates {
    /// Those that `sample` will have after `steps`, or `None` if it has no sound.
    pub fn after<'a>(sample: &mut Value, steps: impl Iterator<Item = &'a Step> + Clone) -> Option<Self> {
        let stated = steps.filter_map(|step| Some((step.fields.on.as_ref(), step.sample_rate?)));
        let has_sound = sample.each_leaf(&mut |leaf| stoker_transforms::rate_of(leaf).map_or(Ok(()), Err)).is_err();
        if !has_sound && stated.clone().next().is_none() {
            return None;
        }
        let mut rates = Self::default();
        each_named(sample, None, &mut |name, leaf| {
            let rate = stoker_transforms::rate_of(leaf);
            match rates.0.iter_mut().find(|known| known.0.as_ref() == name) {
                Some((_, known)) => *known = stoker_transforms::common_rate([*known, rate]),
                None if rate.is_some() || matches!(name, Some(Key::Name(_))) => rates.0.push((name.cloned(), rate)),
                None => {}
            }
        });
        for (on, rate) in stated {
            rates.0.retain(|(name, _)| on.is_some() && name.as_ref() != on);
            rates.0.push((on.cloned(), Some(rate)));
        }
        Some(rates)
    }

    /// Marks the arrays of floats in the steps' `result`. One under a new name has the sample's only rate.
    pub fn restore(&self, result: &mut Value) {
        let common = stoker_transforms::common_rate(self.0.iter().map(|known| known.1));
        let only = common.filter(|&rate| rate != stoker_transforms::SEVERAL_RATES);
        each_named(result, None, &mut |name, leaf| {
            let rate = self.0.iter().find(|known| known.0.as_ref() == name).map_or(only, |known| known.1);
            if let (Value::Array(array), Some(rate)) = (leaf, rate)
                && matches!(array.dtype(), Dtype::F32 | Dtype::F64 | Dtype::C64)
            {
                array.flavor = match array.flavor {
                    Flavor::Plain => Flavor::Waveform(rate),
                    Flavor::Torch => Flavor::TorchWaveform(rate),
                    other => other,
                };
            }
        });
    }
}
