//! How many records each file of a source has. Counting may read it all, so counts are kept in the disk cache.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use stoker_diagnostic::Diagnostic;
use stoker_formats::{Format, Position};
use stoker_storage::{Error, File, stop_retrying_when};
use stoker_values::guard;

use super::records::{files_of, open_file};
use crate::run::Pass;
use crate::sample::{Fault, Origin};

const THREADS: usize = 8;

/// An error that ends a file counts as a record, since it takes a record's place in the stream.
fn count(file: &File, format: &dyn Format, pass: &Pass) -> Result<u64, Diagnostic> {
    let mut count = 0;
    let mut read = || {
        if let Some(stated) = format.count(file)? {
            count = stated;
            return Ok(());
        }
        let mut records = open_file(format, file, Position::default(), pass)?;
        while records.next()?.is_some() {
            count += 1;
            if pass.is_abandoned() {
                return Err(Error::unavailable("counting was stopped"));
            }
        }
        Ok(())
    };
    match guard(&mut read) {
        Ok(Ok(())) => Ok(count),
        Ok(Err(Error::Unavailable(reason))) => Err(reason),
        Ok(Err(Error::Bad(_))) | Err(_) => Ok(count + 1),
    }
}

/// The numbers that `find` gives for a file, which are known by `what` they are.
pub fn remembered<E>(
    what: &str,
    id: usize,
    index: usize,
    pass: &Pass,
    find: impl FnOnce(&File) -> Result<Vec<u64>, E>,
) -> Result<Vec<u64>, E> {
    let (engine, source) = (&pass.engine, &pass.engine.sources[id]);
    let listing = files_of(source).0;
    let version = listing.entry(index).version;
    let meaning = format!("{what} {} {} {}", pass.is_as_version_1(), source.settings(), listing.unique_name(index));
    let key = crate::run::cache::disk_key(&meaning, version.into());
    let (disk, mut bytes) = (engine.disk().filter(|_| version != 0), Vec::new());
    if disk.is_some_and(|disk| disk.read_whole(key, &mut bytes)) {
        return Ok(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect());
    }
    engine.watch.reading(Origin { source: id, file: index, record: 0 });
    let (started, numbers) = (Instant::now(), find(&listing.file(index))?);
    let bytes = Vec::from_iter(numbers.iter().flat_map(|it| it.to_le_bytes()));
    disk.inspect(|disk| crate::run::cache::write(disk, key, &bytes, started.elapsed()));
    Ok(numbers)
}

fn count_of(id: usize, index: usize, pass: &Pass) -> Result<u64, Arc<Fault>> {
    let (listing, format) = files_of(&pass.engine.sources[id]);
    listing.hold(index);
    let found = remembered("count", id, index, pass, |file| count(file, format, pass).map(|count| vec![count]));
    found
        .map(|count| count[0])
        .map_err(|reason| Fault::fatal(Some(Origin { source: id, file: index, record: 0 }), reason))
}

/// For each of the source's `indexes`.
pub fn of(id: usize, indexes: &[usize], pass: &Pass) -> Result<Arc<[u64]>, Arc<Fault>> {
    let known = &pass.engine.counts[id][usize::from(pass.is_as_version_1())];
    if let Some(counts) = known.get() {
        return Ok(Arc::clone(counts));
    }
    let (files, next) = (indexes.len(), AtomicUsize::new(0));
    // Ranks start at different files, so that those on one machine find each other's counts.
    let first = files * pass.engine.options.rank as usize / pass.engine.options.world_size as usize;
    let work = || {
        stop_retrying_when(Arc::clone(&pass.abandoned));
        let indices = std::iter::from_fn(|| Some(next.fetch_add(1, Relaxed)).filter(|&turn| turn < files))
            .map(|turn| (first + turn) % files);
        indices.map(|index| Ok((index, count_of(id, indexes[index], pass)?))).collect::<Result<Vec<_>, Arc<Fault>>>()
    };
    let mut counts = vec![0; files];
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS.min(files)).map(|_| scope.spawn(work)).collect();
        let found = threads.into_iter().map(|thread| thread.join().expect("counting is guarded"));
        found
            .into_iter()
            .try_for_each(|found| found.map(|found| found.into_iter().for_each(|(index, count)| counts[index] = count)))
    })?;
    Ok(Arc::clone(known.get_or_init(|| counts.into())))
}
