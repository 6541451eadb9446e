//! Starts a command with the replacements for CUDA's libraries, once their server is known to answer.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use stoker_attach::agent;
use stoker_diagnostic::{Diagnostic, Kind};
use stoker_host::gpu_server::{Address, SERVER_VARIABLE, TOKEN_VARIABLE};
use stoker_model::context::Context;
use stoker_model::spec::JobSpec;

const FOLDER: &str = "_cuda";
/// The variable that the libraries are added to.
pub const PRELOAD_VARIABLE: &str = "LD_PRELOAD";

/// Fails unless a server answers. The program supplies it, since the protocol belongs to the CUDA crates.
pub type Probe = fn(&Address) -> Result<(), Diagnostic>;

/// The server itself is not asked, since it need only be there when the job starts.
pub fn require_token(spec: &JobSpec, context: &Context) -> Result<(), Diagnostic> {
    let is_given = || {
        context.variable(TOKEN_VARIABLE).is_some_and(|token| !token.is_empty())
            || spec.full_roles().into_iter().any(|(_, role)| role.env.contains_key(TOKEN_VARIABLE))
    };
    if spec.gpu_server.is_some() && !is_given() {
        let hint = format!("set {TOKEN_VARIABLE} to the value that the server has");
        return Err(Diagnostic::at("gpu_server", "a GPU server needs a token").hint(hint));
    }
    Ok(())
}

/// `package` is where the command sees Stoker's, if that is elsewhere. `preloaded` stays, after these libraries.
pub fn variables(
    address: &Address,
    package: Option<&Path>,
    preloaded: Option<&OsStr>,
) -> Result<[(&'static str, OsString); 3], Diagnostic> {
    let installed = agent::package().map_err(|error| error.kind(Kind::Invalid))?.join(FOLDER);
    let folder = package.map_or(installed.clone(), |package| package.join(FOLDER));
    if folder.as_os_str().as_encoded_bytes().iter().any(|byte| b" :".contains(byte)) {
        let diagnostic = Diagnostic::new(format!("{PRELOAD_VARIABLE} can't hold the path {}", folder.display()));
        return Err(diagnostic.hint("install Stoker in a folder with no space or colon in its path"));
    }
    let entries = installed.read_dir().map_err(|error| Diagnostic::new(format!("{}: {error}", installed.display())))?;
    let mut names = Vec::from_iter(entries.flatten().map(|entry| entry.file_name()));
    // The one with the code comes first. The others must be loaded too, since torch's search path would find NVIDIA's.
    names.sort_by_key(|name| (name != "libstoker_cuda.so", name.clone()));
    let libraries = names.iter().map(|name| folder.join(name).into_os_string());
    let all = Vec::from_iter(libraries.chain(preloaded.filter(|own| !own.is_empty()).map(OsString::from)));
    Ok([
        (PRELOAD_VARIABLE, all.join(OsStr::new(":"))),
        (SERVER_VARIABLE, address.to_string().into()),
        ("TRITON_LIBCUDA_PATH", folder.into()),
    ])
}

/// For a command on this machine. Without the check, a script would quietly fall back to the CPU.
pub fn checked_variables(address: &Address, probe: Probe) -> Result<[(&'static str, OsString); 3], Diagnostic> {
    probe(address).and_then(|()| variables(address, None, std::env::var_os(PRELOAD_VARIABLE).as_deref()))
}
