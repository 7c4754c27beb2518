//! Traffic on reliable connections, and each way in which it fails.

groups!(connecting, send, one_sided, atomic, inline, scatter, chains, signalling, ordering, segments, local_faults, remote_faults, receive_faults, not_ready, retries);
