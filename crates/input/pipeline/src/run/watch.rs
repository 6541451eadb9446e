//! What is under way, so that a stall can be named.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::host::Progress;
use crate::sample::Origin;

struct Activity {
    since: Instant,
    steps: Vec<usize>,
    origins: Vec<Origin>,
    progress: Option<Arc<dyn Progress>>,
}

#[derive(Default)]
pub struct Watch {
    activities: Mutex<Vec<Option<Activity>>>,
    /// The file that a stream read from last.
    reading: Mutex<Option<Origin>>,
}

/// Ends an activity when dropped.
pub struct Watched<'a>(&'a Watch, usize);

impl Watch {
    pub fn begin(&self, steps: &[usize], origins: &[Origin], progress: Option<Arc<dyn Progress>>) -> Watched<'_> {
        let activity = Activity { since: Instant::now(), steps: steps.to_vec(), origins: origins.to_vec(), progress };
        let mut activities = self.activities.lock().unwrap();
        let index = activities.iter().position(Option::is_none).unwrap_or(activities.len());
        if index == activities.len() {
            activities.push(None);
        }
        activities[index] = Some(activity);
        Watched(self, index)
    }

    pub fn reading(&self, origin: Origin) {
        *self.reading.lock().unwrap() = Some(origin);
    }

    /// The record of the oldest activity, if that is known, and the steps that it may be in; none for reading.
    pub fn oldest(&self) -> (Option<Origin>, Vec<usize>) {
        let activities = self.activities.lock().unwrap();
        let Some(Activity { steps, origins, progress, .. }) = activities.iter().flatten().min_by_key(|it| it.since)
        else {
            return (*self.reading.lock().unwrap(), Vec::new());
        };
        match progress.as_ref().and_then(|progress| progress.position()).filter(|(step, _)| steps.contains(step)) {
            Some((step, sample)) => (origins.get(sample).copied(), vec![step]),
            None => (origins.first().copied().filter(|_| origins.len() == 1), steps.clone()),
        }
    }
}

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        self.0.activities.lock().unwrap()[self.1] = None;
    }
}
