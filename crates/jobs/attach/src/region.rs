//! What `stoker.graphs` did with a compiled region.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stoker_host::counted;

use crate::call_site::{CallSite, listed, short};

/// Something that was found at a line of the script.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Finding {
    reason: String,
    #[serde(flatten)]
    site: CallSite,
}

/// The fields of `stoker.graphs.Region`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Region {
    function: String,
    #[serde(flatten)]
    site: CallSite,
    phase: String,
    graphs: u64,
    strategy: String,
    timings: BTreeMap<String, f64>,
    copied_input_bytes: u64,
    copied_output_bytes: u64,
    blockers: Vec<Finding>,
    rewrites: Vec<Finding>,
}

impl Region {
    pub(crate) fn text(&self, lines: &mut Vec<String>) {
        let Self { function, phase, strategy, .. } = self;
        let (site, graphs) = (short(&self.site), counted(self.graphs, "CUDA graph"));
        let mut line = format!("{function} at {site}, {phase}: {graphs}, strategy {strategy}");
        if !self.timings.is_empty() {
            let timings = self.timings.iter().map(|(name, seconds)| format!("{name} {:.3} ms", 1e3 * seconds));
            line += &format!(" ({})", Vec::from_iter(timings).join(", "));
        }
        if self.graphs == 0 && !self.timings.is_empty() {
            line += "; a graph was not steadily faster";
        } else if self.graphs > 0 {
            let [inputs, outputs] = [self.copied_input_bytes, self.copied_output_bytes].map(stoker_host::format_size);
            line += &format!("; a replay copies {inputs} in and {outputs} out");
        }
        lines.push(line);
        for (label, findings) in [("not captured", &self.blockers), ("rewritten", &self.rewrites)] {
            listed(lines, findings, |it| format!("  {label}: {} ({})", it.reason, short(&it.site)));
        }
    }
}
