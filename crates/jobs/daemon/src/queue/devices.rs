//! What the queue knows of the GPUs. They are looked at only while a job waits for some.

use std::collections::BTreeSet;

use stoker_local::gpus::{self, Gpu};
use stoker_model::admission::Demand;
use stoker_model::context::Context;
use stoker_model::spec::JobSpec;
use stoker_model::values::Gpus;
use stoker_model::{Time, now};

use super::Queue;

/// Seconds between surveys. NVML announces nothing when another user's process ends.
const PERIOD: f64 = 2.0;

#[derive(Default)]
pub struct Devices {
    pub gpus: Vec<Gpu>,
    pub next_survey: Time,
    is_surveying: bool,
}

impl Devices {
    fn allowed(&self, context: &Context) -> Option<Vec<String>> {
        context.variable(gpus::VISIBLE_VARIABLE).map(|visible| gpus::allowed(&self.gpus, visible))
    }
}

impl Queue {
    pub(super) fn demand(&self, spec: &JobSpec, context: &Context) -> Demand {
        let demand = Demand::of(spec);
        Demand { allowed: self.devices.allowed(context).filter(|_| !demand.gpus.is_empty()), ..demand }
    }

    pub(super) fn surveyed(&mut self, gpus: Vec<Gpu>) {
        let is_same = gpus.iter().map(|gpu| &gpu.uuid).eq(self.devices.gpus.iter().map(|gpu| &gpu.uuid));
        (self.devices.gpus, self.devices.next_survey) = (gpus, now() + PERIOD);
        for job in self.jobs.values_mut().filter(|job| !is_same && !job.demand.gpus.is_empty()) {
            job.demand.allowed = self.devices.allowed(&job.context);
        }
    }

    /// Starts a survey if one is due. The driver can take seconds to answer, so it has a thread of its own.
    pub(super) fn keep_surveying(&mut self) {
        if !self.devices.is_surveying && self.devices.next_survey <= now() {
            let handle = self.handle.clone();
            let survey = move || {
                let gpus = gpus::survey().unwrap_or_default();
                handle.post(|queue| {
                    queue.surveyed(gpus);
                    (queue.devices.is_surveying, queue.is_stirred) = (false, true);
                });
            };
            self.devices.is_surveying = std::thread::Builder::new().name("survey".into()).spawn(survey).is_ok();
            self.devices.next_survey = now() + PERIOD;
        }
        self.wake_at((!self.devices.is_surveying).then_some(self.devices.next_survey));
    }

    /// Those that this queue's jobs have, and those that nobody has.
    pub(super) fn usable_gpus(&self) -> Vec<(String, u32)> {
        let held: BTreeSet<_> =
            self.running.iter().flat_map(|id| self.jobs[id].record.grant.gpus.iter().flatten()).collect();
        let usable =
            self.devices.gpus.iter().filter(|gpu| held.contains(&gpu.uuid) || gpu.is_free_for(self.home.owner()));
        usable.map(|gpu| (gpu.uuid.clone(), Gpus::WHOLE)).collect()
    }
}
