//! Traffic on reliable connections, and each way in which it fails.

mod atomic;
mod chains;
mod connecting;
mod duplicates;
mod inline;
mod local_faults;
mod mismatches;
mod not_ready;
mod one_sided;
mod ordering;
mod receive_faults;
mod remote_faults;
mod resending;
mod retries;
mod scatter;
mod segments;
mod send;
mod signalling;

groups! {
    connecting, send, one_sided, atomic, inline, scatter, chains, signalling, ordering, segments,
    local_faults, remote_faults, receive_faults, not_ready, retries, resending, duplicates, mismatches,
}
