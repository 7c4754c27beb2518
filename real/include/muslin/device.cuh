// Communication from inside a CUDA kernel, after the device API of UCX 1.20. Include only this.
//
// It needs C++17 and compute capability 7.0, and no other header. The host makes a `Gpu`, `Buffer`,
// `Endpoint`, `Keys` or `MemoryList` with `muslin_real::cuda`, and a kernel takes it by value.
//
// A call with a `Level` is made by every thread of that group, with the same arguments. It is one
// operation and a barrier among them, and they all get its status.
//
// A send gives:
//   InProgress    `rc` has accepted it. Only progress gives Ok or its error, and until then its
//                 source must not change.
//   Ok            `ipc` has completed it.
//   InvalidParam  An index, range or alignment is bad, or the list is released.
//   InvalidAddr   On `ipc`, a buffer has been freed.
//   ExceedsLimit  On `rc`, a write is longer than the NIC allows, or the call needs more slots than
//                 there are.
//   Unsupported   The level is the grid.
//   NoResource    The queue is full: progress, and try again. A list does that by itself.
//   Canceled      The host has dropped the endpoint.
//   or the status of an earlier failure, once progress has found the endpoint dead.
// A refused call writes nothing, and logs why. NoResource is not logged.
#pragma once

#include "muslin/buffer.cuh"
#include "muslin/endpoint.cuh"
#include "muslin/list.cuh"
