//! Reads a pod list of Alibaba's `cluster-trace-gpu-v2023`, and fits it to one machine.

use stoker_cores::curve::speed_up;

/// Pods that live longer are services. They are cut to this many seconds.
const LONGEST: f64 = 6.0 * 3600.0;
/// The share of the machine that the jobs would fill at the sizes they asked for.
const LOAD: f64 = 0.8;

pub struct Pod {
    cores: u32,
    created: f64,
    seconds: f64,
}

pub struct Job {
    pub asked: u32,
    pub arrival: f64,
    pub parallel: f64,
    /// The seconds that it takes on one core.
    pub work: f64,
}

/// The pods that ran without a GPU, in the order that they were made.
pub fn read(path: &str) -> Result<Vec<Pod>, String> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
    let names: Vec<_> = text.lines().next().unwrap_or_default().split(',').collect();
    let mut pods = Vec::new();
    for (index, line) in text.lines().enumerate().skip(1) {
        let field = |name: &str| names.iter().zip(line.split(',')).find(|(it, _)| **it == name).map(|(_, text)| text);
        let number = |name: &str| {
            let value = field(name).and_then(|text| text.parse::<f64>().ok()).filter(|it| it.is_finite());
            value.ok_or_else(|| format!("{path}:{}: expected a number in the column {name}", index + 1))
        };
        if number("num_gpu")? == 0.0 && field("scheduled_time") != Some("") {
            pods.push(Pod {
                cores: (number("cpu_milli")? / 1000.0).ceil().max(1.0) as u32,
                created: number("creation_time")?,
                seconds: (number("deletion_time")? - number("scheduled_time")?).clamp(1.0, LONGEST),
            });
        }
    }
    pods.sort_by(|a, b| a.created.total_cmp(&b.created));
    if pods.len() < 2 { Err(format!("{path}: it has too few pods without a GPU")) } else { Ok(pods) }
}

/// Arrivals keep their pattern, and are squeezed to give [`LOAD`].
pub fn jobs(pods: &[Pod], cores: u32, curves: &[f64]) -> Vec<Job> {
    let total: f64 = pods.iter().map(|pod| f64::from(pod.cores.min(cores)) * pod.seconds).sum();
    let (first, last) = (pods[0].created, pods[pods.len() - 1].created);
    let scale = total / (LOAD * f64::from(cores)) / (last - first).max(1.0);
    let job = |(pod, &parallel): (&Pod, &f64)| {
        let asked = pod.cores.min(cores);
        Job { asked, arrival: (pod.created - first) * scale, parallel, work: pod.seconds * speed_up(parallel, asked) }
    };
    pods.iter().zip(curves.iter().cycle()).map(job).collect()
}
