//! Compares two captures of the same work, whose inputs were at different addresses.
//!
//! A word points into an input only if it moved as far as that input did. So an integer that looks like an address is
//! left alone. In a node that may know of an input, every other difference must be
//! a pointer to other memory, or nothing is patched.

use std::ops::Range;

/// What a node does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Work {
    /// All that holds no pointer: its type, and a kernel's function and shape.
    pub identity: Vec<u64>,
    /// A kernel's arguments, or the addresses of a copy or a fill.
    pub words: Vec<u64>,
    /// What made it was given no input, so none of its words can point to one.
    pub is_unaware: bool,
}

/// A graph, and the memory of each of its inputs.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct Capture {
    pub works: Vec<Work>,
    pub inputs: Vec<Range<u64>>,
}

/// A word that points `offset` bytes into an input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Site {
    pub node: usize,
    pub word: usize,
    pub input: usize,
    pub offset: u64,
}

/// Why the pointers can't be told for certain.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Unexplained {
    #[error("the inputs of the two captures overlap, or differ in size")]
    Inputs,
    #[error("the work depends on where the inputs are")]
    Work,
    #[error("byte {byte} of node {node}'s arguments changes between captures, and is no plain pointer")]
    Word { node: usize, byte: usize },
}

/// A pointer may be just past an input's end.
fn reaches(input: &Range<u64>, address: u64) -> bool {
    (input.start..=input.end).contains(&address)
}

/// Each pointer to an input, in the order of the nodes. `memory` is all else that the graphs may point to.
///
/// Nothing else may have moved exactly as far as an input did, since it would pass for a pointer from before that
/// input's start or beyond its end, which is refused.
pub fn find(first: &Capture, second: &Capture, memory: &[Range<u64>]) -> Result<Vec<Site>, Unexplained> {
    let pairs = Vec::from_iter(first.inputs.iter().zip(&second.inputs));
    let mut all = Vec::from_iter(first.inputs.iter().chain(&second.inputs));
    all.sort_by_key(|input| input.start);
    if first.inputs.len() != second.inputs.len()
        || all.windows(2).any(|pair| pair[0].end >= pair[1].start)
        || pairs.iter().any(|(a, b)| a.end.wrapping_sub(a.start) != b.end.wrapping_sub(b.start))
    {
        return Err(Unexplained::Inputs);
    }
    let is_alike = |(a, b): (&Work, &Work)| a.identity == b.identity && a.words.len() == b.words.len();
    if first.works.len() != second.works.len() || !first.works.iter().zip(&second.works).all(is_alike) {
        return Err(Unexplained::Work);
    }
    let is_other_memory =
        |word| memory.iter().any(|range| reaches(range, word)) && !all.iter().any(|input| reaches(input, word));
    let mut sites = Vec::new();
    for (node, (work, other)) in first.works.iter().zip(&second.works).enumerate().filter(|(_, it)| !it.1.is_unaware) {
        for (word, (&a, &b)) in work.words.iter().zip(&other.words).enumerate().filter(|(_, (a, b))| a != b) {
            let moved_alike =
                |(from, to): &(&Range<u64>, &Range<u64>)| a.wrapping_sub(from.start) == b.wrapping_sub(to.start);
            if let Some(input) = pairs.iter().position(|pair| moved_alike(pair) && reaches(pair.0, a)) {
                sites.push(Site { node, word, input, offset: a - pairs[input].0.start });
            } else if pairs.iter().any(moved_alike) || !is_other_memory(a) || !is_other_memory(b) {
                return Err(Unexplained::Word { node, byte: 8 * word });
            }
        }
    }
    Ok(sites)
}
