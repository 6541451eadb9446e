//! cuFFT: packed, one-dimensional transforms of complex floats, by the definition.

use std::f64::consts::TAU;

use crate::{Gpu, Out, Status, require};

const INVALID_PLAN: i32 = 1;
const INVALID: i32 = 4;
const UNSUPPORTED: i32 = 16;
const COMPLEX_TO_COMPLEX: u32 = 0x29;
const COMPLEX_FLOAT: u32 = 4;

#[derive(Clone, Copy, Default)]
pub struct Plan {
    size: usize,
    batch: usize,
    stream: u64,
}

fn transform(signal: &[[f32; 2]], direction: f64) -> impl Iterator<Item = [f32; 2]> {
    (0..signal.len()).map(move |frequency| {
        let add = |[x, y]: [f64; 2], (time, sample): (usize, &[f32; 2])| {
            let (sin, cos) = (direction * TAU * (frequency * time) as f64 / signal.len() as f64).sin_cos();
            let [real, imaginary] = sample.map(f64::from);
            [x + real * cos - imaginary * sin, y + real * sin + imaginary * cos]
        };
        signal.iter().enumerate().fold([0.0; 2], add).map(|part| part as f32)
    })
}

impl Gpu {
    fn plan(&mut self, handle: u32) -> Status<&mut Plan> {
        self.plans.get_mut((handle as usize).wrapping_sub(1)).and_then(Option::as_mut).ok_or(INVALID_PLAN)
    }

    fn add_plan(&mut self, plan: Plan) -> u32 {
        self.plans.push(Some(plan));
        self.plans.len() as u32
    }

    fn execute(&mut self, handle: u32, input: u64, output: u64, direction: i32) -> Status {
        let Plan { size, batch, stream } = *self.plan(handle)?;
        require(size > 0 && direction.abs() == 1, INVALID)?;
        let submitted = self.call(stream, &format!("fft of {batch} by {size}"), move |memory| {
            let signals = memory.read(input, size * batch)?;
            memory.write(output, &Vec::from_iter(signals.chunks(size).flat_map(|it| transform(it, direction.into()))))
        });
        submitted.map_err(|_| INVALID)
    }
}

export! {
    fn cufftCreate(gpu, plan: Out<u32>) {
        plan.put(gpu.add_plan(Plan::default()))
    }
    fn cufftPlan1d(gpu, plan: Out<u32>, size: u32, kind: u32, batch: u32) {
        require(kind == COMPLEX_TO_COMPLEX, UNSUPPORTED)?;
        plan.put(gpu.add_plan(Plan { size: size as usize, batch: batch as usize, stream: 0 }))
    }
    fn cufftXtMakePlanMany(
        gpu, plan: u32, rank: u32, size: &usize, in_embed: u64, _in_stride: u64, _in_distance: u64, in_kind: u32,
        out_embed: u64, _out_stride: u64, _out_distance: u64, out_kind: u32, batch: usize, work: Out<u64>
    ) {
        require(rank == 1 && [in_embed, out_embed] == [0; 2] && [in_kind, out_kind] == [COMPLEX_FLOAT; 2], UNSUPPORTED)?;
        *gpu.plan(plan)? = Plan { size: *size, batch, stream: 0 };
        work.put(0)
    }
    fn cufftDestroy(gpu, plan: u32) {
        gpu.plan(plan).map(drop).map(|()| gpu.plans[plan as usize - 1] = None)
    }
    fn cufftSetAutoAllocation(gpu, plan: u32) {
        gpu.plan(plan).map(drop)
    }
    fn cufftSetWorkArea(gpu, plan: u32) {
        gpu.plan(plan).map(drop)
    }
    fn cufftSetStream(gpu, plan: u32, stream: u64) {
        gpu.plan(plan).map(|plan| plan.stream = stream)
    }
    fn cufftExecC2C(gpu, plan: u32, input: u64, output: u64, direction: i32) {
        gpu.execute(plan, input, output, direction)
    }
    fn cufftXtExec(gpu, plan: u32, input: u64, output: u64, direction: i32) {
        gpu.execute(plan, input, output, direction)
    }
}
