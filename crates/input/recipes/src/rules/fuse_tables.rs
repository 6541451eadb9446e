use crate::operator::Op;
use crate::operators::cast::Cast;
use crate::operators::table::LookUp;
use crate::shape::Shape;
use crate::task::{Rewrite, Task};

/// Neighbouring steps that map each value alone become one table. The last such step joins a cast's own table.
pub fn fuse_tables(tasks: &[Task], op: &Op, input: usize, output: Shape) -> Option<Rewrite> {
    let (earlier, from) = tasks[input].bypassable()?;
    let channels = tasks[input].shape.channels;
    // One plane may be feeding three channels of a cast.
    let first = || earlier.table().map(|table| if channels == 1 { [table[0]; 3] } else { table });
    let fused = match op.downcast::<Cast>() {
        Some(cast) => cast.after(&first()?).into(),
        None => {
            let (second, first) = (op.table()?, first()?);
            let table = [0, 1, 2].map(|channel| first[channel].map(|value| second[channel][usize::from(value)]));
            LookUp::new(table).into()
        }
    };
    Some(Rewrite { from, ops: vec![(fused, output)] })
}
