//! Adds up the messages of every process in a run, as text and as JSON.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::{Value, json};
use stoker_host::counted;

use crate::call_site::{CallSite, listed, short};
use crate::channel::{Counts, Message, Remark};
use crate::region::Region;

/// Of the JSON. Fields may be added within a version.
const VERSION: u32 = 1;
/// The text is a few lines; the JSON has the rest.
const LOADERS_SHOWN: usize = 8;
const REGIONS_SHOWN: usize = 12;

struct Loader {
    id: String,
    dataset: String,
    site: CallSite,
    ranks: BTreeSet<u32>,
    totals: Counts,
}

/// A part of the report that something other than the agent has written.
pub struct Section {
    /// For `--report`.
    pub json: Value,
    /// For a terminal.
    pub lines: Vec<String>,
}

/// What the agent did.
#[derive(Default)]
pub struct Report {
    loaders: Vec<Loader>,
    regions: Vec<(String, Region)>,
    notes: Vec<String>,
    /// What became of its cores.
    pub cores: Option<Section>,
}

fn merge(totals: &mut Vec<Remark>, more: Vec<Remark>) {
    for remark in more {
        match totals.iter_mut().find(|known| known.reason == remark.reason && known.site == remark.site) {
            Some(known) => known.count += remark.count,
            None => totals.push(remark),
        }
    }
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

impl Loader {
    fn add(&mut self, more: Counts) {
        let totals = &mut self.totals;
        totals.samples += more.samples;
        totals.native += more.native;
        totals.partly_native += more.partly_native;
        totals.images += more.images;
        totals.cache_hits += more.cache_hits;
        totals.waited += more.waited;
        totals.elapsed += more.elapsed;
        totals.verified += more.verified;
        merge(&mut totals.left, more.left);
        merge(&mut totals.mismatches, more.mismatches);
    }

    fn share_of_samples(&self, part: f64) -> f64 {
        share(part, self.totals.samples as f64)
    }

    fn json(&self) -> Value {
        let totals = &self.totals;
        json!({
            "dataset": self.dataset,
            "file": self.site.file,
            "line": self.site.line,
            "ranks": self.ranks.len(),
            "samples": totals.samples,
            "native_share": self.share_of_samples(totals.native),
            "partly_native_share": self.share_of_samples(totals.partly_native),
            "images": totals.images,
            "cache_hits": totals.cache_hits,
            "wait_share": share(totals.waited, totals.elapsed),
            "left_to_python": totals.left,
            "verified": totals.verified,
            "mismatches": totals.mismatches,
        })
    }

    fn text(&self, lines: &mut Vec<String>) {
        let totals = &self.totals;
        let mut line = format!("{} at {}: {}", self.dataset, short(&self.site), counted(totals.samples, "sample"));
        if self.ranks.len() > 1 {
            line += &format!(" over {} ranks", self.ranks.len());
        }
        line += &format!(", {} native", percent(self.share_of_samples(totals.native)));
        if totals.partly_native > 0.0 {
            line += &format!(" ({} partly)", percent(self.share_of_samples(totals.partly_native)));
        }
        let waited = percent(share(totals.waited, totals.elapsed));
        lines.push(format!(
            "{line}, {}; waited for input {waited} of the time",
            counted(totals.cache_hits, "cache hit")
        ));
        if totals.images == 0 && totals.left.is_empty() && totals.mismatches.is_empty() {
            lines.push("  no image was seen to be read, so it ran as it was".into());
        }
        let describe =
            |remark: &Remark| format!("{} ({}, {})", remark.reason, short(&remark.site), counted(remark.count, "time"));
        listed(lines, &totals.left, |it| format!("  left to Python: {}", describe(it)));
        if totals.verified > 0 && totals.mismatches.is_empty() {
            lines.push(format!("  verified {}: the same bits as stock", counted(totals.verified, "image")));
        }
        let verdict = if totals.verified > 0 { "verify FAILED" } else { "left to Python from then on" };
        lines.extend(totals.mismatches.iter().map(|it| format!("  {verdict}: {}", describe(it))));
    }
}

impl Report {
    /// Counts a message.
    pub fn add(&mut self, message: Message) {
        match message {
            Message::Note { text } if !self.notes.contains(&text) => self.notes.push(text),
            Message::Note { .. } | Message::Input { .. } | Message::Progress(_) | Message::AskForReport => {}
            Message::Region { id, region } => match self.regions.iter_mut().find(|known| known.0 == id) {
                Some(known) => known.1 = *region,
                None => self.regions.push((id, *region)),
            },
            Message::Loader { id, dataset, site, rank, counts } => {
                let index = self.loaders.iter().position(|loader| loader.id == id).unwrap_or_else(|| {
                    self.loaders.push(Loader { id, dataset, site, ranks: BTreeSet::new(), totals: Counts::default() });
                    self.loaders.len() - 1
                });
                self.loaders[index].ranks.insert(rank);
                self.loaders[index].add(counts);
            }
        }
    }

    /// Whether it has nothing to say of loaders, regions or cores.
    fn is_empty(&self) -> bool {
        self.loaders.is_empty()
            && self.regions.is_empty()
            && self.cores.as_ref().is_none_or(|cores| cores.lines.is_empty())
    }

    /// Whether any loader was seen.
    pub fn has_loaders(&self) -> bool {
        !self.loaders.is_empty()
    }

    /// Whether anything was compiled under `stoker.graphs`.
    pub fn has_regions(&self) -> bool {
        !self.regions.is_empty()
    }

    /// Whether it has nothing to say at all.
    pub fn is_silent(&self) -> bool {
        self.is_empty() && self.notes.is_empty()
    }

    /// All of it.
    pub fn json(&self) -> String {
        let loaders: Vec<_> = self.loaders.iter().map(Loader::json).collect();
        let cores = self.cores.as_ref().map(|cores| &cores.json);
        let regions = Vec::from_iter(self.regions.iter().map(|(_, region)| region));
        let all =
            json!({"version": VERSION, "loaders": loaders, "regions": regions, "cores": cores, "notes": self.notes});
        format!("{all:#}\n")
    }

    /// A few lines for a terminal.
    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        let shown = |(index, loader): &(usize, &Loader)| *index < LOADERS_SHOWN || !loader.totals.mismatches.is_empty();
        let loaders: Vec<_> = self.loaders.iter().enumerate().filter(shown).collect();
        loaders.iter().for_each(|(_, loader)| loader.text(&mut lines));
        match self.loaders.len() - loaders.len() {
            0 if self.is_empty() => lines.push("saw no PyTorch DataLoader, so no input was sped up".into()),
            0 => {}
            more => lines.push(format!("and {more} more loaders, which --report lists")),
        }
        self.regions.iter().take(REGIONS_SHOWN).for_each(|(_, region)| region.text(&mut lines));
        if self.regions.len() > REGIONS_SHOWN {
            lines.push(format!(
                "and {} more compiled regions, which --report lists",
                self.regions.len() - REGIONS_SHOWN
            ));
        }
        lines.extend(self.cores.iter().flat_map(|cores| cores.lines.clone()));
        lines.extend(self.notes.iter().cloned());
        // File names come from the script, and must not drive the terminal.
        lines
            .iter()
            .map(|line| format!("stoker: {}", line.replace(char::is_control, "?")))
            .collect::<Vec<_>>()
            .join("\n")
    }
}
