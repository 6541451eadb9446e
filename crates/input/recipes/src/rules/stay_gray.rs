use crate::operator::{Gray, Op};
use crate::operators::convert::Convert;
use crate::shape::Shape;
use crate::task::{Rewrite, Task};

/// A gray image that is widened to RGB keeps one plane for as long as the three would be equal.
pub fn stay_gray(tasks: &[Task], op: &Op, input: usize, output: Shape) -> Option<Rewrite> {
    let (widen, from) = tasks[input].bypassable()?;
    if widen.downcast() != Some(&Convert::RGB) || tasks[from].shape.channels != 1 {
        return None;
    }
    let widened = (widen.clone(), output);
    let ops = match op.properties().gray {
        Gray::Lost => return None,
        Gray::Kept => vec![(op.clone(), Shape { channels: 1, ..output }), widened],
        Gray::Unchanged if output.channels == 1 => vec![],
        Gray::Unchanged => vec![widened],
        Gray::Widened => vec![(op.clone(), output)],
    };
    Some(Rewrite { from, ops })
}
