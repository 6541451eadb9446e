//! Adds up the messages of every process in a run, as text and as JSON.

use serde_json::{Value, json};

use crate::channel::Message;
use crate::loader::Loader;
use crate::region::Region;

/// Of the JSON. Fields may be added within a version.
const VERSION: u32 = 1;
/// The text is a few lines; the JSON has the rest.
const LOADERS_SHOWN: usize = 8;
const REGIONS_SHOWN: usize = 12;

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
                    self.loaders.push(Loader::new(id, dataset, site));
                    self.loaders.len() - 1
                });
                self.loaders[index].add(rank, *counts);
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
        let shown = |(index, loader): &(usize, &Loader)| *index < LOADERS_SHOWN || loader.has_mismatches();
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
