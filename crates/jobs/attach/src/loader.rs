//! One loader's part of the report: its totals, its gain, its costs, and what would help it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use stoker_host::{counted, format_size};

use crate::call_site::{CallSite, listed, short};
use crate::channel::{Cost, Counts, Remark, Setup, SiteCounts};

const COSTS_SHOWN: usize = 3;
const MOST_COSTS: usize = 20;
const COLD_TIMINGS: usize = 4;
const MOST_TIMINGS: usize = 1024;
/// In seconds. A shorter profile has too few samples to print, and a shorter run too few batches for advice.
const SHORTEST_PROFILE: f64 = 0.5;
const SHORTEST_RUN: f64 = 1.0;
/// Shares of the time. Under the first, input is not the bottleneck; from the second, a wait is worth advice.
const SMALL_WAIT: f64 = 0.05;
const LARGE_WAIT: f64 = 0.1;
/// The share of fetching that is spent waiting for files, from which the storage is to blame.
const SLOW_STORAGE: f64 = 0.3;

pub(crate) struct Loader {
    pub id: String,
    dataset: String,
    site: CallSite,
    ranks: BTreeSet<u32>,
    totals: Counts,
    /// The most that each worker was seen to have copied, in bytes.
    copied: BTreeMap<u32, u64>,
}

/// Adds each item to the total that is the `same`, or else appends it.
fn merge<T>(totals: &mut Vec<T>, more: Vec<T>, same: impl Fn(&T, &T) -> bool, add: impl Fn(&mut T, T)) {
    for item in more {
        match totals.iter_mut().find(|known| same(known, &item)) {
            Some(known) => add(known, item),
            None => totals.push(item),
        }
    }
}

fn merge_remarks(totals: &mut Vec<Remark>, more: Vec<Remark>) {
    merge(totals, more, |a, b| a.reason == b.reason && a.site == b.site, |known, it| known.count += it.count);
    totals.sort_by_key(|remark| Reverse(remark.count));
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole).clamp(0.0, 1.0) } else { 0.0 }
}

/// Never rounds to "0%" or "100%".
fn percent(share: f64) -> String {
    let rounded = (share * 100.0).round();
    format!("{}%", if share > 1e-9 && share < 1.0 - 1e-9 { rounded.clamp(1.0, 99.0) } else { rounded })
}

/// Noise only adds to a time, and most of all to the first few, which a fresh process makes. So a few are judged by
/// their median, and more by the mean of the later ones, with none counted as over twice the median.
fn typical(values: &[f64]) -> Option<f64> {
    let is_few = values.len() < 2 * COLD_TIMINGS;
    let mut values = values[if is_few { 0 } else { COLD_TIMINGS }..].to_vec();
    values.sort_by(f64::total_cmp);
    let median = *values.get(values.len().checked_sub(1)? / 2)?;
    Some(if is_few { median } else { values.iter().map(|it| it.min(2.0 * median)).sum::<f64>() / values.len() as f64 })
}

impl SiteCounts {
    fn add(&mut self, more: Self) {
        self.calls += more.calls;
        self.ours += more.ours;
        self.stock += more.stock;
        self.untimed_calls += more.untimed_calls;
        self.untimed_size += more.untimed_size;
        self.timings.extend(more.timings.into_iter().take(MOST_TIMINGS.saturating_sub(self.timings.len())));
        self.trials.extend(more.trials);
    }

    /// The CPU seconds that stock would have taken more, unless none of its calls was timed.
    fn saved(&self) -> Option<f64> {
        let mut trials = self.trials.clone();
        if trials.len() >= 3 {
            trials.sort_by(f64::total_cmp);
            return Some(trials[trials.len() / 2] * self.calls as f64);
        }
        if self.untimed_calls == 0 {
            return Some(self.stock - self.ours);
        }
        // A few timings can't show how cost grows with size, so half of it is taken to.
        let mean_size = self.untimed_size / self.untimed_calls as f64;
        let scale = |size: f64| if mean_size > 0.0 { 0.5 + 0.5 * size / mean_size } else { 1.0 };
        let each = typical(&Vec::from_iter(self.timings.iter().map(|&(seconds, size)| seconds / scale(size))))?;
        Some(self.stock + each * self.untimed_calls as f64 - self.ours)
    }
}

impl Loader {
    pub fn new(id: String, dataset: String, site: CallSite) -> Self {
        Self { id, dataset, site, ranks: BTreeSet::new(), totals: Counts::default(), copied: BTreeMap::new() }
    }

    pub fn add(&mut self, rank: u32, more: Counts) {
        self.ranks.insert(rank);
        let totals = &mut self.totals;
        totals.samples += more.samples;
        totals.native += more.native;
        totals.partly_native += more.partly_native;
        totals.images += more.images;
        totals.cache_hits += more.cache_hits;
        totals.waited += more.waited;
        totals.elapsed += more.elapsed;
        totals.verified += more.verified;
        totals.cpu += more.cpu;
        totals.overhead += more.overhead;
        totals.busy += more.busy;
        totals.batches += more.batches;
        totals.starts += more.starts;
        totals.starting += more.starting;
        totals.storage += more.storage;
        totals.files_read_ahead += more.files_read_ahead;
        totals.setup = more.setup.or(totals.setup);
        merge_remarks(&mut totals.left, more.left);
        merge_remarks(&mut totals.mismatches, more.mismatches);
        merge(&mut totals.sites, more.sites, |a, b| a.name == b.name, SiteCounts::add);
        let same = |a: &Cost, b: &Cost| a.call == b.call && a.site == b.site;
        merge(&mut totals.costs, more.costs, same, |known, it| known.seconds += it.seconds);
        if let Some((worker, bytes)) = more.copied {
            self.copied.entry(worker).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
        }
    }

    pub fn has_mismatches(&self) -> bool {
        !self.totals.mismatches.is_empty()
    }

    fn share_of_samples(&self, part: f64) -> f64 {
        share(part, self.totals.samples as f64)
    }

    /// How many times less CPU it took than stock would have.
    fn gain(&self) -> Option<f64> {
        let Counts { cpu, overhead, samples, ref sites, .. } = self.totals;
        let untimed: f64 = sites.iter().filter(|it| it.saved().is_none()).map(|it| it.ours).sum();
        let stock = cpu - overhead + sites.iter().filter_map(SiteCounts::saved).sum::<f64>();
        (samples > 0 && cpu > 0.0 && stock > 0.0 && untimed < 0.1 * cpu).then(|| stock / cpu)
    }

    fn profiled(&self) -> f64 {
        self.totals.costs.iter().map(|it| it.seconds).sum()
    }

    /// With their shares, largest first.
    fn costs(&self) -> Vec<(&Cost, f64)> {
        let whole = self.profiled();
        let mut costs = Vec::from_iter(self.totals.costs.iter().map(|it| (it, share(it.seconds, whole))));
        costs.sort_by(|a, b| b.1.total_cmp(&a.1));
        costs.truncate(MOST_COSTS);
        costs
    }

    /// Each piece is a kind and a sentence.
    fn advice(&self) -> Vec<(&'static str, String)> {
        let mut advice = Vec::new();
        if let Some(setup) = self.totals.setup.filter(|_| self.totals.elapsed >= SHORTEST_RUN) {
            advice = self.advice_on_waiting(setup);
        }
        if let Some(&most) = self.copied.values().max() {
            let names = Vec::from_iter(self.copied.keys().map(u32::to_string)).join(", ");
            let (workers, size) = (if self.copied.len() > 1 { "workers" } else { "worker" }, format_size(most));
            let cure = "if the data set holds many Python objects, keep them in NumPy arrays instead";
            advice.push((
                "copy_on_write",
                format!("{workers} {names} grew by up to {size} through copy-on-write; {cure}"),
            ));
        }
        advice
    }

    fn advice_on_waiting(&self, Setup { workers, is_persistent, cores }: Setup) -> Vec<(&'static str, String)> {
        let Counts { waited, elapsed, busy, batches, starts, starting, storage, .. } = self.totals;
        let ranks = self.ranks.len() as u64;
        // A pass's first batch has to be made in any case, and the first pass has to be started.
        let first_batches = if workers > 0 { busy / batches.max(1) as f64 * starts as f64 } else { starting };
        let starting = (starting - first_batches).max(0.0);
        let restarts = share(starting * (1.0 - share(ranks as f64, starts as f64)), elapsed);
        let (waited, elapsed) = (waited - starting, elapsed - starting);
        let mut advice = Vec::new();
        if restarts >= LARGE_WAIT && !is_persistent {
            let text = "persistent_workers=True would save that, though it changes the workers' random numbers";
            advice.push((
                "persistent_workers",
                format!("starting workers again took {} of the time; {text}", percent(restarts)),
            ));
        }
        let storage = share(storage, self.profiled());
        if share(waited, elapsed) >= LARGE_WAIT {
            let training = (elapsed - waited).max(1e-6);
            let (fetching, each) = (if workers > 0 { busy } else { waited }, cores / ranks.max(1));
            let needed = ((fetching / training).ceil() as u64).max(workers + 1);
            // Workers that only wait need no core.
            let computing = share(self.totals.cpu, fetching).max(0.25);
            let most = each.max((0.75 * each as f64 / computing) as u64);
            // If they were idle, it is the process that iterates which can't take their batches any faster.
            let are_busy = workers == 0 || share(busy, elapsed * workers as f64) > 0.7;
            if storage >= SLOW_STORAGE {
                let text =
                    format!("fetching waited for files {} of its time; a faster disk would help", percent(storage));
                advice.push(("faster_disk", text));
            } else if are_busy && workers.max(1) < most {
                let text =
                    format!("training waits for input; more workers would help: try num_workers={}", needed.min(most));
                advice.push(("more_workers", text));
            } else if are_busy {
                advice.push(("more_cores", "training waits for input, and there is no core to spare".into()));
            }
        } else if share(waited, elapsed) < SMALL_WAIT && advice.is_empty() {
            advice.push(("nothing", "training is the bottleneck, so faster input would gain nothing".into()));
        }
        advice
    }

    pub fn json(&self) -> Value {
        let totals = &self.totals;
        let cost = |(cost, share): (&Cost, f64)| json!({"call": cost.call, "share": share, "file": cost.site.file, "line": cost.site.line});
        json!({
            "dataset": self.dataset,
            "file": self.site.file,
            "line": self.site.line,
            "ranks": self.ranks.len(),
            "samples": totals.samples,
            "gain": self.gain(),
            "cpu_seconds": totals.cpu,
            "savings": Vec::from_iter(totals.sites.iter().map(|it| json!({"call": it.name, "seconds": it.saved()}))),
            "costs": Vec::from_iter(self.costs().into_iter().map(cost)),
            "advice": Vec::from_iter(self.advice().into_iter().map(|(kind, text)| json!({"kind": kind, "text": text}))),
            "native_share": self.share_of_samples(totals.native),
            "partly_native_share": self.share_of_samples(totals.partly_native),
            "images": totals.images,
            "cache_hits": totals.cache_hits,
            "files_read_ahead": totals.files_read_ahead,
            "wait_share": share(totals.waited, totals.elapsed),
            "left_to_python": totals.left,
            "verified": totals.verified,
            "mismatches": totals.mismatches,
        })
    }

    fn first_line(&self) -> String {
        let totals = &self.totals;
        let gain = match self.gain() {
            None => "gain unknown".into(),
            Some(gain) if gain >= 1.05 => format!("{gain:.1} times less CPU than stock"),
            Some(gain) if gain > 0.95 => "as much CPU as stock".into(),
            Some(gain) if gain + share(totals.overhead, totals.cpu) > 0.95 => {
                format!("{:.1} times more CPU than stock, for its checks and its cache", 1.0 / gain)
            }
            Some(gain) => format!("{:.1} times more CPU than stock", 1.0 / gain),
        };
        let mut line =
            format!("{} at {}: {gain}; {}", self.dataset, short(&self.site), counted(totals.samples, "sample"));
        if self.ranks.len() > 1 {
            line += &format!(" over {} ranks", self.ranks.len());
        }
        if totals.native > 0.0 {
            line += &format!(", {} native", percent(self.share_of_samples(totals.native)));
        }
        if totals.cache_hits > 0 {
            line += &format!(", {}", counted(totals.cache_hits, "cache hit"));
        }
        if totals.files_read_ahead > 0 {
            line += &format!(", {} read ahead", counted(totals.files_read_ahead, "file"));
        }
        format!("{line}; waited for input {} of the time", percent(share(totals.waited, totals.elapsed)))
    }

    pub fn text(&self, lines: &mut Vec<String>) {
        let totals = &self.totals;
        lines.push(self.first_line());
        if self.profiled() >= SHORTEST_PROFILE {
            let describe = |(cost, share): (&Cost, f64)| {
                let place = if cost.site == self.site { String::new() } else { format!(" ({})", short(&cost.site)) };
                format!("{} {}{place}", percent(share), cost.call)
            };
            let costs = Vec::from_iter(self.costs().into_iter().take(COSTS_SHOWN).map(describe));
            lines.push(format!("  largest costs: {}", costs.join(", ")));
        }
        let describe = |Remark { reason, site, count }: &Remark| match count {
            1 => format!("{reason} ({})", short(site)),
            _ => format!("{reason} ({}, {count} times)", short(site)),
        };
        listed(lines, &totals.left, |it| format!("  left to Python: {}", describe(it)));
        if totals.verified > 0 && totals.mismatches.is_empty() {
            lines.push(format!("  verified {}: the same bits as stock", counted(totals.verified, "image")));
        }
        let verdict = if totals.verified > 0 { "verify FAILED" } else { "left to Python from then on" };
        lines.extend(totals.mismatches.iter().map(|it| format!("  {verdict}: {}", describe(it))));
        lines.extend(self.advice().into_iter().map(|(_, text)| format!("  advice: {text}")));
    }
}
