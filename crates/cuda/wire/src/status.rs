//! CUDA's status codes. The runtime and the driver give these the same numbers.

use std::num::NonZeroI32;

/// Any status but success.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Code(pub NonZeroI32);

/// A `Status<()>` has the ABI of C's `int`, with 0 for success.
pub type Status<T = ()> = Result<T, Code>;

/// `number` is not 0.
pub const fn code(number: i32) -> Code {
    Code(NonZeroI32::new(number).expect("0 is success"))
}

/// What a C function's result means.
pub fn from_number(number: i32) -> Status {
    NonZeroI32::new(number).map_or(Ok(()), |number| Err(Code(number)))
}

/// What a C function would return.
pub fn to_number<T>(status: &Status<T>) -> i32 {
    status.as_ref().err().map_or(0, |code| code.0.get())
}

/// How the two APIs name a status.
pub struct Names {
    /// Each ends with a NUL, as the others do.
    pub runtime: &'static str,
    /// As in `CUDA_ERROR_INVALID_VALUE`.
    pub driver: &'static str,
    /// For people.
    pub meaning: &'static str,
}

macro_rules! codes {
    ($($number:literal $driver:ident $runtime:ident $meaning:literal)*) => {
        $(#[doc = $meaning] pub const $driver: Code = code($number);)*

        /// Only the common codes have names here.
        pub fn names(number: i32) -> Option<Names> {
            match number {
                0 => Some(Names { runtime: "cudaSuccess\0", driver: "CUDA_SUCCESS\0", meaning: "no error\0" }),
                $($number => Some(Names {
                    runtime: concat!("cudaError", stringify!($runtime), "\0"),
                    driver: concat!("CUDA_ERROR_", stringify!($driver), "\0"),
                    meaning: concat!($meaning, "\0"),
                }),)*
                _ => None,
            }
        }
    };
}

codes! {
    1 INVALID_VALUE InvalidValue "invalid argument"
    2 OUT_OF_MEMORY MemoryAllocation "out of memory"
    3 NOT_INITIALIZED InitializationError "initialization error"
    46 DEVICE_UNAVAILABLE DevicesUnavailable "the GPU or its server is unavailable"
    100 NO_DEVICE NoDevice "there is no CUDA device"
    101 INVALID_DEVICE InvalidDevice "invalid device ordinal"
    200 INVALID_IMAGE InvalidKernelImage "the kernel binary is invalid"
    201 INVALID_CONTEXT DeviceUninitialized "invalid context"
    209 NO_BINARY_FOR_GPU NoKernelImageForDevice "the kernel was not built for this device"
    214 ECC_UNCORRECTABLE ECCUncorrectable "an uncorrectable memory error"
    217 PEER_ACCESS_UNSUPPORTED PeerAccessUnsupported "these devices can't reach each other's memory"
    218 INVALID_PTX InvalidPtx "the PTX did not compile"
    222 UNSUPPORTED_PTX_VERSION UnsupportedPtxVersion "the PTX is newer than the driver"
    301 FILE_NOT_FOUND FileNotFound "file not found"
    400 INVALID_HANDLE InvalidResourceHandle "invalid resource handle"
    401 ILLEGAL_STATE IllegalState "the resource is in the wrong state"
    500 NOT_FOUND SymbolNotFound "named symbol not found"
    600 NOT_READY NotReady "device not ready"
    700 ILLEGAL_ADDRESS IllegalAddress "an illegal memory access"
    701 LAUNCH_OUT_OF_RESOURCES LaunchOutOfResources "the launch needs too many resources"
    702 LAUNCH_TIMEOUT LaunchTimeout "a kernel ran for too long"
    704 PEER_ACCESS_ALREADY_ENABLED PeerAccessAlreadyEnabled "peer access is already enabled"
    710 ASSERT Assert "device-side assert triggered"
    712 HOST_MEMORY_ALREADY_REGISTERED HostMemoryAlreadyRegistered "the memory is already registered"
    713 HOST_MEMORY_NOT_REGISTERED HostMemoryNotRegistered "the memory is not registered"
    715 ILLEGAL_INSTRUCTION IllegalInstruction "an illegal instruction"
    716 MISALIGNED_ADDRESS MisalignedAddress "misaligned address"
    719 LAUNCH_FAILED LaunchFailure "a kernel failed"
    801 NOT_SUPPORTED NotSupported "operation not supported"
    900 STREAM_CAPTURE_UNSUPPORTED StreamCaptureUnsupported "not allowed while the stream is capturing"
    901 STREAM_CAPTURE_INVALIDATED StreamCaptureInvalidated "an earlier error spoiled the capture"
    904 STREAM_CAPTURE_UNJOINED StreamCaptureUnjoined "the capture has a stream that was never joined"
    905 STREAM_CAPTURE_ISOLATION StreamCaptureIsolation "a capture can't wait for work outside it"
    906 STREAM_CAPTURE_IMPLICIT StreamCaptureImplicit "the default stream would wait for a capture"
    907 CAPTURED_EVENT CapturedEvent "the event was last recorded in a capture"
    999 UNKNOWN Unknown "unknown error"
}

impl std::fmt::Display for Code {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match names(self.0.get()) {
            Some(names) => write!(formatter, "{} (CUDA error {})", names.meaning.trim_end_matches('\0'), self.0),
            None => write!(formatter, "CUDA error {}", self.0),
        }
    }
}
