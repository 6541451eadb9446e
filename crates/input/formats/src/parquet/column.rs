//! One leaf column of a row group: its levels, and its values as a sample's.

use bytes::Bytes;
use num_bigint::BigInt;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType, FixedLenByteArray, Int96};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescriptor;
use stoker_diagnostic::Diagnostic;
use stoker_values::{Array, Dtype, Value};

const ROWS_AT_ONCE: usize = 64;

/// What a column's stored numbers or bytes stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Plain,
    Unsigned,
    Text,
    /// With this many digits after the point.
    Decimal(i32),
    Time(Dtype),
    /// A float of 32 bits or fewer. It stays 32 bits wide, since a model that is given doubles fails or slows down.
    Single,
    Interval,
}

impl Meaning {
    /// `duration` is the column's type if Arrow's schema calls it a span of time.
    pub fn of(column: &ColumnDescriptor, duration: Option<Dtype>) -> Self {
        use ConvertedType as Old;
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(it)), _) if it.unit == TimeUnit::NANOS => Self::Time(Dtype::DateNanos),
            (Some(LogicalType::Time(it)), _) if it.unit == TimeUnit::NANOS => Self::Time(Dtype::SpanNanos),
            (Some(LogicalType::Float16), _) => Self::Single,
            (_, Old::DATE) => Self::Time(Dtype::DateDays),
            (_, Old::TIMESTAMP_MILLIS) => Self::Time(Dtype::DateMillis),
            (_, Old::TIMESTAMP_MICROS) => Self::Time(Dtype::DateMicros),
            (_, Old::TIME_MILLIS) => Self::Time(Dtype::SpanMillis),
            (_, Old::TIME_MICROS) => Self::Time(Dtype::SpanMicros),
            (_, Old::DECIMAL) => Self::Decimal(column.type_scale()),
            (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64) => Self::Unsigned,
            (_, Old::UTF8 | Old::ENUM | Old::JSON) => Self::Text,
            (_, Old::INTERVAL) => Self::Interval,
            _ if column.physical_type() == parquet::basic::Type::FLOAT => Self::Single,
            _ => duration.map_or(Self::Plain, Self::Time),
        }
    }

    fn of_int(self, signed: i64, unsigned: u64) -> Result<Value, Diagnostic> {
        Ok(match self {
            Self::Unsigned => Value::Int(unsigned.into()),
            Self::Decimal(scale) => Value::decimal(signed, scale),
            Self::Time(dtype) => Value::Array(Array::scalar(dtype, &signed.to_ne_bytes())?),
            _ => Value::Int(signed.into()),
        })
    }
}

/// A type that Parquet stores.
trait Stored {
    fn value(&self, meaning: Meaning) -> Result<Value, Diagnostic>;
    /// For a column of [`Meaning::Single`].
    fn single(&self) -> f32 {
        unreachable!("the schema allows no floats of this type")
    }
}

impl Stored for bool {
    fn value(&self, _: Meaning) -> Result<Value, Diagnostic> {
        Ok(Value::Bool(*self))
    }
}

impl Stored for i32 {
    fn value(&self, meaning: Meaning) -> Result<Value, Diagnostic> {
        meaning.of_int((*self).into(), self.cast_unsigned().into())
    }
}

impl Stored for i64 {
    fn value(&self, meaning: Meaning) -> Result<Value, Diagnostic> {
        meaning.of_int(*self, self.cast_unsigned())
    }
}

/// The timestamp of Spark, Hive and Impala: the nanoseconds into a day, and its Julian number.
impl Stored for Int96 {
    fn value(&self, _: Meaning) -> Result<Value, Diagnostic> {
        const JULIAN_1970: i128 = 2_440_588;
        let &[low, high, day] = self.data() else { unreachable!("it has 96 bits") };
        let in_day = (u64::from(high) << 32 | u64::from(low)).cast_signed();
        let nanos = (i128::from(day.cast_signed()) - JULIAN_1970) * 86_400_000_000_000 + i128::from(in_day);
        // Nanoseconds reach only from 1677 to 2262, and tables mark "never" with the year 9999.
        match (i64::try_from(nanos), i64::try_from(nanos / 1000)) {
            (Ok(nanos), _) => Meaning::Time(Dtype::DateNanos).of_int(nanos, 0),
            (_, Ok(micros)) if nanos % 1000 == 0 => Meaning::Time(Dtype::DateMicros).of_int(micros, 0),
            _ => Err("a timestamp is too far from 1970 for datetime64 to hold all of its digits".into()),
        }
    }
}

impl Stored for f32 {
    fn value(&self, _: Meaning) -> Result<Value, Diagnostic> {
        Array::scalar(Dtype::F32, &self.to_ne_bytes()).map(Value::Array)
    }

    fn single(&self) -> f32 {
        *self
    }
}

impl Stored for f64 {
    fn value(&self, _: Meaning) -> Result<Value, Diagnostic> {
        Ok(Value::Float(*self))
    }
}

impl Stored for ByteArray {
    fn value(&self, meaning: Meaning) -> Result<Value, Diagnostic> {
        Ok(match meaning {
            Meaning::Text => Value::Text(str::from_utf8(self.data()).map_err(|_| "the text is not UTF-8")?.into()),
            Meaning::Decimal(_) if self.len() > 64 => return Err("a decimal is past the limit of 64 bytes".into()),
            Meaning::Decimal(scale) => Value::decimal(BigInt::from_signed_bytes_be(self.data()), scale),
            Meaning::Interval => {
                return Err(Diagnostic::new("an INTERVAL can't be read").hint("leave it out of columns="));
            }
            // A copy, so that a sample in a shuffle does not hold its whole page.
            _ => Value::Bytes(Bytes::copy_from_slice(self.data())),
        })
    }
}

impl Stored for FixedLenByteArray {
    fn value(&self, meaning: Meaning) -> Result<Value, Diagnostic> {
        if meaning == Meaning::Single { self.single().value(meaning) } else { (**self).value(meaning) }
    }

    fn single(&self) -> f32 {
        Dtype::F16.decode(self.data()) as f32
    }
}

/// The values of the rows that were decoded last.
trait Values: Send {
    /// Decodes the next rows, and gives how many places they have, with or without a value.
    fn fill(&mut self, definitions: &mut Vec<i16>, repetitions: &mut Vec<i16>) -> Result<usize, ParquetError>;
    fn get(&self, index: usize) -> &dyn Stored;
}

struct Typed<T: DataType>(ColumnReaderImpl<T>, Vec<T::T>);

impl<T: DataType<T: Stored>> Values for Typed<T> {
    fn fill(&mut self, definitions: &mut Vec<i16>, repetitions: &mut Vec<i16>) -> Result<usize, ParquetError> {
        loop {
            self.1.clear();
            definitions.clear();
            repetitions.clear();
            match self.0.read_records(ROWS_AT_ONCE, Some(definitions), Some(repetitions), &mut self.1)? {
                // It has only learned that the row before had ended.
                (1.., _, 0) => {}
                (_, _, places) => return Ok(places),
            }
        }
    }

    fn get(&self, index: usize) -> &dyn Stored {
        &self.1[index]
    }
}

fn after<T: DataType<T: Stored>>(
    rows: usize,
    mut reader: ColumnReaderImpl<T>,
) -> Result<Box<dyn Values>, ParquetError> {
    if rows > 0 {
        reader.skip_records(rows)?;
    }
    Ok(Box::new(Typed(reader, Vec::new())))
}

/// Steps through a column's places. A place holds a value, or stands for a null or an empty list at some level.
pub struct Column {
    pub meaning: Meaning,
    values: Box<dyn Values>,
    /// Each is empty if the schema leaves only level 0.
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    places: usize,
    place: usize,
    value: usize,
}

impl Column {
    /// Starts after this many `rows`.
    pub fn new(reader: ColumnReader, meaning: Meaning, rows: usize) -> Result<Self, ParquetError> {
        let values = match reader {
            ColumnReader::BoolColumnReader(reader) => after(rows, reader),
            ColumnReader::Int32ColumnReader(reader) => after(rows, reader),
            ColumnReader::Int64ColumnReader(reader) => after(rows, reader),
            ColumnReader::Int96ColumnReader(reader) => after(rows, reader),
            ColumnReader::FloatColumnReader(reader) => after(rows, reader),
            ColumnReader::DoubleColumnReader(reader) => after(rows, reader),
            ColumnReader::ByteArrayColumnReader(reader) => after(rows, reader),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => after(rows, reader),
        }?;
        Ok(Self { meaning, values, definitions: Vec::new(), repetitions: Vec::new(), places: 0, place: 0, value: 0 })
    }

    #[inline]
    fn has_place(&mut self) -> Result<bool, ParquetError> {
        if self.place == self.places {
            (self.places, self.place, self.value) =
                (self.values.fill(&mut self.definitions, &mut self.repetitions)?, 0, 0);
        }
        Ok(self.places > 0)
    }

    /// The definition level of the next place.
    #[inline]
    pub fn definition(&mut self) -> Result<i16, ParquetError> {
        if !self.has_place()? {
            return Err(ParquetError::General("a column ends before its row group does".into()));
        }
        Ok(self.definitions.get(self.place).copied().unwrap_or(0))
    }

    /// The repetition level of the next place, or 0 at the end.
    #[inline]
    pub fn repetition(&mut self) -> Result<i16, ParquetError> {
        self.has_place().map(|_| self.repetitions.get(self.place).copied().unwrap_or(0))
    }

    /// Passes a place that has no value.
    pub fn pass(&mut self) -> Result<(), ParquetError> {
        self.definition().map(|_| self.place += 1)
    }

    #[inline]
    fn take(&mut self) -> &dyn Stored {
        (self.place, self.value) = (self.place + 1, self.value + 1);
        self.values.get(self.value - 1)
    }

    /// Takes the value that [`definition`](Self::definition) has shown the next place to have.
    #[inline]
    pub fn take_value(&mut self) -> Result<Value, Diagnostic> {
        let meaning = self.meaning;
        self.take().value(meaning)
    }

    /// As [`take_value`](Self::take_value), for a column of [`Meaning::Single`].
    #[inline]
    pub fn take_single(&mut self) -> f32 {
        self.take().single()
    }
}
