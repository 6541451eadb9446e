//! Chooses the CPUs behind each grant. No two jobs get the same one.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::topology::Cpu;

/// What one job is to have.
pub struct Request<'a> {
    /// How many.
    pub count: u32,
    /// What it has now, in the order that it got them.
    pub present: &'a [u32],
}

struct Machine<'a> {
    cpus: &'a [Cpu],
    /// For each CPU, the places of its other threads.
    siblings: Vec<Vec<usize>>,
    owners: Vec<Option<usize>>,
}

impl Machine<'_> {
    fn free_on_each_node(&self) -> HashMap<u32, usize> {
        let mut free = HashMap::new();
        for (cpu, _) in self.cpus.iter().zip(&self.owners).filter(|(_, owner)| owner.is_none()) {
            *free.entry(cpu.node).or_default() += 1;
        }
        free
    }

    /// The node of a job's last CPU while that has room; otherwise the emptiest, where it can grow.
    fn node_for(&self, own: &[usize]) -> Option<u32> {
        let free = self.free_on_each_node();
        let home = own.iter().rev().map(|&index| self.cpus[index].node).find(|node| free.contains_key(node));
        home.or_else(|| free.into_iter().max_by_key(|&(node, count)| (count, Reverse(node))).map(|(node, _)| node))
    }

    /// An idle core is quickest. On a full machine, though, a job is better off beside itself than beside another.
    fn best_on(&self, node: u32, job: usize, is_full: bool) -> Option<usize> {
        let cost = |&index: &usize| match self.siblings[index].iter().find_map(|&sibling| self.owners[sibling]) {
            Some(owner) if owner == job => u8::from(!is_full),
            None => u8::from(is_full),
            Some(_) => 2,
        };
        (0..self.cpus.len()).filter(|&it| self.owners[it].is_none() && self.cpus[it].node == node).min_by_key(cost)
    }
}

/// A job keeps the CPUs that it has, and gives up the latest first. One that finds too few free gets none.
pub fn place(cpus: &[Cpu], requests: &[Request]) -> Vec<Vec<u32>> {
    let indexes: HashMap<_, _> = cpus.iter().enumerate().map(|(index, cpu)| (cpu.id, index)).collect();
    let mut cores = HashMap::<_, Vec<_>>::new();
    cpus.iter().enumerate().for_each(|(index, cpu)| cores.entry(cpu.core).or_default().push(index));
    let others = |(index, cpu): (usize, &Cpu)| cores[&cpu.core].iter().copied().filter(|&it| it != index).collect();
    let siblings = cpus.iter().enumerate().map(others).collect();
    let mut machine = Machine { cpus, siblings, owners: vec![None; cpus.len()] };

    let mut owned = vec![Vec::new(); requests.len()];
    for (job, request) in requests.iter().enumerate() {
        for &index in request.present.iter().filter_map(|id| indexes.get(id)).take(request.count as usize) {
            if *machine.owners[index].get_or_insert(job) == job {
                owned[job].push(index);
            }
        }
    }
    let is_full = requests.iter().map(|request| request.count as usize).sum::<usize>() >= cpus.len();
    let mut free = machine.owners.iter().filter(|owner| owner.is_none()).count();
    let mut largest_first: Vec<_> = (0..requests.len()).filter(|&job| requests[job].count > 0).collect();
    largest_first.sort_by_key(|&job| Reverse(requests[job].count));
    for job in largest_first {
        let (own, count) = (&mut owned[job], requests[job].count as usize);
        if count - own.len() > free {
            free += own.len();
            own.drain(..).for_each(|index| machine.owners[index] = None);
            continue;
        }
        free -= count - own.len();
        while own.len() < count
            && let Some(node) = machine.node_for(own)
        {
            while own.len() < count
                && let Some(index) = machine.best_on(node, job, is_full)
            {
                machine.owners[index] = Some(job);
                own.push(index);
            }
        }
    }
    owned.into_iter().map(|own| own.into_iter().map(|index| cpus[index].id).collect()).collect()
}
