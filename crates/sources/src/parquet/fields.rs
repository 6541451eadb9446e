//! Parquet's values as a sample's.

use bytes::Bytes;
use parquet::record::Field;
use stoker_value::{Array, Flavor, Value};

/// Dates and times are the whole numbers that are stored. Decimals become floats.
pub fn value_of(field: &Field) -> Result<Value, String> {
    Ok(match field {
        Field::Null => Value::Null,
        &Field::Bool(flag) => Value::Bool(flag),
        &Field::Byte(int) => Value::Int(int.into()),
        &Field::Short(int) => Value::Int(int.into()),
        &(Field::Int(int) | Field::Date(int) | Field::TimeMillis(int)) => Value::Int(int.into()),
        &(Field::Long(int) | Field::TimeMicros(int) | Field::TimestampMillis(int) | Field::TimestampMicros(int)) => {
            Value::Int(int.into())
        }
        &Field::UByte(int) => Value::Int(int.into()),
        &Field::UShort(int) => Value::Int(int.into()),
        &Field::UInt(int) => Value::Int(int.into()),
        &Field::ULong(int) => Value::Int(int.into()),
        Field::Float16(_) | Field::Float(_) => {
            let mut scalar = Array::from_elements(Vec::new(), single(field).as_slice())?;
            scalar.flavor = Flavor::Scalar;
            Value::Array(scalar)
        }
        &Field::Double(float) => Value::Float(float),
        Field::Decimal(decimal) => {
            let (sign, digits) =
                decimal.data().split_first().map_or((0, &[][..]), |(first, rest)| (*first as i8, rest));
            let whole = digits
                .iter()
                .try_fold(i128::from(sign), |whole, &byte| whole.checked_mul(256)?.checked_add(byte.into()));
            let whole = whole.ok_or("a decimal has over 38 digits")?;
            Value::Float(format!("{whole}e{}", -i64::from(decimal.scale())).parse().expect("a number"))
        }
        Field::Str(text) => Value::Text(text.clone()),
        // A copy, so that a sample in a shuffle does not hold its whole page.
        Field::Bytes(bytes) => Value::Bytes(Bytes::copy_from_slice(bytes.data())),
        Field::Group(row) => {
            let fields = row.get_column_iter().map(|(name, field)| Ok((name.as_str().into(), value_of(field)?)));
            Value::Map(fields.collect::<Result<_, String>>()?)
        }
        Field::ListInternal(list) => match list.elements().iter().map(single).collect::<Option<Vec<f32>>>() {
            Some(floats) if !floats.is_empty() => Value::Array(Array::from_elements(vec![floats.len()], &floats)?),
            _ => Value::List(list.elements().iter().map(value_of).collect::<Result<_, _>>()?),
        },
        Field::MapInternal(map) => {
            let pairs =
                map.entries().iter().map(|(key, value)| Ok(Value::Tuple(vec![value_of(key)?, value_of(value)?])));
            Value::List(pairs.collect::<Result<_, String>>()?)
        }
    })
}

/// These stay 32 bits wide, since a model that is given doubles fails or slows down.
fn single(field: &Field) -> Option<f32> {
    match *field {
        Field::Float16(float) => Some(float.into()),
        Field::Float(float) => Some(float),
        _ => None,
    }
}
