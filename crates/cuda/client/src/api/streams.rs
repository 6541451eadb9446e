//! Streams and events.

use stoker_cuda_wire::call::Call;

use crate::session::order::wait;
use crate::session::session;

export! {
    fn cudaStreamCreate(stream: u64) {
        invoke!(cuStreamCreate(stream, 0_u32))
    }
    fn cuStreamQuery | cudaStreamQuery(stream: u64) {
        session()?.poll(Call::cuStreamQuery, stream)
    }
    fn cuStreamSynchronize | cudaStreamSynchronize(stream: u64) {
        wait(Call::cuStreamSynchronize, stream)
    }
    fn cudaEventCreate(event: u64) {
        invoke!(cuEventCreate(event, 0_u32))
    }
    fn cuEventRecord | cudaEventRecord(event: u64, stream: u64) {
        session()?.record(event, stream, 0)
    }
    fn cuEventRecordWithFlags | cudaEventRecordWithFlags(event: u64, stream: u64, flags: u32) {
        session()?.record(event, stream, flags)
    }
    fn cuEventQuery | cudaEventQuery(event: u64) {
        session()?.poll(Call::cuEventQuery, event)
    }
    fn cuEventSynchronize | cudaEventSynchronize(event: u64) {
        wait(Call::cuEventSynchronize, event)
    }
    fn cuEventElapsedTime(milliseconds: u64, start: u64, end: u64) {
        invoke!(cuEventElapsedTime_v2(milliseconds, start, end))
    }
}
