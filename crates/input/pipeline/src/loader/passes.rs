//! Decides where a new loop over a loader starts.

use crate::state::State;

/// A loop that breaks has used up its epoch. The exception is a *look* at one batch where moving on would do harm:
/// it would lose the rest of a loaded epoch, or leave this rank in another epoch than those that did not look.
#[derive(Default)]
pub struct Passes {
    /// The state before the first of the batches that the current loop has been `given`.
    start: Option<State>,
    given: u64,
    /// The loop before it was a look. Loops of one batch each must still move on.
    has_looked: bool,
}

impl Passes {
    /// Call it before `state` moves.
    pub fn begin(&mut self, state: &State) {
        self.start.get_or_insert_with(|| state.clone());
    }

    pub fn count_batch(&mut self) {
        self.given += 1;
    }

    /// Ends the current loop. If it does not count, puts `state` back to where it began, and says so.
    pub fn undo(&mut self, state: &mut State) -> bool {
        let (Some(start), given) = (self.start.take(), std::mem::take(&mut self.given)) else { return true };
        let is_harmful = state.world_size > 1 || !start.position.is_empty();
        let is_look = given == 1 && is_harmful && !self.has_looked && state.left != Some(0);
        if given > 0 {
            self.has_looked = given == 1;
        }
        if given == 0 || is_look {
            *state = start;
        }
        given == 0 || is_look
    }
}
