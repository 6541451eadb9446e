//! cuRAND: its distributions, from a generator that is not NVIDIA's.

use fastrand::Rng;

use crate::{Gpu, Out, Status};

const NOT_INITIALIZED: i32 = 101;
const LAUNCH_FAILURE: i32 = 201;

pub struct Generator {
    seeds: Rng,
    stream: u64,
}

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

impl Gpu {
    fn generator(&mut self, handle: u64) -> Status<&mut Generator> {
        self.generators.get(handle).map_err(|_| NOT_INITIALIZED)
    }

    fn generate<T: Copy>(
        &mut self,
        handle: u64,
        to: u64,
        count: usize,
        draw: impl Fn(&mut Rng) -> T + Send + Sync + 'static,
    ) -> Status {
        let (seed, stream) = self.generator(handle).map(|it| (it.seeds.u64(..), it.stream))?;
        let submitted = self.call(stream, &format!("{count} random numbers from {seed}"), move |memory| {
            let mut random = Rng::with_seed(seed);
            memory.write(to, &Vec::from_iter((0..count).map(|_| draw(&mut random))))
        });
        submitted.map_err(|_| LAUNCH_FAILURE)
    }
}

export! {
    fn curandCreateGenerator(gpu, generator: Out<u64>, _kind: u32) {
        generator.put(gpu.generators.add(Generator { seeds: Rng::with_seed(0), stream: 0 }))
    }
    fn curandDestroyGenerator(gpu, generator: u64) {
        gpu.generators.remove(generator).map(drop).map_err(|_| NOT_INITIALIZED)
    }
    fn curandSetStream(gpu, generator: u64, stream: u64) {
        gpu.generator(generator).map(|generator| generator.stream = stream)
    }
    fn curandSetPseudoRandomGeneratorSeed(gpu, generator: u64, seed: u64) {
        gpu.generator(generator).map(|generator| generator.seeds.seed(seed))
    }
    fn curandGenerateUniform(gpu, generator: u64, to: u64, count: usize) {
        gpu.generate(generator, to, count, |random| 1.0 - random.f32())
    }
    fn curandGenerateNormal(gpu, generator: u64, to: u64, count: usize, mean: f32, deviation: f32) {
        gpu.generate(generator, to, count, move |random| mean + deviation * normal(random) as f32)
    }
    fn curandGenerateNormalDouble(gpu, generator: u64, to: u64, count: usize, mean: f64, deviation: f64) {
        gpu.generate(generator, to, count, move |random| mean + deviation * normal(random))
    }
}
