//! The memory that values take. [`Value::size`] counts little more than their contents, which for a row of many small
//! cells is a fraction of that.

use std::sync::Arc;

use stoker_diagnostic::Diagnostic;
use stoker_values::Value;

/// What the allocator adds to a block.
const BLOCK: usize = 16;
/// An array's shape, its shared handle, and the alignment of its elements.
const ARRAY: usize = 192;

/// Roughly the bytes that `value` takes, once its arrays are computed.
pub fn footprint(value: &Value) -> usize {
    size_of::<Value>() + on_heap(value)
}

fn on_heap(value: &Value) -> usize {
    match value {
        Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) => 0,
        Value::Text(text) => BLOCK + text.capacity(),
        Value::Bytes(bytes) => 3 * BLOCK + bytes.len(),
        Value::Array(_) | Value::Deferred(_) => ARRAY + value.size(),
        Value::List(items) | Value::Tuple(items) => {
            BLOCK + items.capacity() * size_of::<Value>() + items.iter().map(on_heap).sum::<usize>()
        }
        Value::Map(fields) => {
            // The rows of a table share the names of its columns.
            let own = |name: &Arc<str>| if Arc::strong_count(name) == 1 { 2 * BLOCK + name.len() } else { 0 };
            let held: usize = fields.iter().map(|(name, item)| own(name) + on_heap(item)).sum();
            BLOCK + fields.capacity() * size_of::<(Arc<str>, Value)>() + held
        }
        Value::Object(object) => 5 * BLOCK + object.pickle.len() + object.plain.as_ref().map_or(0, footprint),
    }
}

/// As [`Value::settle`], but gives the memory that it then takes.
pub fn settle(value: &mut Value) -> Result<usize, Diagnostic> {
    let held = value.settle()?;
    Ok((footprint(value) + held).saturating_sub(value.size()))
}
