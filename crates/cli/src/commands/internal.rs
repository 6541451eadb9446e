//! What this program does on behalf of a job or a test. It is no part of its interface.

use stoker_attach::processes::name_this_process;
use stoker_cuda_server::worker;
use stoker_engines::cluster::kit::Kit;
use stoker_engines::cluster::launcher;
use stoker_engines::local::errands;
use stoker_engines::local::private_port::relay;

use crate::failure::Failure;

pub fn run_if_asked() -> Option<Result<(), Failure>> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|first| first == "internal")?;
    let arguments = Vec::from_iter(arguments.map(|argument| argument.to_string_lossy().into_owned()));
    let result = match (arguments.first()?.as_str(), &arguments[1..]) {
        ("errands", _) => {
            name_this_process("job-errands");
            errands::run().map(|()| 0)
        }
        ("serve", _) => {
            name_this_process("job-server");
            stoker_daemon::serving::run().map(|()| 0)
        }
        (worker::COMMAND, orders) => {
            name_this_process(worker::COMMAND);
            worker::run(orders.first().map(String::as_str)).map(|()| 0)
        }
        ("install", [folder]) => Kit::find().and_then(|kit| kit.install(folder.as_ref())).map(|()| 0),
        (relay::COMMAND, arguments) => relay::run(arguments),
        (launcher::COMMAND, arguments) => launcher::run(arguments),
        ("abilities", _) => return Some(crate::output::json(&stoker_engines::abilities::table())),
        _ => return None,
    };
    Some(match result {
        Ok(0) => Ok(()),
        Ok(code) => Err(Failure::silent(code)),
        Err(error) => Err(Failure::new(error.to_string())),
    })
}
