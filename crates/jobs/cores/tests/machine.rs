//! Topology, placement and limits.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use stoker_cores::placement::{Request, place};
use stoker_cores::topology::{Cpu, read, uniform};

fn write(root: &Path, name: &str, text: &str) {
    fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
    fs::write(root.join(name), text).unwrap();
}

fn placed(cpus: &[Cpu], counts: &[u32], present: &[Vec<u32>]) -> Vec<Vec<u32>> {
    let present = |job: usize| present.get(job).map_or(&[][..], Vec::as_slice);
    let requests = counts.iter().enumerate().map(|(job, &count)| Request { count, present: present(job) });
    place(cpus, &requests.collect::<Vec<_>>())
}

fn distinct(cpus: &[Cpu], ids: &[u32], part: fn(&Cpu) -> u32) -> HashSet<u32> {
    ids.iter().map(|&id| part(&cpus[id as usize])).collect()
}

#[test]
fn siblings_and_nodes_are_read() {
    let root = tempfile::tempdir().unwrap();
    write(root.path(), "cpu5/topology/thread_siblings_list", "1,5\n");
    write(root.path(), "cpu5/node1/file", "");
    write(root.path(), "cpu3/topology/thread_siblings_list", "2-3\n");
    let described: Vec<_> = read(root.path(), &[3, 5, 9]).iter().map(|cpu| (cpu.id, cpu.core, cpu.node)).collect();
    assert_eq!(described, [(3, 2, 0), (5, 1, 1), (9, 9, 0)]);
}

#[test]
fn jobs_keep_to_a_node_and_share_no_core_with_another() {
    let cpus = uniform(2, 4, 2);
    for counts in [[2, 2, 4], [4, 4, 8]] {
        let jobs = placed(&cpus, &counts, &[]);
        assert!(jobs.iter().all(|own| distinct(&cpus, own, |cpu| cpu.node).len() == 1), "{jobs:?}");
        let cores: usize = jobs.iter().map(|own| distinct(&cpus, own, |cpu| cpu.core).len()).sum();
        assert_eq!(cores, 8, "{jobs:?}");
        assert_eq!(distinct(&cpus, &jobs.concat(), |cpu| cpu.core).len(), 8, "{jobs:?}");
    }
}

#[test]
fn placements_are_disjoint_and_move_nothing_needlessly() {
    let (cpus, mut random, mut before) = (uniform(2, 8, 2), fastrand::Rng::with_seed(0), vec![Vec::new(); 5]);
    for _ in 0..2000 {
        let counts = [(); 5].map(|()| random.u32(..=6));
        let after = placed(&cpus, &counts, &before);
        assert_eq!(after.concat().iter().collect::<HashSet<_>>().len() as u32, counts.iter().sum::<u32>());
        for ((old, new), count) in before.iter().zip(&after).zip(counts) {
            assert!(new.len() == count as usize && (new.starts_with(old) || old.starts_with(new)));
        }
        before = after;
    }
}
