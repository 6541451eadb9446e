use std::time::Duration;

use stoker_cores::view::{Moment, Share, Sharing};
use stoker_daemon::client::Client;
use stoker_model::counted;

use crate::exit::Exit;
use crate::output::{self, name_of};

const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// Of history.
const SECONDS: usize = 12;
/// Goes to the top of the screen, and clears it.
const CLEAR: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub struct Arguments {
    /// Print it once, as when the output is not a terminal
    #[arg(long)]
    once: bool,
    /// Print it once, as JSON, with a minute of history
    #[arg(long)]
    json: bool,
}

/// A bar for each second, and then the latest figure. `top` is the least value that fills a bar.
fn over_time(task: &Share, top: f64, value: fn(&Moment) -> Option<f64>, latest: Option<String>) -> String {
    let values: Vec<_> = task.history[task.history.len().saturating_sub(SECONDS)..].iter().filter_map(value).collect();
    let top = values.iter().copied().fold(top, f64::max);
    let bars: String = values.iter().map(|value| BARS[((value / top * 8.0).ceil() as usize).min(8)]).collect();
    latest.map_or("-".into(), |latest| format!("{bars:>SECONDS$} {latest}"))
}

fn row(task: &Share, machine: u32, is_one_of_several: bool) -> [String; 8] {
    let last = task.history.last();
    let cores = task.cores.map(|cores| if cores == 0 { "paused".into() } else { cores.to_string() });
    let rate = last.and_then(|it| it.steps_per_second).map(|it| format!("{it:.*}", if it < 100.0 { 1 } else { 0 }));
    let wait = last.and_then(|it| it.input_wait).map(|share| format!("{:.0}%", share * 100.0));
    let most = task.cpus.as_ref().and_then(|it| it.rsplit('.').next()?.parse().ok()).unwrap_or(machine).min(machine);
    let name: String = task.name.chars().take(24).collect();
    [
        task.job.clone(),
        if is_one_of_several { format!("{name} {}", task.task) } else { name },
        task.cpus.clone().unwrap_or("-".into()),
        over_time(task, most.into(), |it| it.cores.map(f64::from), cores),
        last.map_or("-".into(), |it| format!("{:.1}", it.busy)),
        over_time(task, 1e-9, |it| it.steps_per_second, rate),
        over_time(task, 1.0, |it| it.input_wait, wait),
        format!("{} ago: {}", output::span(task.changed_at, None), task.reason),
    ]
}

fn describe(sharing: &Sharing) -> String {
    let allocation = sharing.allocation.map(|it| format!(", {}", name_of(it))).unwrap_or_default();
    let heading = format!("{}; policy {}{allocation}\n", counted(sharing.cores, "core"), name_of(sharing.policy));
    if sharing.tasks.is_empty() {
        return heading + "nothing is running; a `stoker run` shows here if it has --cpus\n";
    }
    let columns = ["JOB", "NAME", "CPUS", "CORES", "BUSY", "STEPS/S", "INPUT WAIT", "LAST CHANGE"].map(String::from);
    let has_several = |task: &Share| sharing.tasks.iter().filter(|other| other.job == task.job).count() > 1;
    let rows = sharing.tasks.iter().map(|task| row(task, sharing.cores, has_several(task)));
    let rows = Vec::from_iter([columns].into_iter().chain(rows));
    let wide = output::table(&rows, None);
    if output::width().is_none_or(|width| wide.lines().all(|line| line.chars().count() <= width)) {
        return heading + &wide;
    }
    // Each reason gets a line of its own.
    let figures: Vec<[String; 7]> = rows.iter().map(|row| std::array::from_fn(|column| row[column].clone())).collect();
    let (figures, mut text) = (output::table(&figures, output::width()), heading);
    for (index, (line, row)) in figures.lines().zip(&rows).enumerate() {
        text += &format!("{line}\n");
        if index > 0 {
            text += &output::table(&[[format!("  {}", row[7])]], output::width());
        }
    }
    text
}

pub fn top(arguments: &Arguments) -> Result<(), Exit> {
    let client = Client::new()?;
    loop {
        let sharing: Sharing = client.get("/v1/cores")?;
        match output::height() {
            _ if arguments.json => return output::json(&sharing),
            Some(height) if !arguments.once => {
                let lines: String = describe(&sharing).split_inclusive('\n').take(height.max(3) - 2).collect();
                output::write(format!("{CLEAR}{lines}Ctrl-C quits\n").as_bytes())?;
            }
            _ => return output::write(describe(&sharing).as_bytes()),
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}
