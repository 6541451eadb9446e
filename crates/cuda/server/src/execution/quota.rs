//! Counts what a client allocates, and holds it to its quota. What libraries and the context take is not counted.

use stoker_cuda_wire::call::Call;
use stoker_cuda_wire::message::{Argument, Outputs, word_of};
use stoker_cuda_wire::status::{self, Status};

use super::Execution;
use crate::clients;
use crate::libraries::driver;

impl Execution {
    fn used(&mut self, device: usize) -> &mut u64 {
        self.entry.1.memory.entry(self.greeting.devices[device].uuid.clone()).or_default()
    }

    fn allowed(&mut self, device: usize) -> u64 {
        self.greeting.quota.unwrap_or(u64::MAX).saturating_sub(*self.used(device))
    }

    pub(super) fn allocate(&mut self, call: Call, arguments: &[Argument]) -> Status<Outputs> {
        let (bytes, stream) = (arguments[1].word(), arguments[2].word());
        let device = self.handles.device(stream).unwrap_or(self.device);
        if bytes > self.allowed(device) {
            return Err(status::OUT_OF_MEMORY);
        }
        let outputs = self.forward(call, arguments)?;
        let address = word_of(outputs.first().ok_or(status::INVALID_VALUE)?);
        // A graph may have freed what was there.
        self.release(address);
        self.allocations.insert(address, (device, bytes));
        *self.used(device) += bytes;
        clients::write(&self.entry.0, &self.entry.1);
        Ok(outputs)
    }

    pub(super) fn release(&mut self, address: u64) {
        if let Some((device, bytes)) = self.allocations.remove(&address) {
            *self.used(device) -= bytes;
            clients::write(&self.entry.0, &self.entry.1);
        }
    }

    pub(super) fn memory_left(&mut self, arguments: &[Argument]) -> Status<Outputs> {
        let (mut free, mut total) = (0_u64, 0_u64);
        driver!(self.cuda, cuMemGetInfo_v2(&raw mut free, &raw mut total))?;
        let amounts = [free.min(self.allowed(self.device)), total.min(self.greeting.quota.unwrap_or(total))];
        let wanted = amounts.iter().zip(arguments).filter(|(_, argument)| matches!(argument, Argument::Room(_)));
        Ok(wanted.map(|(bytes, _)| bytes.to_le_bytes().into()).collect())
    }
}
