//! NumPy's `datetime64` and `timedelta64`: counts of a unit, which may differ between the files of one data set.

use crate::array::{Array, Dtype};
use crate::value::Value;

const NOT_A_TIME: i64 = i64::MIN;
/// Each type with the nanoseconds in its unit, finest first.
const DATES: [(Dtype, i128); 5] = [
    (Dtype::DateNanos, 1),
    (Dtype::DateMicros, 1_000),
    (Dtype::DateMillis, 1_000_000),
    (Dtype::DateSeconds, 1_000_000_000),
    (Dtype::DateDays, 86_400_000_000_000),
];
const SPANS: [(Dtype, i128); 4] = [
    (Dtype::SpanNanos, 1),
    (Dtype::SpanMicros, 1_000),
    (Dtype::SpanMillis, 1_000_000),
    (Dtype::SpanSeconds, 1_000_000_000),
];

/// `array`, whose unit is `from` nanoseconds, as a `dtype` whose unit is `to`, if that holds each element exactly.
fn converted(array: &Array, from: i128, (dtype, to): (Dtype, i128)) -> Option<Value> {
    let mut out = Array::new(dtype, array.shape().to_vec()).ok()?;
    for (out, count) in out.bytes_mut().as_chunks_mut().0.iter_mut().zip(array.bytes().as_chunks().0) {
        let count = match i64::from_ne_bytes(*count) {
            NOT_A_TIME => NOT_A_TIME,
            count => i64::try_from(Some(i128::from(count) * from).filter(|nanos| nanos % to == 0)? / to).ok()?,
        };
        *out = count.to_ne_bytes();
    }
    Some(Value::Array(out))
}

/// If `values` are all dates or all spans of time, in several units, gives them the finest of those that holds them all.
pub fn share_time_unit(values: &mut [Value]) {
    for units in [&DATES[..], &SPANS] {
        let with_unit = |value: &Value| {
            let Value::Array(array) = value.plain() else { return None };
            units.iter().find(|unit| unit.0 == array.dtype()).map(|unit| (array.clone(), unit.1))
        };
        let Some(arrays) = values.iter().map(with_unit).collect::<Option<Vec<_>>>() else { continue };
        if arrays.iter().all(|array| array.1 == arrays[0].1) {
            return;
        }
        let mut used = units.iter().filter(|unit| arrays.iter().any(|array| array.1 == unit.1));
        let all_in = |&unit: &(Dtype, i128)| arrays.iter().map(|(array, own)| converted(array, *own, unit)).collect();
        let shared: Option<Vec<Value>> = used.find_map(all_in);
        values.iter_mut().zip(shared.into_iter().flatten()).for_each(|(value, shared)| *value = shared);
    }
}
