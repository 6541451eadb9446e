//! Every other function of the libraries. If one were missing, a program would fail to load or reach NVIDIA's own.

use stoker_cuda_wire::status::{Status, code};

#[inline(never)]
fn refuse(name: &'static str, status: i32) -> Status {
    crate::logs::not_carried(name);
    crate::thread::finish(name, Err(code(status)))
}

macro_rules! refuse {
    ($status:literal: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> Status {
            refuse(stringify!($name), $status)
        }
    )*};
}

include!(concat!(env!("OUT_DIR"), "/not_carried.rs"));
