//! Reads ahead on another thread, so that the network and decompression overlap with parsing.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, sync_channel};

use crate::retry::{stop_flag, stop_retrying_when};
use crate::store::Reader;

const FIRST_BLOCK: u64 = 32 << 10;
const LARGEST_BLOCK: u64 = 1 << 20;
const BLOCKS_AHEAD: usize = 8;

struct Ahead {
    blocks: Receiver<io::Result<Vec<u8>>>,
    block: Cursor<Vec<u8>>,
    ended: bool,
}

/// The same bytes and errors as `reader`, fetched up to 8 MiB early.
pub fn read_ahead(mut reader: Reader) -> io::Result<Reader> {
    let (sender, blocks) = sync_channel(BLOCKS_AHEAD);
    let stop = stop_flag();
    std::thread::Builder::new().name("stoker-read".into()).spawn(move || {
        stop.into_iter().for_each(stop_retrying_when);
        let mut size = FIRST_BLOCK;
        loop {
            let mut block = Vec::with_capacity(size as usize);
            let outcome = (&mut reader).take(size).read_to_end(&mut block);
            // What came before an error is still good. An empty block marks the end.
            let wanted = block.is_empty() || sender.send(Ok(block)).is_ok();
            if !wanted || !matches!(outcome, Ok(count) if count as u64 == size) {
                return drop(sender.send(outcome.map(|_| Vec::new())));
            }
            size = LARGEST_BLOCK.min(2 * size);
        }
    })?;
    Ok(Box::new(Ahead { blocks, block: Cursor::default(), ended: false }))
}

impl Read for Ahead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 && !self.ended {
            let block = self.blocks.recv().map_err(|_| io::Error::other("reading stopped early"))??;
            self.ended = block.is_empty();
            self.block = Cursor::new(block);
        }
        self.block.read(buffer)
    }
}
