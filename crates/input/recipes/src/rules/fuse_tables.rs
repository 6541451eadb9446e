use std::sync::Arc;

use stoker_kernels::image::color::{Table, blend, table_of};

use crate::op::Op;
use crate::plan::{Output, Plan};

/// Neighbouring steps that map each value alone become one table. The last such step joins the tensor's own table.
pub fn fuse_tables(plan: &mut Plan) -> bool {
    fuse_into_output(plan)
        || plan.rewrite_pair(|_, _, first, second| {
            if !(is_table(first) && is_table(second)) {
                return None;
            }
            let (first, second) = (table(first), table(second));
            let fused = [0, 1, 2].map(|channel| first[channel].map(|value| second[channel][usize::from(value)]));
            Some(vec![Op::Table(Arc::new(fused))])
        })
}

fn fuse_into_output(plan: &mut Plan) -> bool {
    let Some(last) = plan.ops.last().filter(|op| is_table(op)) else { return false };
    let mut last = table(last);
    if plan.shape_before(plan.ops.len()).channels == 1 {
        // One plane may be feeding three channels of the tensor.
        last = [last[0]; 3];
    }
    let Output::Tensor { elements, .. } = &mut plan.output else { return false };
    *elements = Arc::new(elements.after(&last));
    plan.ops.pop();
    true
}

fn is_table(op: &Op) -> bool {
    matches!(op, Op::Table(_) | Op::Brightness(_))
}

fn table(op: &Op) -> Table {
    match op {
        Op::Table(table) => **table,
        Op::Brightness(factor) => table_of(|value| blend(0, value, *factor)),
        _ => unreachable!("checked by is_table"),
    }
}
