//! Who is connected: a file for each worker, named by its pid.

use std::fs;
use std::path::Path;

use stoker_cuda_wire::greeting::Client;

pub fn title(client: &Client) -> String {
    format!("{} (pid {} on {}, from {})", client.program.name, client.program.pid, client.program.host, client.address)
}

fn read(path: &Path) -> Option<Client> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// A full disk costs only the line in `stoker gpu status`.
pub fn write(folder: &Path, client: &Client) {
    let (path, text) = (folder.join(client.worker_pid.to_string()), serde_json::to_vec(client).unwrap_or_default());
    let draft = path.with_extension("new");
    let _ = fs::write(&draft, text).and_then(|()| fs::rename(draft, path));
}

pub fn remove(folder: &Path, worker: u32) -> Option<Client> {
    let path = folder.join(worker.to_string());
    read(&path).inspect(|_| drop(fs::remove_file(&path)))
}

pub fn list(folder: &Path) -> Vec<Client> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut clients = Vec::from_iter(paths.filter(|path| path.extension().is_none()).filter_map(|path| read(&path)));
    clients.sort_by_key(|client| client.worker_pid);
    clients
}
