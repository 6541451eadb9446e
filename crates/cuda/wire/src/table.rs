/// Gives the table of calls to a macro. The client makes its functions from it, and the server its dispatch.
///
/// A row is `EXPORT MODE name | alias (argument: Kind, …)`. The client exports a `direct` call as it is, and writes its
/// own function around a `wrapped` one. An alias is the runtime's name for the same call. `tests/gpu/test_interface.py`
/// checks each row against NVIDIA's headers.
#[macro_export]
macro_rules! calls {
    ($each:ident) => {
        $each! {
            Worker {
                own Queued SetDevice(device: Int);
                // Without shared memory, the bytes follow this message.
                own Queued Upload(device: Long, offset: Long, bytes: Long, stream: Handle);
                own Queued Download(device: Long, offset: Long, bytes: Long, stream: Handle);
                // Waits for the transfer at this offset, and those before it.
                own Waited Reclaim(offset: Long);
                // An empty image asks for the one in the cache.
                own Waited LoadModule(digest: Data, image: Data);
                own Waited GetFunction(module: Handle, name: Data);
                own Queued Launch(function: Handle, shape: Data, arguments: Data, stream: Handle, attributes: Data);
                own Waited AddKernelNode(function: Handle, shape: Data, arguments: Data, graph: Handle, after: Data);
                own Queued SetKernelNode(function: Handle, shape: Data, arguments: Data, exec: Handle, node: Handle);
                own Waited GetKernelNode(node: Handle);
                // See `variables`.
                own Queued SetVariables(variables: Data);
            }
            Driver {
                wrapped Synchronizing cuCtxSynchronize();
                direct Waited cuCtxGetLimit | cudaDeviceGetLimit(value: Out(Bytes(8)), limit: Int);
                direct Waited cuCtxSetLimit | cudaDeviceSetLimit(limit: Int, value: Long);
                direct Pure cuCtxGetStreamPriorityRange | cudaDeviceGetStreamPriorityRange(
                    least: Out(Bytes(4)), greatest: Out(Bytes(4)));
                direct Queued cuProfilerStart | cudaProfilerStart();
                direct Queued cuProfilerStop | cudaProfilerStop();

                wrapped Waited cuMemAlloc_v2(address: Out(Bytes(8)), bytes: Long);
                wrapped Waited cuMemAllocAsync(address: Out(Bytes(8)), bytes: Long, stream: Handle);
                wrapped Synchronizing cuMemFree_v2(address: Long);
                wrapped Queued cuMemFreeAsync(address: Long, stream: Handle);
                direct Waited cuMemGetInfo_v2 | cudaMemGetInfo(free: Out(Bytes(8)), total: Out(Bytes(8)));
                direct Queued cuMemcpyDtoDAsync_v2(to: Long, from: Long, bytes: Long, stream: Handle);
                direct Queued cuMemsetD8Async | cudaMemsetAsync(to: Long, value: Int, count: Long, stream: Handle);
                direct Queued cuMemsetD16Async(to: Long, value: Int, count: Long, stream: Handle);
                direct Queued cuMemsetD32Async(to: Long, value: Int, count: Long, stream: Handle);
                direct Queued cuMemsetD8_v2 | cudaMemset(to: Long, value: Int, count: Long);
                direct Queued cuMemsetD16_v2(to: Long, value: Int, count: Long);
                direct Queued cuMemsetD32_v2(to: Long, value: Int, count: Long);
                direct Queued cuMemsetD2D8_v2 | cudaMemset2D(to: Long, pitch: Long, value: Int, width: Long, rows: Long);
                direct Pure cuDeviceGetDefaultMemPool | cudaDeviceGetDefaultMemPool(pool: Found(Bytes(8)), device: Int);
                direct Queued cuMemPoolTrimTo | cudaMemPoolTrimTo(pool: Handle, keep: Long);
                wrapped Waited cuMemPoolGetAttribute(pool: Handle, attribute: Int, value: Out(Bytes(8)));
                wrapped Waited cuMemPoolSetAttribute(pool: Handle, attribute: Int, value: In(Bytes(8)));
                direct Waited cuDeviceGetGraphMemAttribute | cudaDeviceGetGraphMemAttribute(
                    device: Int, attribute: Int, value: Out(Bytes(8)));
                direct Waited cuDeviceSetGraphMemAttribute | cudaDeviceSetGraphMemAttribute(
                    device: Int, attribute: Int, value: In(Bytes(8)));

                direct Queued cuStreamCreate | cudaStreamCreateWithFlags(stream: New, flags: Int);
                direct Queued cuStreamCreateWithPriority | cudaStreamCreateWithPriority(
                    stream: New, flags: Int, priority: Int);
                direct Queued cuStreamDestroy_v2 | cudaStreamDestroy(stream: Gone);
                direct Pure cuStreamGetPriority | cudaStreamGetPriority(stream: Handle, priority: Out(Bytes(4)));
                direct Pure cuStreamGetFlags | cudaStreamGetFlags(stream: Handle, flags: Out(Bytes(4)));
                direct Queued cuStreamWaitEvent | cudaStreamWaitEvent(stream: Handle, event: Handle, flags: Int);
                wrapped Synchronizing cuStreamQuery(stream: Handle);
                // These two give "not ready" after a slice of time, so that other threads get their turn.
                wrapped Synchronizing cuStreamSynchronize(stream: Handle);
                wrapped Synchronizing cuEventSynchronize(event: Handle);
                direct Queued cuEventCreate | cudaEventCreateWithFlags(event: New, flags: Int);
                direct Queued cuEventDestroy_v2 | cudaEventDestroy(event: Gone);
                wrapped Queued cuEventRecordWithFlags(event: Handle, stream: Handle, flags: Int);
                wrapped Synchronizing cuEventQuery(event: Handle);
                direct Waited cuEventElapsedTime_v2 | cudaEventElapsedTime(
                    milliseconds: Out(Bytes(4)), start: Handle, end: Handle);

                direct Queued cuModuleUnload(module: Gone);
                wrapped Waited cuModuleGetGlobal_v2(
                    address: Out(Bytes(8)), bytes: Out(Bytes(8)), module: Handle, name: In(Text));
                direct Pure cuFuncGetAttribute(value: Out(Bytes(4)), attribute: Int, function: Handle);
                direct Setting cuFuncSetAttribute(function: Handle, attribute: Int, value: Int);
                direct Setting cuFuncSetCacheConfig(function: Handle, config: Int);
                direct Pure cuFuncGetParamInfo(function: Handle, index: Long, offset: Out(Bytes(8)), size: Out(Bytes(8)));
                direct Pure cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    blocks: Out(Bytes(4)), function: Handle, threads: Int, shared: Long);
                direct Pure cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
                    blocks: Out(Bytes(4)), function: Handle, threads: Int, shared: Long, flags: Int);
                wrapped Pure cuTensorMapEncodeTiled(
                    map: Out(Bytes(128)), data_type: Int, rank: Int, address: Long, sizes: In(Times(2, 8)),
                    strides: In(Times(2, 8)), tile: In(Times(2, 4)), steps: In(Times(2, 4)), interleave: Int,
                    swizzle: Int, promotion: Int, fill: Int);

                wrapped Waited cuStreamBeginCapture_v2(stream: Handle, mode: Int);
                wrapped Synchronizing cuStreamEndCapture(stream: Handle, graph: Found(Bytes(8)));
                wrapped Waited cuStreamGetCaptureInfo_v2(
                    stream: Handle, status: Out(Bytes(4)), id: Out(Bytes(8)), graph: Found(Bytes(8)), nodes: Long,
                    count: Long);
                direct Queued cuGraphCreate | cudaGraphCreate(graph: New, flags: Int);
                direct Queued cuGraphDestroy | cudaGraphDestroy(graph: Gone);
                wrapped Waited cuGraphInstantiateWithFlags(exec: Found(Bytes(8)), graph: Handle, flags: Long);
                direct Queued cuGraphExecDestroy | cudaGraphExecDestroy(exec: Gone);
                direct Queued cuGraphUpload | cudaGraphUpload(exec: Handle, stream: Handle);
                wrapped Queued cuGraphLaunch(exec: Handle, stream: Handle);
                direct Waited cuGraphGetNodes | cudaGraphGetNodes(graph: Handle, nodes: Found(Times(2, 8)), count: Count);
                direct Waited cuGraphGetRootNodes | cudaGraphGetRootNodes(
                    graph: Handle, nodes: Found(Times(2, 8)), count: Count);
                direct Waited cuGraphGetEdges_v2 | cudaGraphGetEdges(
                    graph: Handle, from: Found(Times(4, 8)), to: Found(Times(4, 8)), data: Out(Times(4, 8)), count: Count);
                direct Waited cuGraphNodeGetDependencies_v2 | cudaGraphNodeGetDependencies(
                    node: Handle, nodes: Found(Times(3, 8)), data: Out(Times(3, 8)), count: Count);
                direct Waited cuGraphAddEmptyNode | cudaGraphAddEmptyNode(
                    node: Found(Bytes(8)), graph: Handle, after: Handles(Times(3, 8)), count: Long);
                direct Waited cuGraphNodeGetType | cudaGraphNodeGetType(node: Handle, kind: Out(Bytes(4)));
                direct Waited cuGraphMemsetNodeGetParams | cudaGraphMemsetNodeGetParams(node: Handle, fill: Out(Bytes(40)));
                direct Queued cuGraphMemsetNodeSetParams | cudaGraphMemsetNodeSetParams(node: Handle, fill: In(Bytes(40)));
                direct Waited cuGraphMemcpyNodeGetParams(node: Handle, copy: Out(Bytes(200)));
                wrapped Queued cuGraphMemcpyNodeSetParams(node: Handle, copy: In(Bytes(200)));
                // The server supplies the context.
                wrapped Queued cuGraphExecMemsetNodeSetParams(exec: Handle, node: Handle, fill: In(Bytes(40)), context: Long);
                wrapped Queued cuGraphExecMemcpyNodeSetParams(exec: Handle, node: Handle, copy: In(Bytes(200)), context: Long);
            }
            Blas {
                direct Waited cublasCreate_v2(handle: New);
                direct Queued cublasDestroy_v2(handle: Gone);
                direct Pure cublasGetVersion_v2(handle: Handle, version: Out(Bytes(4)));
                direct Pure cublasGetProperty(property: Int, value: Out(Bytes(4)));
                wrapped Queued cublasSetStream_v2(handle: Handle, stream: Handle);
                wrapped Queued cublasSetPointerMode_v2(handle: Handle, mode: Int);
                wrapped Queued cublasSetMathMode(handle: Handle, mode: Int);
                direct Queued cublasSetWorkspace_v2(handle: Handle, workspace: Long, bytes: Long);
                direct Queued cublasSetAtomicsMode(handle: Handle, mode: Int);
                direct Queued cublasSetSmCountTarget(handle: Handle, count: Int);
                direct Queued cublasSgemmEx(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Bytes(4)), a: Long,
                    a_type: Int, lda: Int, b: Long, b_type: Int, ldb: Int, beta: Scalar(Bytes(4)), c: Long, c_type: Int,
                    ldc: Int);
                direct Queued cublasGemmEx(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Scale(17, 15)),
                    a: Long, a_type: Int, lda: Int, b: Long, b_type: Int, ldb: Int, beta: Scalar(Scale(17, 15)), c: Long,
                    c_type: Int, ldc: Int, compute: Int, algorithm: Int);
                direct Queued cublasGemmBatchedEx(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Scale(18, 15)),
                    a: Long, a_type: Int, lda: Int, b: Long, b_type: Int, ldb: Int, beta: Scalar(Scale(18, 15)), c: Long,
                    c_type: Int, ldc: Int, batch: Int, compute: Int, algorithm: Int);
                direct Queued cublasGemmStridedBatchedEx(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Scale(21, 17)),
                    a: Long, a_type: Int, lda: Int, a_stride: Long, b: Long, b_type: Int, ldb: Int, b_stride: Long,
                    beta: Scalar(Scale(21, 17)), c: Long, c_type: Int, ldc: Int, c_stride: Long, batch: Int, compute: Int,
                    algorithm: Int);
                direct Queued cublasDotEx(
                    handle: Handle, n: Int, x: Long, x_type: Int, incx: Int, y: Long, y_type: Int, incy: Int,
                    result: Product(Type(9)), result_type: Int, compute: Int);
                direct Queued cublasSgemm_v2(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Bytes(4)), a: Long,
                    lda: Int, b: Long, ldb: Int, beta: Scalar(Bytes(4)), c: Long, ldc: Int);
                direct Queued cublasDgemm_v2(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Bytes(8)), a: Long,
                    lda: Int, b: Long, ldb: Int, beta: Scalar(Bytes(8)), c: Long, ldc: Int);
                direct Queued cublasCgemm_v2(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Bytes(8)), a: Long,
                    lda: Int, b: Long, ldb: Int, beta: Scalar(Bytes(8)), c: Long, ldc: Int);
                direct Queued cublasZgemm_v2(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Bytes(16)), a: Long,
                    lda: Int, b: Long, ldb: Int, beta: Scalar(Bytes(16)), c: Long, ldc: Int);
                direct Queued cublasSgemmStridedBatched(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Bytes(4)), a: Long,
                    lda: Int, a_stride: Long, b: Long, ldb: Int, b_stride: Long, beta: Scalar(Bytes(4)), c: Long,
                    ldc: Int, c_stride: Long, batch: Int);
                direct Queued cublasDgemmStridedBatched(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Bytes(8)), a: Long,
                    lda: Int, a_stride: Long, b: Long, ldb: Int, b_stride: Long, beta: Scalar(Bytes(8)), c: Long,
                    ldc: Int, c_stride: Long, batch: Int);
                direct Queued cublasCgemmStridedBatched(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Bytes(8)), a: Long,
                    lda: Int, a_stride: Long, b: Long, ldb: Int, b_stride: Long, beta: Scalar(Bytes(8)), c: Long,
                    ldc: Int, c_stride: Long, batch: Int);
                direct Queued cublasZgemmStridedBatched(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Bytes(16)), a: Long,
                    lda: Int, a_stride: Long, b: Long, ldb: Int, b_stride: Long, beta: Scalar(Bytes(16)), c: Long,
                    ldc: Int, c_stride: Long, batch: Int);
                direct Queued cublasSgemmBatched(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Bytes(4)), a: Long,
                    lda: Int, b: Long, ldb: Int, beta: Scalar(Bytes(4)), c: Long, ldc: Int, batch: Int);
                direct Queued cublasDgemmBatched(
                    handle: Handle, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Scalar(Bytes(8)), a: Long,
                    lda: Int, b: Long, ldb: Int, beta: Scalar(Bytes(8)), c: Long, ldc: Int, batch: Int);
                direct Queued cublasSgemv_v2(
                    handle: Handle, trans: Int, m: Int, n: Int, alpha: Scalar(Bytes(4)), a: Long, lda: Int, x: Long,
                    incx: Int, beta: Scalar(Bytes(4)), y: Long, incy: Int);
                direct Queued cublasDgemv_v2(
                    handle: Handle, trans: Int, m: Int, n: Int, alpha: Scalar(Bytes(8)), a: Long, lda: Int, x: Long,
                    incx: Int, beta: Scalar(Bytes(8)), y: Long, incy: Int);
                direct Queued cublasCgemv_v2(
                    handle: Handle, trans: Int, m: Int, n: Int, alpha: Scalar(Bytes(8)), a: Long, lda: Int, x: Long,
                    incx: Int, beta: Scalar(Bytes(8)), y: Long, incy: Int);
                direct Queued cublasZgemv_v2(
                    handle: Handle, trans: Int, m: Int, n: Int, alpha: Scalar(Bytes(16)), a: Long, lda: Int, x: Long,
                    incx: Int, beta: Scalar(Bytes(16)), y: Long, incy: Int);
                direct Queued cublasSaxpy_v2(
                    handle: Handle, n: Int, alpha: Scalar(Bytes(4)), x: Long, incx: Int, y: Long, incy: Int);
                direct Queued cublasDaxpy_v2(
                    handle: Handle, n: Int, alpha: Scalar(Bytes(8)), x: Long, incx: Int, y: Long, incy: Int);
                direct Queued cublasSscal_v2(handle: Handle, n: Int, alpha: Scalar(Bytes(4)), x: Long, incx: Int);
                direct Queued cublasDscal_v2(handle: Handle, n: Int, alpha: Scalar(Bytes(8)), x: Long, incx: Int);
                direct Queued cublasScopy_v2(handle: Handle, n: Int, x: Long, incx: Int, y: Long, incy: Int);
                direct Queued cublasDcopy_v2(handle: Handle, n: Int, x: Long, incx: Int, y: Long, incy: Int);
                direct Queued cublasSnrm2_v2(handle: Handle, n: Int, x: Long, incx: Int, result: Product(Bytes(4)));
                direct Queued cublasDnrm2_v2(handle: Handle, n: Int, x: Long, incx: Int, result: Product(Bytes(8)));
                direct Queued cublasSasum_v2(handle: Handle, n: Int, x: Long, incx: Int, result: Product(Bytes(4)));
                direct Queued cublasDasum_v2(handle: Handle, n: Int, x: Long, incx: Int, result: Product(Bytes(8)));
                direct Queued cublasSdot_v2(
                    handle: Handle, n: Int, x: Long, incx: Int, y: Long, incy: Int, result: Product(Bytes(4)));
                direct Queued cublasDdot_v2(
                    handle: Handle, n: Int, x: Long, incx: Int, y: Long, incy: Int, result: Product(Bytes(8)));
                direct Queued cublasCdotu_v2(
                    handle: Handle, n: Int, x: Long, incx: Int, y: Long, incy: Int, result: Product(Bytes(8)));
                direct Queued cublasZdotu_v2(
                    handle: Handle, n: Int, x: Long, incx: Int, y: Long, incy: Int, result: Product(Bytes(16)));
                direct Queued cublasCdotc_v2(
                    handle: Handle, n: Int, x: Long, incx: Int, y: Long, incy: Int, result: Product(Bytes(8)));
                direct Queued cublasZdotc_v2(
                    handle: Handle, n: Int, x: Long, incx: Int, y: Long, incy: Int, result: Product(Bytes(16)));
                direct Queued cublasStrsm_v2(
                    handle: Handle, side: Int, fill: Int, trans: Int, diagonal: Int, m: Int, n: Int,
                    alpha: Scalar(Bytes(4)), a: Long, lda: Int, b: Long, ldb: Int);
                direct Queued cublasDtrsm_v2(
                    handle: Handle, side: Int, fill: Int, trans: Int, diagonal: Int, m: Int, n: Int,
                    alpha: Scalar(Bytes(8)), a: Long, lda: Int, b: Long, ldb: Int);
                direct Queued cublasStrsmBatched(
                    handle: Handle, side: Int, fill: Int, trans: Int, diagonal: Int, m: Int, n: Int,
                    alpha: Scalar(Bytes(4)), a: Long, lda: Int, b: Long, ldb: Int, batch: Int);
                direct Queued cublasDtrsmBatched(
                    handle: Handle, side: Int, fill: Int, trans: Int, diagonal: Int, m: Int, n: Int,
                    alpha: Scalar(Bytes(8)), a: Long, lda: Int, b: Long, ldb: Int, batch: Int);
            }
            BlasLt {
                direct Waited cublasLtCreate(handle: New);
                direct Queued cublasLtDestroy(handle: Gone);
                direct Pure cublasLtGetProperty(property: Int, value: Out(Bytes(4)));
                wrapped Queued cublasLtMatmulDescCreate(operation: New, compute: Int, scale: Int);
                direct Queued cublasLtMatmulDescDestroy(operation: Gone);
                wrapped Queued cublasLtMatmulDescSetAttribute(
                    operation: Handle, attribute: Int, value: In(Times(3, 1)), bytes: Long);
                wrapped Queued cublasLtMatrixLayoutCreate(layout: New, data_type: Int, rows: Long, columns: Long, ld: Long);
                direct Queued cublasLtMatrixLayoutDestroy(layout: Gone);
                wrapped Queued cublasLtMatrixLayoutSetAttribute(
                    layout: Handle, attribute: Int, value: In(Times(3, 1)), bytes: Long);
                direct Queued cublasLtMatmulPreferenceCreate(preference: New);
                direct Queued cublasLtMatmulPreferenceDestroy(preference: Gone);
                wrapped Queued cublasLtMatmulPreferenceSetAttribute(
                    preference: Handle, attribute: Int, value: In(Times(3, 1)), bytes: Long);
                wrapped Waited cublasLtMatmulAlgoGetHeuristic(
                    handle: Handle, operation: Handle, a: Handle, b: Handle, c: Handle, d: Handle, preference: Handle,
                    wanted: Int, results: Out(Times(7, 96)), count: Out(Bytes(4)));
                direct Pure cublasLtMatmulAlgoInit(
                    handle: Handle, compute: Int, scale: Int, a: Int, b: Int, c: Int, d: Int, id: Int,
                    algorithm: Out(Bytes(64)));
                direct Waited cublasLtMatmulAlgoCheck(
                    handle: Handle, operation: Handle, a: Handle, b: Handle, c: Handle, d: Handle,
                    algorithm: In(Bytes(64)), result: Out(Bytes(96)));
                direct Queued cublasLtMatmul(
                    handle: Handle, operation: Handle, alpha: Scalar(Described), a: Long, a_layout: Handle, b: Long,
                    b_layout: Handle, beta: Scalar(Described), c: Long, c_layout: Handle, d: Long, d_layout: Handle,
                    algorithm: In(Bytes(64)), workspace: Long, bytes: Long, stream: Handle);
            }
            Fft {
                direct Pure cufftGetVersion(version: Out(Bytes(4)));
                direct Waited cufftCreate(plan: Out(Bytes(4)));
                direct Queued cufftDestroy(plan: Int);
                direct Waited cufftPlan1d(plan: Out(Bytes(4)), n: Int, kind: Int, batch: Int);
                direct Waited cufftPlan2d(plan: Out(Bytes(4)), nx: Int, ny: Int, kind: Int);
                direct Waited cufftPlan3d(plan: Out(Bytes(4)), nx: Int, ny: Int, nz: Int, kind: Int);
                direct Waited cufftPlanMany(
                    plan: Out(Bytes(4)), rank: Int, n: In(Times(1, 4)), in_embed: In(Times(1, 4)), in_stride: Int,
                    in_distance: Int, out_embed: In(Times(1, 4)), out_stride: Int, out_distance: Int, kind: Int, batch: Int);
                direct Waited cufftXtMakePlanMany(
                    plan: Int, rank: Int, n: In(Times(1, 8)), in_embed: In(Times(1, 8)), in_stride: Long,
                    in_distance: Long, in_type: Int, out_embed: In(Times(1, 8)), out_stride: Long, out_distance: Long,
                    out_type: Int, batch: Long, work: Out(Bytes(8)), compute: Int);
                direct Waited cufftGetSize(plan: Int, work: Out(Bytes(8)));
                direct Queued cufftSetAutoAllocation(plan: Int, is_on: Int);
                direct Queued cufftSetStream(plan: Int, stream: Handle);
                direct Queued cufftSetWorkArea(plan: Int, area: Long);
                direct Queued cufftXtExec(plan: Int, input: Long, output: Long, direction: Int);
                direct Queued cufftExecC2C(plan: Int, input: Long, output: Long, direction: Int);
                direct Queued cufftExecZ2Z(plan: Int, input: Long, output: Long, direction: Int);
                direct Queued cufftExecR2C(plan: Int, input: Long, output: Long);
                direct Queued cufftExecC2R(plan: Int, input: Long, output: Long);
                direct Queued cufftExecD2Z(plan: Int, input: Long, output: Long);
                direct Queued cufftExecZ2D(plan: Int, input: Long, output: Long);
            }
            Rand {
                direct Pure curandGetVersion(version: Out(Bytes(4)));
                direct Waited curandCreateGenerator(generator: New, kind: Int);
                direct Queued curandDestroyGenerator(generator: Gone);
                direct Queued curandSetStream(generator: Handle, stream: Handle);
                direct Queued curandSetPseudoRandomGeneratorSeed(generator: Handle, seed: Long);
                direct Queued curandSetGeneratorOffset(generator: Handle, offset: Long);
                direct Queued curandSetGeneratorOrdering(generator: Handle, order: Int);
                direct Queued curandSetQuasiRandomGeneratorDimensions(generator: Handle, dimensions: Int);
                direct Queued curandGenerateSeeds(generator: Handle);
                direct Queued curandGenerate(generator: Handle, output: Long, count: Long);
                direct Queued curandGenerateLongLong(generator: Handle, output: Long, count: Long);
                direct Queued curandGenerateUniform(generator: Handle, output: Long, count: Long);
                direct Queued curandGenerateUniformDouble(generator: Handle, output: Long, count: Long);
                direct Queued curandGenerateNormal(generator: Handle, output: Long, count: Long, mean: Float, deviation: Float);
                direct Queued curandGenerateNormalDouble(
                    generator: Handle, output: Long, count: Long, mean: Double, deviation: Double);
                direct Queued curandGenerateLogNormal(
                    generator: Handle, output: Long, count: Long, mean: Float, deviation: Float);
                direct Queued curandGenerateLogNormalDouble(
                    generator: Handle, output: Long, count: Long, mean: Double, deviation: Double);
                direct Queued curandGeneratePoisson(generator: Handle, output: Long, count: Long, lambda: Double);
            }
        }
    };
}
