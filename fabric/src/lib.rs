//! The packet-level RDMA model inside muslin's simulator.
